// Point reads and range scans beside classic-level with the same cache size, and lmdb, whose cache is the system's.
// classic-level gets the rows in the same order as the segments do, and is read both by `get`, which like ours gives a
// promise, and by `getSync`.

import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { ClassicLevel } from 'classic-level'
import { open } from 'lmdb'
import { SegmentCaches } from '../../src/segments/index.ts'
import { DEFAULT_BUDGET_BYTES, MemoryBudget } from '../../src/state/memory-budget.ts'
import { Random } from '../random.ts'
import type { Figure } from './figure.ts'
import { idAt, keyOf, loadedSegments, rowOf } from './segments-host.ts'

const ROWS = 5_000_000
const ROUNDS = 5
const ROWS_A_WRITE = 10_000

interface Store {
  readonly name: string
  get(key: Buffer): Buffer | undefined | Promise<Buffer | undefined>
  /** Gives the bytes of the rows. */
  scan?(from: Buffer, limit: number): number | Promise<number>
  close(): Promise<void>
}

interface Job {
  readonly name: string
  readonly rowCount: number
  readonly isScan?: boolean
  /** Gives the bytes that it read. */
  run(store: Store, round: number): Promise<number>
}

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const rowCount = Math.round(ROWS * scale)
  const dir = await mkdtemp(join(tmpdir(), 'upsink-bench-'))
  const caches = new SegmentCaches(new MemoryBudget(DEFAULT_BUDGET_BYTES, 1), {
    'segment-tree': Math.round(32 * 2 ** 20 * scale),
    'block-tree': Math.round(96 * 2 ** 20 * scale),
  })
  const stores: Store[] = []
  try {
    stores.push(await segmentsStore(join(dir, 'segments'), rowCount, caches))
    const cacheBytes = caches.segmentTree.limitBytes + caches.blockTree.limitBytes
    stores.push(...(await levelStores(join(dir, 'level'), rowCount, cacheBytes)))
    stores.push(lmdbStore(join(dir, 'lmdb'), rowCount))
    const figures: Figure[] = []
    for (const job of jobsFor(rowCount))
      figures.push(
        ...(await compare(
          job,
          stores.filter(({ scan }) => scan || !job.isScan),
        )),
      )
    return figures
  } finally {
    for (const store of stores) await store.close()
    await rm(dir, { recursive: true, force: true })
  }
}

function jobsFor(rowCount: number): Job[] {
  const random = new Random(2)
  const keys = (count: number, id: () => number): Buffer[][] =>
    Array.from({ length: ROUNDS }, () => Array.from({ length: count }, () => keyOf(id())))
  const gets = (name: string, rounds: Buffer[][]): Job => ({
    name,
    rowCount: rounds[0].length,
    async run(store, round) {
      let bytes = 0
      for (const key of rounds[round]) {
        const row = store.get(key)
        bytes += (row instanceof Promise ? await row : row)?.length ?? 0
      }
      return bytes
    },
  })
  const scans = (name: string, count: number, limit: number): Job => {
    const rounds = keys(count, () => random.below(rowCount - limit))
    return {
      name,
      rowCount: count * limit,
      isScan: true,
      async run(store, round) {
        let bytes = 0
        for (const from of rounds[round]) bytes += (await store.scan?.(from, limit)) ?? 0
        return bytes
      },
    }
  }
  return [
    gets(
      'point reads, any key',
      keys(50_000, () => random.below(rowCount)),
    ),
    gets(
      'point reads, a hot thousandth',
      keys(50_000, () => 1000 * random.below(rowCount / 1000)),
    ),
    scans('scans of 100 rows', 1000, 100),
    scans('scans of 10,000 rows', 20, Math.min(10_000, rowCount)),
    scans('a scan of a tenth of the rows', 1, Math.ceil(rowCount / 10)),
  ]
}

/** The median of some rounds, in which the stores take turns and must agree. */
async function compare(job: Job, stores: readonly Store[]): Promise<Figure[]> {
  const rates = stores.map((): number[] => [])
  for (let round = 0; round < ROUNDS; round++) {
    const answers = new Set<number>()
    for (const [i, store] of stores.entries()) {
      const startedMs = performance.now()
      answers.add(await job.run(store, round))
      rates[i].push((1000 * job.rowCount) / (performance.now() - startedMs))
    }
    if (answers.size > 1 || answers.has(0)) throw new Error(`${job.name}: the stores read ${[...answers]} bytes`)
  }
  const [value, ...peers] = rates.map((all) => all.sort((a, b) => a - b)[ROUNDS >> 1])
  return peers.map((rate, i) => ({
    name: job.name,
    value,
    unit: 'rows/s',
    peer: { name: stores[i + 1].name, value: rate },
  }))
}

async function segmentsStore(dir: string, rowCount: number, caches: SegmentCaches): Promise<Store> {
  const segments = await loadedSegments(dir, rowCount, caches)
  return {
    name: 'segments',
    get: (key) => segments.get(key),
    async scan(from, limit) {
      let bytes = 0
      for await (const page of segments.pages({ from, limit })) for (const { row } of page) bytes += row.length
      return bytes
    },
    close: () => segments.close(),
  }
}

async function levelStores(dir: string, rowCount: number, cacheSize: number): Promise<Store[]> {
  const db = new ClassicLevel<Buffer, Buffer>(dir, { keyEncoding: 'buffer', valueEncoding: 'buffer', cacheSize })
  await db.open()
  for (let done = 0; done < rowCount; ) {
    const batch = db.batch()
    for (const end = Math.min(rowCount, done + ROWS_A_WRITE); done < end; done++) {
      const id = idAt(done, rowCount)
      batch.put(keyOf(id), rowOf(id))
    }
    await batch.write()
  }
  const store: Store = {
    name: 'classic-level',
    get: (key) => db.get(key),
    async scan(from, limit) {
      const iterator = db.iterator({ gte: from, limit, highWaterMarkBytes: 2 ** 18 })
      let bytes = 0
      for (let page = await iterator.nextv(2000); page.length > 0; page = await iterator.nextv(2000))
        for (const [, row] of page) bytes += row.length
      await iterator.close()
      return bytes
    },
    close: () => db.close(),
  }
  return [store, { name: 'classic-level getSync', get: (key) => db.getSync(key), close: store.close }]
}

function lmdbStore(dir: string, rowCount: number): Store {
  const db = open<Buffer, Buffer>({ path: dir, keyEncoding: 'binary', encoding: 'binary' })
  db.transactionSync(() => {
    for (let id = 0; id < rowCount; id++) db.putSync(keyOf(id), rowOf(id), { append: true })
  })
  return {
    name: 'lmdb',
    get: (key) => db.getBinary(key),
    scan(from, limit) {
      let bytes = 0
      for (const { value } of db.getRange({ start: from, limit })) bytes += value.length
      return bytes
    },
    close: () => db.close(),
  }
}
