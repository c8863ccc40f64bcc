// The main benchmark's `file` job, with a map and one index beside without.

import { tuneProcess } from '../../src/cli/tuning.ts'
import type { MapOptions } from '../../src/map/config/schema.ts'
import { DEFAULT_BUDGET_BYTES } from '../../src/state/memory-budget.ts'
import { writeInput } from '../input.ts'
import { parseOptions } from '../options.ts'
import type { Figure } from './figure.ts'
import { cpuMs, inScratchDir, median, withFedSink } from './map-host.ts'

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
  const runs = Object.entries(MAPS).map(([name, map]) => ({ name, map, rates: [] as number[], costs: [] as number[] }))
  for (let round = 0; round < ROUNDS; round++) {
    for (const { map, rates, costs } of runs) {
      const [startedMs, startedCpuMs] = [performance.now(), cpuMs()]
      await withFedSink({ ...input, map }, async (sink) => {
        // An index leaves some of its work to the first query.
        for (const name of Object.keys(map?.indexes ?? {})) await sink.map.page({ size: 1, where: `${name} IS NULL` })
        rates.push((1000 * input.count) / (performance.now() - startedMs))
        costs.push((1e6 * (cpuMs() - startedCpuMs)) / input.count)
        if ((await sink.table.size()) !== input.rows) throw new Error('the table has the wrong size')
        if (map && sink.map.stats().indexBytes === 0) throw new Error('the map has no index')
      })
    }
  }
  const [without, ...others] = runs
  return others.flatMap(({ name, rates, costs }) => [
    {
      name: `file ${workload} with ${name}`,
      value: median(rates),
      unit: 'messages/s',
      peer: { name: without.name, value: median(without.rates) },
    },
    {
      name: `file ${workload} with ${name}, CPU`,
      value: median(costs),
      unit: 'ns a message',
      peer: { name: without.name, value: median(without.costs) },
    },
  ])
}
