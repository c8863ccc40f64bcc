import { spawnSync } from 'node:child_process'
import { readdirSync, readFileSync } from 'node:fs'
import { parseArgs } from 'node:util'
import type { Feature, Figure } from './features/figure.ts'

const FOLDER = new URL('features/', import.meta.url)
/** It times nothing, so `all` leaves it out. */
const TAKES_AN_HOUR = 'steady'

/** The files that export `run`; the others are their helpers. */
function featureNames(): string[] {
  return readdirSync(FOLDER)
    .filter((file) => file.endsWith('.ts'))
    .filter((file) => /^export (async )?function run\(/m.test(readFileSync(new URL(file, FOLDER), 'utf8')))
    .map((file) => file.slice(0, -3))
}

function rounded(value: number): string {
  return value.toLocaleString('en-US', value >= 1000 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 })
}

function lineOf({ name, value, unit, peer }: Figure): string {
  const beside = peer ? `; ${peer.name} ${rounded(peer.value)}, ratio ${(value / peer.value).toFixed(2)}` : ''
  return `${name}: ${rounded(value)} ${unit}${beside}`
}

/** Times one feature, or `all`, each in a process of its own. Gives the exit code. */
export async function timeFeatures(args: string[], load: (url: URL) => Promise<Feature>): Promise<number> {
  const { positionals, values } = parseArgs({
    args,
    allowPositionals: true,
    options: { scale: { type: 'string' } },
  })
  const [wanted, names] = [positionals[0], featureNames()]
  const scales = (values.scale ?? (wanted === 'all' ? '0.1,1' : '1')).split(',')
  if ((wanted !== 'all' && !names.includes(wanted)) || !scales.every((scale) => Number(scale) > 0)) {
    console.error(`npm run bench -- feature all|${names.join('|')} [--scale 0.1,1]`)
    return 2
  }
  if (wanted === 'all' || scales.length > 1) {
    const runs = (wanted === 'all' ? names.filter((name) => name !== TAKES_AN_HOUR) : [wanted]).flatMap((name) =>
      scales.map((scale) => [name, '--scale', scale]),
    )
    const ends = runs.map((run) =>
      spawnSync(process.execPath, [process.argv[1], 'feature', ...run], { stdio: 'inherit' }),
    )
    return ends.every(({ status }) => status === 0) ? 0 : 1
  }
  const feature = await load(new URL(`${wanted}.ts`, FOLDER))
  for (const figure of await feature.run({ scale: Number(scales[0]) }))
    console.log(`${wanted} at ${scales[0]}: ${lineOf(figure)}`)
  return 0
}
