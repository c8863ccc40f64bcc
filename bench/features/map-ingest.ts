// The main benchmark's `file` job, with a map and one index beside without: until the sink has caught up, and until the
// index, which is built only then, has answered a query.

import { tuneProcess } from '../../src/cli/tuning.ts'
import type { MapOptions } from '../../src/map/config/schema.ts'
import { DEFAULT_BUDGET_BYTES } from '../../src/state/memory-budget.ts'
import { writeInput } from '../input.ts'
import { parseOptions } from '../options.ts'
import type { Figure } from './figure.ts'
import { inScratchDir, median, withFedSink } from './map-host.ts'

const MESSAGES = 2_000_000
const ROUNDS = 3
const MAPS: Record<string, MapOptions | undefined> = {
  'no map': undefined,
  'a hash index': { indexes: { status: {} } },
  'an ordered index': { indexes: { amount: { ordered: true } } },
}

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  tuneProcess(DEFAULT_BUDGET_BYTES)
  const figures: Figure[] = []
  for (const workload of ['cdc', 'wide']) figures.push(...(await inScratchDir((dir) => compare(dir, workload, scale))))
  return figures
}

function inputOf(
  dir: string,
  workload: string,
  scale: number,
): { file: string; format: string; count: number; rows: number } {
  const options = parseOptions(['file', workload, '--messages', String(Math.round(MESSAGES * scale))])
  const { file, spelling, count, table } = writeInput(dir, workload, options)
  return { file, format: spelling.format, count, rows: table.size }
}

async function compare(dir: string, workload: string, scale: number): Promise<Figure[]> {
  const input = inputOf(dir, workload, scale)
  const runs = Object.entries(MAPS).map(([name, map]) => ({
    name,
    map,
    rates: [] as number[],
    ratesToQuery: [] as number[],
  }))
  for (let round = 0; round < ROUNDS; round++) {
    for (const { map, rates, ratesToQuery } of runs) {
      const startedMs = performance.now()
      const rate = (): number => (1000 * input.count) / (performance.now() - startedMs)
      await withFedSink({ ...input, map }, async (sink) => {
        rates.push(rate())
        for (const name of Object.keys(map?.indexes ?? {})) await sink.map.page({ size: 1, where: `${name} IS NULL` })
        ratesToQuery.push(rate())
        if ((await sink.table.size()) !== input.rows) throw new Error('the table has the wrong size')
        if (map && sink.map.stats().indexBytes === 0) throw new Error('the map has no index')
      })
    }
  }
  const [without, ...others] = runs
  return others.flatMap(({ name, rates, ratesToQuery }) => [
    {
      name: `file ${workload} with ${name}`,
      value: median(rates),
      unit: 'messages/s',
      peer: { name: without.name, value: median(without.rates) },
    },
    {
      name: `file ${workload} with ${name}, until its first query`,
      value: median(ratesToQuery),
      unit: 'messages/s',
      peer: { name: without.name, value: median(without.rates) },
    },
  ])
}
