import { describe, expect, test } from 'vitest'
import { FilePages } from '../../src/segments/cache/file-pages.ts'
import { type Page, PageCache } from '../../src/segments/cache/page-cache.ts'
import { segmentCachesProblem, segmentCachesSchema, segmentsSchema } from '../../src/segments/config.ts'
import { keyHashAt } from '../../src/segments/file/format.ts'
import { SegmentCaches } from '../../src/segments/index.ts'
import { Place } from '../../src/segments/version.ts'
import { MemoryBudget } from '../../src/state/memory-budget.ts'
import { eventually, put, range } from '../outbox/fake-host.ts'
import { seeded } from '../support/scratch.ts'
import { cachesOf, compacted, DAY_MS, Host, keyOf, pinsOf, rowsOf } from './harness.ts'

test("a file's pages are found as a Map finds them, while they grow many and few again", () => {
  const [pages, model, below] = [new FilePages<any>(), new Map<number, object>(), seeded(1)]
  for (const step of range(20_000)) {
    const offset = below(1500) * 2001 + below(2) * 2 ** 32
    const [found, isGrowing] = [pages.get(offset), step < 3000]
    expect(found).toBe(model.get(offset))
    if (found && !isGrowing) {
      pages.delete(found)
      model.delete(offset)
    } else if (!found && isGrowing) pages.add(model.set(offset, { offset }).get(offset))
  }
  expect(new Set(pages.all())).toEqual(new Set(model.values()))
})

describe('a page cache', () => {
  const PAGE_BYTES = 1024
  const sizeOfOne = new PageCache(0).load(undefined, 0, PAGE_BYTES, () => {}).sizeBytes

  function cacheOf(pageCount: number) {
    const cache = new PageCache(pageCount * sizeOfOne)
    const pages = new FilePages<Page>()
    const pin = (offset: number, lengthBytes = PAGE_BYTES) =>
      cache.find(pages, offset) ?? cache.load(pages, offset, lengthBytes, (bytes) => bytes.fill(offset))
    const use = (...offsets: number[]) => {
      for (const offset of offsets) pin(offset).unpin()
    }
    return {
      cache,
      pages,
      pin,
      use,
      held: () =>
        pages
          .all()
          .map(({ offset }) => offset)
          .sort(),
    }
  }

  test('evicts the least recently used, and only as much as is needed', () => {
    const { cache, pin, use, held } = cacheOf(4)
    use(1, 2, 3, 4, 1, 5)
    expect(held()).toEqual([1, 3, 4, 5])
    pin(6, 2 * PAGE_BYTES).unpin()
    expect(held()).toEqual([1, 5, 6])
    expect(cache.stats()).toMatchObject({ hits: 1, misses: 6, evictions: 3, entries: 3, pins: 0 })
  })

  test('never evicts a pinned page, and reads uncached when all is pinned', () => {
    const { cache, pin, use, held } = cacheOf(2)
    const first = pin(1)
    use(2, 3, 4)
    const [fourth, fifth] = [pin(4), pin(5)]
    expect([held(), first.bytes[0], fifth.bytes[0]]).toEqual([[1, 4], 1, 5])
    for (const page of [first, fourth, fifth]) page.unpin()
    expect(cache.stats()).toMatchObject({ bytes: 2 * sizeOfOne, pins: 0, uncachedReads: 1 })
  })

  test('a failed load, or a page larger than the cache, leaves it as it was', () => {
    const { cache, pages, pin, use, held } = cacheOf(2)
    use(1, 2)
    const fail = () => {
      throw new Error('unreadable')
    }
    expect(() => cache.load(pages, 3, PAGE_BYTES, fail)).toThrow('unreadable')
    pin(4, 9 * PAGE_BYTES).unpin()
    expect(held()).toEqual([1, 2])
    expect(cache.stats()).toMatchObject({ bytes: 2 * sizeOfOne, pins: 0, evictions: 0 })
  })

  test('a page that is removed while pinned stays whole for its reader', () => {
    const { cache, pin, use, held } = cacheOf(2)
    const page = pin(1)
    cache.remove(page)
    use(2, 3, 4, 5)
    expect([held(), page.bytes[0]]).toEqual([[4, 5], 1])
    page.unpin()
    expect(cache.stats()).toMatchObject({ bytes: 2 * sizeOfOne, pins: 0 })
  })
})

describe('the caches of segments', () => {
  async function tableOf(rowCount: number, caches: SegmentCaches) {
    const host = new Host()
    const segments = await host.segments(caches)
    host.commit(...range(rowCount).map((id) => put(id, 'x'.repeat(100))))
    await segments.flush()
    return { host, segments }
  }

  test('readers that miss the same block load it once', async () => {
    const caches = cachesOf()
    const { segments } = await tableOf(100, caches)
    await Promise.all(range(20).map(() => segments.get(keyOf(7))))
    const { segmentTree, blockTree } = caches.stats()
    expect([segmentTree, blockTree]).toMatchObject([
      { misses: 1, hits: 0 },
      { misses: 1, hits: 19 },
    ])
  })

  test('a shortcut spares the trees, and answers for no other time, key or list of files', async () => {
    const [key, twin] = ['key 84369', 'key 333890']
    const hashOf = (id: string) => keyHashAt(new Place().set(keyOf(id), 0).view, 0)
    expect(hashOf(key)).toBe(hashOf(twin))
    const [host, caches] = [new Host(), cachesOf()]
    const segments = await host.segments(caches)
    const valueAt = async (id: string, timeMs?: number) => JSON.parse(String(await segments.get(keyOf(id), timeMs))).v
    const timesMs: number[] = []
    for (const v of range(3)) {
      host.commit(put(key, v), put(twin, -v - 1))
      timesMs.push(host.nowMs)
      await segments.flush()
      expect([await valueAt(key), await valueAt(twin), await valueAt(key)]).toEqual([v, -v - 1, v])
    }
    for (const v of [1, 0, 1, 2, 0]) expect(await valueAt(key, timesMs[v])).toBe(v)
    const { hits } = caches.stats().segmentTree
    expect([await valueAt(key, timesMs[0]), caches.stats().segmentTree.hits]).toEqual([0, hits])
  })

  test('a key that a file lacks seldom costs a block', async () => {
    const caches = cachesOf({ 'block-tree': 0 })
    const { segments } = await tableOf(5000, caches)
    for (const id of range(2000)) expect(await segments.get(keyOf(id + 0.5))).toBeUndefined()
    expect(caches.stats().blockTree.misses).toBeLessThan(60)
  })

  test('a large scan leaves the hot set cached', async () => {
    const caches = cachesOf({ 'block-tree': 100_000 })
    const { segments } = await tableOf(10_000, caches)
    const readHot = () => Promise.all(range(30).map((i) => segments.get(keyOf(i * 300))))
    await readHot()
    expect(await rowsOf(segments)).toHaveLength(10_000)
    const { misses } = caches.stats().blockTree
    await readHot()
    expect(caches.stats().blockTree.misses).toBe(misses)
  })

  test('compaction invalidates its inputs at both levels, and they are deleted after their last reader', async () => {
    const caches = cachesOf()
    const { host, segments } = await tableOf(3000, caches)
    const [first] = host.files()
    const scan = segments.pages()
    let seen = (await scan.next()).value.length
    expect(pinsOf(caches)).toBeGreaterThan(0)
    for (const round of range(3)) {
      host.commit(...range(3000).map((id) => put(id, String(round).repeat(100))))
      await segments.flush()
    }
    await compacted(segments)
    await eventually(() => host.files().length === 2)
    expect([segments.status().files, caches.sizeBytes, host.files()[0]]).toEqual([1, 0, first])
    for await (const page of scan) seen += page.filter(({ row }) => row.includes('xxx')).length
    expect([seen, pinsOf(caches), caches.sizeBytes]).toEqual([3000, 0, 0])
    await eventually(() => host.files().length === 1)
  })

  test('many tables stay within the limits of bytes and of open files', async () => {
    const caches = cachesOf({ 'segment-tree': 10_000, 'block-tree': 40_000, 'open-files': 5 })
    const tables = await Promise.all(range(40).map(() => tableOf(100, caches)))
    const below = seeded(1)
    for (const id of range(3000).map(() => below(100))) {
      expect(JSON.parse(String(await tables[below(40)].segments.get(keyOf(id)))).id).toBe(id)
      const { segmentTree, blockTree, openFiles } = caches.stats()
      expect(segmentTree.bytes <= 10_000 && blockTree.bytes <= 40_000 && openFiles <= 5).toBe(true)
    }
    expect(Math.min(caches.stats().segmentTree.evictions, caches.stats().blockTree.evictions)).toBeGreaterThan(0)
  })

  test('they give way when the budget is short', async () => {
    const budget = new MemoryBudget(2 ** 23, 1)
    const caches = new SegmentCaches(budget)
    const { segments } = await tableOf(8000, caches)
    for (const id of range(8000)) await segments.get(keyOf(id))
    const { sizeBytes } = caches
    expect(budget.roomBytes).toBe(budget.cacheBytes - sizeBytes)
    budget.join({ sizeBytes: budget.cacheBytes - sizeBytes / 2, shrink: async () => {} })
    await budget.makeRoom()
    expect(budget.roomBytes).toBeGreaterThanOrEqual(0)
    expect(caches.sizeBytes).toBeGreaterThan(0)
  })
})

test('the settings have finite defaults, and refuse caches larger than the budget', () => {
  expect(segmentsSchema.parse({})).toEqual({ retention: 7 * DAY_MS })
  const { segmentTree, blockTree } = cachesOf(segmentCachesSchema.parse({}), 2 ** 29).stats()
  expect(segmentTree.limitBytes + blockTree.limitBytes).toBeLessThan(2 ** 27)
  expect(segmentCachesProblem(segmentCachesSchema.parse({ 'block-tree': '1GiB' }), 2 ** 29)).toMatch('state.memory')
})
