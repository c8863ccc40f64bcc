// A fed map's reads: a hot get beside a bare lru-cache, and indexed queries on a small table and on a large one.

import { appendFile } from 'node:fs/promises'
import { join } from 'node:path'
import { LRUCache } from 'lru-cache'
import type { RowObject } from '../../src/changelog/values.ts'
import type { MapOptions } from '../../src/map/config/schema.ts'
import type { FedMap } from '../../src/map/fed/fed-map.ts'
import { Random } from '../random.ts'
import type { Figure } from './figure.ts'
import { cpuMs, inScratchDir, median, withFedSink } from './map-host.ts'

const ROWS = 1_000_000
const HOT_ROWS = 10_000
const GETS = 1_000_000
const QUERIES = 1000
const ROWS_A_QUERY = 10
const ROUNDS = 3

export function run({ scale }: { scale: number }): Promise<Figure[]> {
  return inScratchDir(async (dir) => {
    const rows = Math.max(HOT_ROWS, Math.round(ROWS * scale))
    const [small, large] = [await writeRows(dir, HOT_ROWS), await writeRows(dir, rows)]
    const figures: Figure[] = []
    for (const format of ['OBJECT', 'BINARY', 'NATIVE'] as const) {
      const gets = Math.ceil((GETS * scale) / (format === 'OBJECT' ? 1 : 20))
      figures.push(...(await withMap(small, { 'in-memory-format': format }, (map) => timeGets(map, format, gets))))
    }
    const indexes = { amount: { ordered: true }, customer: {} }
    const few = await withMap(small, { indexes }, (map) => timeQueries(map, HOT_ROWS))
    const many = await withMap(large, { indexes }, (map) => timeQueries(map, rows))
    for (const [i, kind] of ['a hash', 'an ordered'].entries()) {
      const name = `query of ${ROWS_A_QUERY} rows in ${rows} by ${kind} index`
      figures.push({ name, value: many[i], unit: 'µs', peer: { name: `in ${HOT_ROWS} rows`, value: few[i] } })
    }
    return figures
  })
}

function withMap<Result>(file: string, map: MapOptions, work: (map: FedMap) => Promise<Result>): Promise<Result> {
  return withFedSink({ file, format: 'changelog-json', map }, (sink) => work(sink.map))
}

/** Each amount is one row's, and each customer has a query's worth of rows, far apart. */
async function writeRows(dir: string, count: number): Promise<string> {
  const file = join(dir, `rows-${count}-${performance.now()}`)
  const random = new Random(1)
  for (let start = 0; start < count; start += HOT_ROWS) {
    const lines = Array.from({ length: Math.min(HOT_ROWS, count - start) }, (_, i) => {
      const id = start + i
      const customer = `customer-${id % Math.floor(count / ROWS_A_QUERY)}`
      const data = { id, customer, amount: (id * 7919) % count, note: random.words(6) }
      return `${JSON.stringify({ op: '+I', data })}\n`
    })
    await appendFile(file, lines.join(''))
  }
  return file
}

/** In nanoseconds of CPU for each of `count`. */
async function costOf(count: number, work: () => unknown): Promise<number> {
  const costs: number[] = []
  for (let round = 0; round < ROUNDS; round++) {
    const startedMs = cpuMs()
    await work()
    costs.push((1e6 * (cpuMs() - startedMs)) / count)
  }
  return median(costs)
}

async function timeGets(map: FedMap, format: string, count: number): Promise<Figure[]> {
  const cache = new LRUCache<number, RowObject>({ max: HOT_ROWS })
  for (let id = 0; id < HOT_ROWS; id++) cache.set(id, { ...(await map.get(id)) })
  const random = new Random(2)
  const ids = Int32Array.from({ length: count }, () => random.below(HOT_ROWS))
  const wrong = (): never => {
    throw new Error('a get gave the wrong row')
  }
  // Each loop is written out, so that none shares a call site with another.
  const [awaited, cacheAwaited, direct, cacheDirect] = [
    await costOf(count, async () => {
      for (let i = 0; i < count; i++) if ((await map.get(ids[i]))?.id !== ids[i]) wrong()
    }),
    await costOf(count, async () => {
      for (let i = 0; i < count; i++) if ((await cache.get(ids[i]))?.id !== ids[i]) wrong()
    }),
    await costOf(count, () => {
      for (let i = 0; i < count; i++) if (map.getIfInMemory(ids[i])?.id !== ids[i]) wrong()
    }),
    await costOf(count, () => {
      for (let i = 0; i < count; i++) if (cache.get(ids[i])?.id !== ids[i]) wrong()
    }),
  ]
  return [
    { name: `${format} get`, value: awaited, unit: 'ns', peer: { name: 'lru-cache, awaited', value: cacheAwaited } },
    { name: `${format} getIfInMemory`, value: direct, unit: 'ns', peer: { name: 'lru-cache', value: cacheDirect } },
  ]
}

async function timeQueries(map: FedMap, rows: number): Promise<number[]> {
  const random = new Random(3)
  const time = async (whereOf: (n: number) => string): Promise<number> => {
    const ns = await costOf(QUERIES, async () => {
      for (let query = 0; query < QUERIES; query++) {
        let found = 0
        for await (const _ of map.values(whereOf(random.below(rows / ROWS_A_QUERY - 1)))) found++
        if (found < ROWS_A_QUERY || found > ROWS_A_QUERY + 1) throw new Error(`a query gave ${found} rows`)
      }
    })
    return ns / 1000
  }
  return [
    await time((n) => `customer = 'customer-${n}'`),
    await time((n) => `amount >= ${n * ROWS_A_QUERY} AND amount < ${(n + 1) * ROWS_A_QUERY}`),
  ]
}
