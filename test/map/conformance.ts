import { firstValueFrom, take, toArray } from 'rxjs'
import { describe, expect, it, vi } from 'vitest'
import { ExactNumber } from '../../src/changelog/values.ts'
import type { MapOptions } from '../../src/map/config/schema.ts'
import type { WritableMap } from '../../src/map/map.ts'
import { Predicates } from '../../src/map/query/predicate.ts'

/** Gives a new, empty map with these options, and closes it after the test. */
export type OpenMap = (options: MapOptions) => Promise<WritableMap<any, any>>

const PEOPLE = [
  { name: 'Ann', age: 31, active: true, address: { city: 'Oslo' }, tags: ['a', 'b'], pets: [{ kind: 'cat' }] },
  { name: 'Bob', age: 25, active: false, address: { city: 'Rome' }, tags: ['b'], pets: [] },
  { name: "O'Neil", age: 40.5, active: true, address: { city: 'Oslo' }, tags: [], pets: [{ kind: 'dog' }] },
  { name: 'anna', age: 25, active: false, address: null, tags: ['c'] },
  { name: '100%', age: null },
]

const QUERIES: [where: string, keys: number[]][] = [
  ["name = 'Ann'", [0]],
  ["name = 'O''Neil'", [2]],
  ['age = 25', [1, 3]],
  ['age = 25.0', [1, 3]],
  ["age = '25'", []],
  ['age != 25', [0, 2, 4]],
  ['age < 31', [1, 3]],
  ['age <= 31', [0, 1, 3]],
  ['age > 31', [2]],
  ['age >= 25 AND age < 40.5', [0, 1, 3]],
  ['age BETWEEN 31 AND 40.5', [0, 2]],
  ['age BETWEEN 40 AND 30', []],
  ["name IN ('Bob', 'anna', 'nobody')", [1, 3]],
  ["name NOT IN ('Bob', 'anna')", [0, 2, 4]],
  ["name LIKE 'A%'", [0]],
  ["name LIKE '_nn%'", [0, 3]],
  ["name LIKE '%\\%'", [4]],
  ["name ILIKE 'an%'", [0, 3]],
  ['active', [0, 2]],
  ['active = false', [1, 3]],
  ['age IS NULL', [4]],
  ['active IS NOT NULL', [0, 1, 2, 3]],
  ["address.city = 'Oslo'", [0, 2]],
  ["tags[any] = 'b'", [0, 1]],
  ["tags[0] = 'b'", [1]],
  ["pets[any].kind = 'dog'", [2]],
  ["age = 25 OR name = 'Ann'", [0, 1, 3]],
  ["NOT (age = 25 OR name = 'Ann')", [2, 4]],
  ["age = 25 AND (name = 'Bob' OR active)", [1]],
  ['__key >= 3', [3, 4]],
  ['nothing = 1', []],
]

async function all<Item>(items: AsyncIterable<Item>): Promise<Item[]> {
  const found: Item[] = []
  for await (const item of items) found.push(item)
  return found
}

const sorted = async (keys: AsyncIterable<number>) => (await all(keys)).sort((a, b) => a - b)
const eventually = (check: () => unknown) => vi.waitFor(check, { timeout: 20_000, interval: 20 })
const REFUSED = { code: 'CONFIG' }

/** What every engine's writable map must do. */
export function describeWritableMap(engine: string, open: OpenMap): void {
  const openPeople = async (options: MapOptions = {}) => {
    const map = await open(options)
    await map.setAll(PEOPLE.entries())
    return map
  }

  describe(`the ${engine} map`, () => {
    it('puts, gets and removes', async () => {
      const map = await open({})
      expect([await map.get('a'), await map.containsKey('a'), await map.isEmpty()]).toEqual([undefined, false, true])
      expect(await map.put('a', { n: 1 })).toBeUndefined()
      expect(await map.put('a', { n: 2 })).toEqual({ n: 1 })
      await map.set('b', { n: 3 })
      expect([await map.get('a'), await map.containsKey('b'), await map.size()]).toEqual([{ n: 2 }, true, 2])
      expect(await map.getAll(['b', 'none', 'a'])).toEqual([
        ['b', { n: 3 }],
        ['a', { n: 2 }],
      ])
      expect([await map.remove('a'), await map.remove('a'), await map.size()]).toEqual([{ n: 2 }, undefined, 1])
      await map.clear()
      expect([await map.size(), await all(map)]).toEqual([0, []])
    })

    it('writes on a condition', async () => {
      const map = await open({})
      expect([await map.replace(1, 'x'), await map.containsKey(1)]).toEqual([undefined, false])
      expect([await map.putIfAbsent(1, 'a'), await map.putIfAbsent(1, 'b')]).toEqual([undefined, 'a'])
      expect(await map.replace(1, { a: 1, b: 2 })).toBe('a')
      expect(await map.replaceIfSame(1, { a: 1 }, 'no')).toBe(false)
      expect(await map.replaceIfSame(1, { b: 2, a: 1 }, 'c')).toBe(true)
      expect([await map.removeIfSame(1, 'no'), await map.removeIfSame(1, 'c')]).toEqual([false, true])
      const tries = await Promise.all([1, 2, 3, 4].map((value) => map.putIfAbsent('race', value)))
      expect(tries.filter((before) => before === undefined)).toHaveLength(1)
    })

    it('tells keys apart by value', async () => {
      const map = await open({})
      const keys = [1, '1', true, 'true', 1.5, '', 'é😀', 2n ** 60n, 2n ** 60n + 1n, [1, 'a'], { a: 1, b: 2 }]
      await map.setAll(keys.map((key, i) => [key, i] as const))
      expect(await Promise.all(keys.map((key) => map.get(key)))).toEqual(keys.map((_, i) => i))
      expect([await map.get({ b: 2, a: 1 }), await map.get(1n)]).toEqual([10, 0])
      expect((await all(map)).sort((a, b) => a[1] - b[1]).map(([key]) => key)).toEqual(keys)
    })

    it('keeps any JSON value, and rounds no number', async () => {
      const map = await open({})
      const exact = { big: 2n ** 70n, fine: new ExactNumber('0.12345678901234567890123'), list: [null, 1e-7] }
      for (const value of [0, false, '', 'line\n"é😀"', [], {}, exact]) {
        await map.set('key', value)
        expect(await map.get('key')).toEqual(value)
      }
    })

    it('refuses what is no key, value or filter', async () => {
      const map = await open({})
      await expect(map.set(null, 1)).rejects.toMatchObject(REFUSED)
      await expect(map.get(undefined)).rejects.toMatchObject(REFUSED)
      await expect(map.set('a', undefined)).rejects.toMatchObject(REFUSED)
      await expect(map.set('a', null)).rejects.toMatchObject(REFUSED)
      await expect(map.set('a', 1, { ttlMs: -5 })).rejects.toMatchObject(REFUSED)
      await expect(all(map.values('age >'))).rejects.toMatchObject(REFUSED)
      await expect(map.page({ size: 0 })).rejects.toMatchObject(REFUSED)
      const untyped: any = map
      const slips = [
        () => untyped.setAll({ a: 1 }),
        () => untyped.setAll(['ab']),
        () => untyped.getAll('ab'),
        () => untyped.set('a', { tags: new Set([1]) }),
        () => untyped.set(Promise.resolve('a'), 1),
        () => untyped.set('a', 1, { ttl: 5 }),
        () => untyped.page({ size: 1, orderby: 'age' }),
        () => untyped.addEntryListener(() => {}, { predicate: 'age > 1' }),
        () => untyped.addPartitionLostListener({}),
        () => untyped.executeOnEntries({}),
      ]
      for (const slip of slips) await expect(slip(), String(slip)).rejects.toMatchObject(REFUSED)
      expect(await map.size()).toBe(0)
    })

    it.each(['BINARY', 'OBJECT'] as const)('is safe from changes to the objects of %s', async (format) => {
      const map = await open({ 'in-memory-format': format, indexes: { n: {} } })
      const given = { n: 1, list: [1] }
      await map.set('a', given)
      given.list.push(2)
      for (const taken of [await map.get('a'), ...(await all(map.values('n = 1')))]) Reflect.set(taken.list, 0, 9)
      expect([await map.get('a'), ...(await all(map.values('n = 1')))]).toEqual(Array(2).fill({ n: 1, list: [1] }))
    })

    it('iterates over many entries', async () => {
      const map = await open({})
      const keys = Array.from({ length: 2500 }, (_, i) => i)
      await map.setAll(keys.map((key) => [key, { key }] as const))
      expect(await sorted(map.keys())).toEqual(keys)
      expect((await all(map)).every(([key, value]) => value.key === key)).toBe(true)
      expect(await map.getAll(keys)).toHaveLength(keys.length)
    })

    const INDEXED = ['name', 'age', 'active', 'address.city', 'tags[any]']
    it.each([
      ['no', {}],
      ['hash', Object.fromEntries(INDEXED.map((name) => [name, { ordered: false }]))],
      ['ordered', Object.fromEntries(INDEXED.map((name) => [name, { ordered: true }]))],
    ])('answers queries with %s indexes', async (_, indexes) => {
      const map = await openPeople({ indexes })
      for (const [where, keys] of QUERIES) expect(await sorted(map.keys(where)), where).toEqual(keys)
      const young = Predicates.and(Predicates.lessThan('age', 30), Predicates.not(Predicates.like('name', 'B%')))
      expect(await all(map.entries(young))).toEqual([[3, PEOPLE[3]]])
      await map.set(1, { ...PEOPLE[1], age: 26 })
      await map.remove(3)
      expect([await sorted(map.keys('age = 25')), await sorted(map.keys('age = 26'))]).toEqual([[], [1]])
    })

    it('compares large numbers exactly', async () => {
      const map = await open({})
      await map.setAll([0n, 1n, 2n].map((step) => [Number(step), { n: 2n ** 60n + step }] as const))
      expect(await sorted(map.keys(`n = ${2n ** 60n + 1n}`))).toEqual([1])
      expect(await sorted(map.keys(Predicates.greaterThan('n', 2n ** 60n)))).toEqual([1, 2])
    })

    it('pages, by key and by an attribute', async () => {
      const map = await openPeople()
      const pagesOf = async (query: object) => {
        const pages = []
        let after: string | undefined
        do {
          const page = await map.page({ size: 2, ...query, after })
          pages.push(page.entries.map(([key]) => key))
          after = page.next
        } while (after)
        return pages
      }
      expect(await pagesOf({})).toEqual([[0, 1], [2, 3], [4]])
      expect(await pagesOf({ orderBy: 'age' })).toEqual([[4, 1], [3, 0], [2]])
      expect(await pagesOf({ orderBy: 'age', descending: true, where: 'age > 0' })).toEqual([
        [2, 0],
        [3, 1],
      ])
    })

    it('runs entry processors atomically', async () => {
      const map = await open({})
      const add = (entry: any) => {
        entry.setValue((entry.value ?? 0) + 1)
        return entry.key
      }
      await Promise.all(Array.from({ length: 20 }, () => map.executeOnKey('n', add)))
      expect(await map.get('n')).toBe(20)
      expect(await map.executeOnKeys(['n', 'm'], add)).toEqual([
        ['n', 'n'],
        ['m', 'm'],
      ])
      const failing = map.executeOnKey('n', (entry) => {
        entry.setValue(0)
        throw new Error('no')
      })
      await expect(failing).rejects.toThrow('no')
      expect([await map.get('n'), await map.get('m')]).toEqual([21, 1])
    })

    it('runs a processor on the entries that pass a filter', async () => {
      const map = await openPeople()
      const results = await map.executeOnEntries((entry) => {
        const { name } = entry.value
        entry.remove()
        return name
      }, 'age = 25')
      expect(results.sort()).toEqual([
        [1, 'Bob'],
        [3, 'anna'],
      ])
      expect(await sorted(map.keys())).toEqual([0, 2, 4])
    })

    it('evicts on request', async () => {
      const map = await openPeople()
      expect([await map.evict(0), await map.evict(0), await map.size()]).toEqual([true, false, 4])
      await map.evictAll()
      expect(await map.size()).toBe(0)
    })

    it('expires entries by their own time-to-live', async () => {
      const map = await open({})
      await map.set('short', 1, { ttlMs: 1000 })
      await map.set('long', 2, { ttlMs: 3_600_000 })
      await map.set('later', 3)
      expect([await map.setTtl('later', 1000), await map.setTtl('none', 1000)]).toEqual([true, false])
      await eventually(async () => expect(await map.getAll(['short', 'long', 'later'])).toEqual([['long', 2]]))
      expect(await all(map.keys())).toEqual(['long'])
    })

    it('gives entry views and statistics', async () => {
      const map = await open({})
      expect(await map.getEntryView('a')).toBeUndefined()
      await map.set('a', 1)
      await map.set('a', 2, { ttlMs: 3_600_000 })
      await map.get('a')
      const view = await map.getEntryView('a')
      expect(view).toMatchObject({ key: 'a', value: 2, version: 1, ttlMs: 3_600_000 })
      expect(view?.hits).toBeGreaterThan(0)
      expect(view?.expirationTimeMs).toBeGreaterThan(view?.lastUpdateTimeMs as number)
      expect(map.stats().puts).toBe(2)
      expect(map.stats().hits).toBeGreaterThan(0)
    })

    it('tells listeners of each change to a key, in order', async () => {
      const map = await open({})
      const events: unknown[] = []
      const registration = await map.addEntryListener((event) => events.push(event))
      await map.set('a', 1)
      await map.set('a', 2)
      await map.remove('a')
      await map.set('a', 3)
      await map.evict('a')
      await eventually(() => expect(events).toHaveLength(5))
      expect(events).toEqual(
        [
          { type: 'added', value: 1 },
          { type: 'updated', value: 2, oldValue: 1 },
          { type: 'removed', oldValue: 2 },
          { type: 'added', value: 3 },
          { type: 'evicted', oldValue: 3 },
        ].map((event) => ({ ...event, map: map.name, key: 'a' })),
      )
      await registration.remove()
      const later: unknown[] = []
      await map.addEntryListener({ added: ({ key }) => later.push(key), cleared: ({ count }) => later.push(count) })
      await map.set('b', 1)
      await eventually(() => expect(later).toEqual(['b']))
      await map.clear()
      await eventually(() => expect(later).toEqual(['b', 1]))
      expect(events).toHaveLength(5)
    })

    it('listens by key and by predicate, with or without values', async () => {
      const map = await open({})
      const [byKey, byPredicate]: any[][] = [[], []]
      await map.addEntryListener(() => {
        throw new Error('a listener that fails harms no other')
      })
      await map.addEntryListener((event) => byKey.push(event), { key: 'b' })
      await map.addEntryListener((event) => byPredicate.push(event), { where: 'n > 1', includeValue: false })
      await map.set('a', { n: 1 })
      await map.set('b', { n: 0 })
      await map.set('a', { n: 2 })
      await map.remove('a')
      await eventually(() => expect([byKey.length, byPredicate.length]).toEqual([1, 2]))
      expect(byKey).toMatchObject([{ type: 'added', key: 'b', value: { n: 0 } }])
      expect(byPredicate).toEqual(['updated', 'removed'].map((type) => ({ type, map: map.name, key: 'a' })))
    })

    it('gives events as an observable', async () => {
      const map = await open({})
      let events: unknown[] | undefined
      void firstValueFrom(map.events({ key: 'a' }).pipe(take(2), toArray())).then((found) => {
        events = found
      })
      // A subscription takes effect a moment later on an engine that is elsewhere.
      await eventually(async () => {
        await map.executeOnKey('a', (entry) => entry.setValue((entry.value ?? 0) + 1))
        expect(events).toMatchObject([{ key: 'a' }, { type: 'updated', key: 'a' }])
      })
    })
  })
}
