// The main benchmark's `file` job, with segments beside without.

import { mkdtemp, readdir, rm, writeFile } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { fileURLToPath } from 'node:url'
import { writeInput } from '../input.ts'
import { parseOptions } from '../options.ts'
import { measure } from '../processes.ts'
import type { Figure } from './figure.ts'

const BIN = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url))
const MESSAGES = 2_000_000
const ROUNDS = 3

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-bench-'))
  try {
    const messages = Math.round(MESSAGES * scale)
    return [await compare(dir, 'cdc', messages), await compare(dir, 'wide', messages)]
  } finally {
    await rm(dir, { recursive: true, force: true })
  }
}

async function compare(dir: string, workload: string, messages: number): Promise<Figure> {
  const options = parseOptions(['file', workload, '--messages', String(messages)])
  const input = writeInput(dir, workload, options)
  const [config, state] = [join(dir, 'upsink.yaml'), join(dir, 'state')]
  const rateWith = async (segments: object | undefined): Promise<number> => {
    const orders = { source: { format: input.spelling.format }, key: options.shape.key, match: options.match, segments }
    await writeFile(config, JSON.stringify({ sinks: { orders } }))
    const args = [BIN, 'replay', input.file, '-c', config, '--state', state, '--emit', 'none']
    const { durationMs } = await measure(process.execPath, args)
    const hasSegments = (await readdir(state, { recursive: true })).some((name) => name.endsWith('.segment'))
    if (segments && !hasSegments) throw new Error('the replay wrote no segments')
    await rm(state, { recursive: true })
    return (1000 * input.count) / durationMs
  }
  const [on, off]: number[][] = [[], []]
  for (let round = 0; round < ROUNDS; round++) {
    off.push(await rateWith(undefined))
    on.push(await rateWith({}))
  }
  const median = (rates: number[]): number => rates.sort((a, b) => a - b)[ROUNDS >> 1]
  const peer = { name: 'without', value: median(off) }
  return { name: `file ${workload} with segments`, value: median(on), unit: 'messages/s', peer }
}
