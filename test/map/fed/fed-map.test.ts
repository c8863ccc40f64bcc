import { setImmediate } from 'node:timers/promises'
import { expect, it, onTestFinished } from 'vitest'
import { mapSchema } from '../../../src/map/config/schema.ts'
import { FedMap } from '../../../src/map/fed/fed-map.ts'
import { Predicates } from '../../../src/map/query/predicate.ts'
import { MemoryBudget } from '../../../src/state/memory-budget.ts'
import { VirtualClock } from '../../../src/testing/virtual-clock.ts'
import { seeded, toArray } from '../../support/scratch.ts'
import { logInto } from '../../support/tables.ts'
import { passes } from '../query/model.ts'
import { FakeFeed } from './fake-feed.ts'

const RUNS = Number(process.env.UPSINK_TEST_RUNS ?? 24)
const INDEXES = { n: { ordered: true }, kind: {} }

async function open(feed: FakeFeed, options: any, more: any = {}) {
  const environment = { name: 'orders', baseDir: '.', clock: new VirtualClock(0), log: logInto(more.logs), ...more }
  const map = await FedMap.open<any>(mapSchema.parse(options), feed, environment)
  onTestFinished(() => map.close())
  return map
}

function filled(count: number, rowOf: (id: number) => object = (id) => ({ n: id })) {
  const feed = new FakeFeed()
  feed.pageRows = 500
  for (let id = 0; id < count; id++) feed.commit(id, rowOf(id))
  return feed
}

const localRows = async (map: FedMap<any>, where: any) =>
  (await toArray(map.localPages({}, where))).flat().map(({ row }) => JSON.parse(row.toString()))

it.each(Array.from({ length: RUNS }, (_, seed) => seed))('never lies, under seed %i', async (seed) => {
  const random = seeded(seed)
  const pick = <T>(...choices: T[]) => choices[random(choices.length)]
  const options = {
    indexes: INDEXES,
    'in-memory-format': pick('BINARY', 'OBJECT', 'NATIVE'),
    'hot-restart': { enabled: pick(true, false) },
    'time-to-live-seconds': pick(0, 3),
    ...pick({}, { 'eviction-policy': pick('LRU', 'LFU'), 'max-size': 4 }),
  }
  const [feed, clock] = [new FakeFeed(), new VirtualClock(0)]
  const waiting: (() => void)[] = []
  const reads: Promise<void>[] = []
  const histories = Array.from({ length: 16 }, (): any[] => [undefined])
  feed.isShared = seed % 2 === 1
  feed.pause = () => new Promise<void>((resolve) => waiting.push(resolve))
  let map = await open(feed, options, { clock })

  /** Gives the rows that each key has had since now. */
  const watch = () => {
    const starts = histories.map(({ length }) => length - 1)
    return (id: number) => histories[id].slice(starts[id])
  }
  const get = async (id: number, since = watch()) => {
    const row = await map.get(id)
    expect(since(id)).toContainEqual(row)
  }
  const query = async (where: any, since = watch(), { served } = feed) => {
    const found = await localRows(map, where)
    if (served !== feed.served) return
    expect(found.map(({ id }) => id)).toEqual([...new Set(found.map(({ id }) => id))].sort((a, b) => a - b))
    for (const id of histories.keys()) {
      const right = since(id).map((row) => (row && served.has(id % 3) && passes(where, row) ? row : undefined))
      expect(right).toContainEqual(found.find((row) => row.id === id))
    }
  }
  const settle = async () => {
    do for (const resume of waiting.splice(0)) resume()
    while ((await setImmediate()) || waiting.length > 0)
    await Promise.all(reads.splice(0))
  }
  const someWhere = () =>
    pick(
      Predicates.lessThan('n', random(6)),
      Predicates.equal('kind', random(3)),
      Predicates.notEqual('kind', random(3)),
      Predicates.in('id', [random(16), random(16)]),
      Predicates.between('id', random(8), random(16)),
    )

  for (let step = 0; step < 300; step++) {
    const [roll, id] = [random(100), random(16)]
    if (roll < 35) {
      feed.commit(id, random(4) > 0 ? { n: random(6), kind: random(3), step } : undefined)
      histories[id].push(feed.rows.get(id))
    } else if (roll < 52) reads.push(get(id))
    else if (roll < 58) reads.push(query(someWhere()))
    else if (roll < 90) waiting.splice(random(waiting.length + 1), 1)[0]?.()
    else if (roll < 93) clock.moveTo(clock.nowMs() + 1000)
    else if (roll < 96) await (roll === 93 ? map.evictAll() : map.evict(id))
    else if (roll < 98) feed.serve([0, 1, 2].filter(() => !feed.isShared || random(3) > 0))
    else {
      await settle()
      await map.close()
      map = await open(feed, options, { clock })
    }
    reads.at(-1)?.catch(() => undefined)
    await setImmediate()
  }
  await settle()
  for (const id of histories.keys()) reads.push(get(id), query(someWhere()))
  await settle()
  for (const id of histories.keys()) feed.commit(id)
  expect([await localRows(map, 'n >= 0'), await localRows(map, 'kind = 0')]).toEqual([[], []])
  expect(map.stats()).toMatchObject({ entries: 0, indexBytes: 0 })
})

it('answers an indexed query by its result, whatever was evicted and after a restart', async () => {
  const feed = filled(2000)
  const map = await open(feed, { indexes: INDEXES, 'eviction-policy': 'LRU', 'max-size': 5 })
  expect(await toArray(map.keys('n BETWEEN 700 AND 702'))).toEqual([700, 701, 702])
  feed.commit(5000, { n: 701 })
  feed.commit(700)
  expect(await toArray(map.keys('n BETWEEN 700 AND 702'))).toEqual([701, 702, 5000])
  expect(await toArray(map.keys('id IN (3, 700)'))).toEqual([3])
  expect([feed.scans, feed.gets]).toEqual([1, 3 + 2 + 2])
  expect(map.stats()).toMatchObject({ queries: 3, indexedQueries: 3 })
})

it('reads little more than a page when an index has its order', async () => {
  const feed = filled(2000, (id) => ({ n: 2000 - id, kind: id % 500, odd: id % 2 }))
  const map = await open(feed, { indexes: INDEXES })
  const keysOf = async (query: object) =>
    (await map.page({ size: 3, orderBy: 'n', ...query })).entries.map(([key]) => key)
  expect(await keysOf({})).toEqual([1999, 1998, 1997])
  expect(await keysOf({ descending: true, where: 'n < 1000 AND odd = 1' })).toEqual([1001, 1003, 1005])
  expect(await keysOf({ where: 'kind = 7' })).toEqual([1507, 1007, 507])
  expect([feed.scans, feed.gets < 40]).toEqual([1, true])
})

it.each([0, 1, 2])('pages by an index as by a scan, under seed %i', async (seed) => {
  const random = seeded(seed)
  const long = (length: number) => 'x'.repeat(length) + '\0ab'[random(3)]
  const someValue = () => [null, true, -random(9), random(9), long(0), long(61), long(62), long(80)][random(8)]
  const feed = filled(120, () => ({ n: someValue(), tags: [someValue(), someValue()], kind: random(6) }))
  const plain = await open(feed, {})
  const indexed = await open(feed, { indexes: { ...INDEXES, 'tags[any]': { ordered: true } } })
  for (const where of [undefined, 'kind = 1', 'kind != 1', 'n < 0', "n > 'xx'", 'n IN (1, 5)', 'tags[any] > 3']) {
    for (const orderBy of ['n', 'tags[any]']) {
      const query = { where, orderBy, size: 1 + random(20), descending: random(2) === 0, after: undefined as any }
      do {
        const page = await plain.page(query)
        expect(await indexed.page(query)).toEqual(page)
        query.after = page.next
      } while (query.after)
    }
  }
})

it('reads a missing row once, and has the rows in memory at once under hot-restart', async () => {
  const feed = filled(10)
  const cold = await open(feed, {})
  expect([await cold.get(3), await cold.get({ id: 3 }), cold.getIfInMemory([3])]).toEqual(
    Array(3).fill({ id: 3, n: 3 }),
  )
  expect([cold.getIfInMemory(4), await cold.get('3'), feed.gets, feed.scans]).toEqual([undefined, undefined, 2, 0])
  expect(await cold.getEntryView(4)).toMatchObject({ key: 4, value: { n: 4 }, hits: 0 })
  const hot = await open(feed, { 'hot-restart': { enabled: true } })
  await setImmediate()
  expect(hot.stats().entries).toBe(10)
})

it('stays inside the memory budget, and gives up indexes that do not fit', async () => {
  const [feed, budget, logs] = [filled(0), new MemoryBudget(300_000, 1), [] as any[]]
  const map = await open(feed, { indexes: { n: { ordered: true } } }, { budget, logs })
  const grow = async (from: number, to: number) => {
    for (let id = from; id < to; id++) {
      feed.commit(id, { n: id, text: 'x'.repeat(200) })
      await map.get(id)
      if (budget.roomBytes < 0) await setImmediate()
      if (budget.roomBytes < 0) throw new Error(`over the budget at ${id}`)
    }
  }
  await grow(0, 1000)
  expect([map.stats().evictions > 0, map.stats().indexBytes > 0, logs]).toEqual([true, true, []])
  for (let id = 1000; id < 20_000; id++) feed.commit(id, { n: id })
  expect([map.stats().indexBytes, logs.length]).toEqual([0, 1])
  expect(await toArray(map.keys('n = 11000'))).toEqual([11_000])
  await map.close()
  expect(budget.roomBytes).toBe(budget.cacheBytes)
  await expect(map.get(1)).rejects.toMatchObject({ code: 'STOPPED' })
})

it.each(['its end', 'a query'])('leaves the backlog of a start alone until %s', async (waker) => {
  const feed = filled(0)
  let end = () => {}
  feed.backlogEnd = new Promise((resolve) => {
    end = resolve
  })
  const map = await open(feed, { indexes: INDEXES })
  feed.commit(1, { n: 1 })
  feed.commit(2, { n: 2, text: 'x'.repeat(300_000) })
  feed.commit(1, { n: 2 })
  expect([feed.local.commits$.observed, await map.get(1), map.stats().entries]).toEqual([false, { id: 1, n: 2 }, 0])
  if (waker === 'its end') end()
  else await map.page({ size: 1, orderBy: 'n' })
  await setImmediate()
  feed.commit(3, { n: 2, text: 'x'.repeat(300_000) })
  expect([feed.scans, await toArray(map.keys('n = 2')), feed.scans]).toEqual([1, [1, 2, 3], 1])
})

it('gives up the rows that nobody has read before the state has to shrink', async () => {
  const [feed, budget] = [filled(0), new MemoryBudget(1_000_000, 1)]
  const map = await open(feed, {}, { budget })
  for (let id = 0; id < 100; id++) feed.commit(id, { n: id })
  await map.get(7)
  budget.join({ sizeBytes: budget.roomBytes - 1000, shrink: async () => expect.unreachable() })
  feed.commit(100, { n: 100 })
  expect([map.stats().entries, map.getIfInMemory(7)]).toEqual([1, { id: 7, n: 7 }])
})

it('finds values that are too long for an ordered index to keep whole', async () => {
  const texts = [60, 61, 62, 63, 64].flatMap((length) => ['', '\0', '\0y'].map((end) => 'x'.repeat(length) + end))
  const numbers = [1n, -1n].flatMap((sign) => [122, 124, 126, 200].map((digits) => sign * BigInt('7'.repeat(digits))))
  const values = [...texts, ...numbers]
  const feed = filled(values.length, (id) => ({ n: values[id] }))
  const map = await open(feed, { indexes: INDEXES })
  for (const [id, n] of values.entries()) expect(await toArray(map.keys(Predicates.equal('n', n)))).toEqual([id])
  expect(map.stats().indexedQueries).toBe(values.length)
})

it('indexes again when a column turns out to hold decimals', async () => {
  const feed = filled(3, (id) => ({ n: `${id + 8}.50` }))
  const map = await open(feed, { indexes: INDEXES })
  expect(await toArray(map.keys('n > 9'))).toEqual([])
  feed.tableShape = { key: ['id'], types: new Map([['n', { kind: 'decimal' }]]) }
  expect(await toArray(map.keys('n > 9'))).toEqual([1, 2])
})

it('filters, indexes and orders by extractors, of which a failing one gives null', async () => {
  const logs: any[] = []
  const feed = filled(4, (id) => (id > 0 ? { price: `${id} ${id % 2 ? 'EUR' : 'USD'}` } : {}))
  const attributes = { currency: { extractor: (row: any) => row.price.split(' ')[1] } }
  const map = await open(feed, { attributes, indexes: { currency: {} } }, { logs })
  expect(await toArray(map.keys("currency = 'EUR'"))).toEqual([1, 3])
  expect(await toArray(map.keys('currency IS NULL'))).toEqual([0])
  expect((await map.page({ size: 3, orderBy: 'currency' })).entries.map(([key]) => key)).toEqual([0, 1, 3])
  expect([map.stats().indexedQueries, logs[0].msg]).toEqual([2, expect.stringContaining('extractor currency')])
})

it('gives no row of a shard that it may have lost, even before it is told', async () => {
  const feed = filled(0)
  feed.isShared = true
  const map = await open(feed, {})
  feed.commit(1, { n: 1 })
  feed.served = new Set()
  feed.commit(1, { n: 2 })
  expect([await map.get(1), (await map.getEntryView(1))?.value]).toEqual(Array(2).fill({ id: 1, n: 2 }))
})

it('tells listeners of all instances or of this one, and of lost partitions', async () => {
  const feed = filled(0)
  const [all, local, lost, seen]: any[][] = [[], [], [], []]
  feed.served = new Set([0])
  const map = await open(feed, {
    'entry-listeners': [{ 'class-name': (event: any) => local.push(event), local: true, 'include-value': false }],
    'partition-lost-listeners': [{ partitionLost: (event: any) => lost.push(event) }],
  })
  const ended = map.events().forEach((event) => void all.push(event))
  await map.addEntryListener(() => seen.push(map.getIfInMemory(0)), { key: 0, where: 'n = 1' })
  feed.commit(0, { n: 1 })
  feed.commit(1, { n: 1 })
  feed.commit(1, { n: 2 })
  feed.commit(1)
  await setImmediate()
  await map.evict(0)
  feed.lostShards$.next(2)
  await map.close()
  await ended
  expect(all.map(({ type, key, value, oldValue }) => [type, key, value?.n, oldValue?.n])).toEqual([
    ['added', 0, 1, undefined],
    ['added', 1, 1, undefined],
    ['updated', 1, 2, 1],
    ['removed', 1, undefined, 2],
    ['evicted', 0, undefined, 1],
  ])
  expect(local).toEqual(['added', 'evicted'].map((type) => ({ type, map: 'orders', key: 0 })))
  expect([seen[0], lost, feed.all$.observed]).toEqual([{ id: 0, n: 1 }, [{ map: 'orders', partition: 2 }], false])
})
