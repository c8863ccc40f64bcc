import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setImmediate } from 'node:timers/promises'
import { describe, expect, test, vi } from 'vitest'
import { UpsinkError } from '../../../src/support/errors.ts'
import { change, MemoryTopic } from '../../support/memory-source.ts'
import { copyAsIfKilled, scratchDir, seeded, toArray } from '../../support/scratch.ts'
import { startOn } from '../../support/services.ts'
import { contents, NotingStore, newDir, openMap, SkippingClock } from './harness.ts'

const through = (store: object, more = {}) => ({
  'map-store': { 'class-name': store, 'initial-mode': 'EAGER', ...more },
})
const behind = (store: object, more = {}) => through(store, { 'write-delay-seconds': 3600, ...more })
const soon = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000, interval: 5 })

/** Holds the store's calls that start with a word, until it is opened. */
function gate(store: NotingStore, word: string) {
  const state = { waiting: 0, open: () => {} }
  const opened = new Promise<void>((resolve) => (state.open = resolve))
  store.before = (call) => call.startsWith(word) && ++state.waiting && opened
  return state
}

function failing(store: NotingStore, isFailed: (call: string) => boolean, error: Error = new Error('it is down')) {
  store.before = (call) => isFailed(call) && Promise.reject(error)
}

describe('reading through', () => {
  test('loads a miss once for all who wait, and many keys in one call', async () => {
    const store = new NotingStore()
    const map = await openMap(through(store))
    for (const key of 'abc') store.rows.set(key, key.toUpperCase())
    expect(await Promise.all([map.get('a'), map.get('a'), map.get('z')])).toEqual(['A', 'A', undefined])
    expect(await map.getAll(['c', 'a', 'y', 'b'])).toEqual([
      ['c', 'C'],
      ['a', 'A'],
      ['b', 'B'],
    ])
    expect(store.calls).toEqual(['loadAllKeys', 'load a', 'load z', 'loadAll c,y,b'])
  })

  test('conditional writes and processors see what only the store has', async () => {
    const store = new NotingStore({ a: 1, b: 2, c: 3, d: 4 })
    const map = await openMap(through(store))
    await map.evictAll()
    expect([await map.putIfAbsent('a', 9), await map.replace('b', 20), await map.remove('c')]).toEqual([1, 2, 3])
    await map.executeOnKey('d', (entry) => entry.setValue(entry.value + 1))
    expect(Object.fromEntries(store.rows)).toEqual({ a: 1, b: 20, d: 5 })
  })

  test('a slow load does not put its old value over a write', async () => {
    const store = new NotingStore()
    const map = await openMap(through(store))
    store.rows.set('a', 'old')
    const loads = gate(store, 'load')
    const calls = [map.get('a'), map.set('a', 'new')]
    await soon(() => expect(loads.waiting).toBe(1))
    loads.open()
    await Promise.all(calls)
    expect([await map.get('a'), store.rows.get('a')]).toEqual(['new', 'new'])
  })

  test('a failed load reaches its caller and is not remembered', async () => {
    const store = new NotingStore()
    const map = await openMap(through(store))
    store.rows.set('a', 1)
    failing(store, () => true)
    await expect(map.get('a')).rejects.toThrow('it is down')
    failing(store, () => false)
    expect(await map.get('a')).toBe(1)
  })

  test('a loader takes no writes, and loadAll replaces only if asked', async () => {
    const rows: any = { a: 1, b: 2 }
    const map = await openMap(through({ load: (key: string) => rows[key], loadAllKeys: () => ['a'] }))
    await map.set('a', 5)
    await map.loadAll({ keys: ['a', 'b'] })
    expect([await contents(map), rows]).toEqual([
      { a: 5, b: 2 },
      { a: 1, b: 2 },
    ])
    await map.loadAll({ replace: true })
    expect(await map.get('a')).toBe(1)
  })
})

describe('the initial load', () => {
  test('under LAZY the map opens and serves keys at once, and its size waits', async () => {
    const store = new NotingStore({ a: 1, b: 2, c: 3 })
    const listing = gate(store, 'loadAllKeys')
    const map = await openMap(through(store, { 'initial-mode': 'LAZY' }))
    expect([map.status().status, await map.get('a'), await map.remove('b')]).toEqual(['loading', 1, 2])
    const size = map.size()
    listing.open()
    expect([await size, map.status().status]).toEqual([2, 'running'])
  })

  test('a failure stops an EAGER start, and a LAZY load is tried again', async () => {
    const store = new NotingStore({ a: 1 })
    failing(store, () => true)
    await expect(openMap(through(store))).rejects.toMatchObject({ code: 'UNAVAILABLE', message: /it is down/ })
    const map = await openMap(through(store, { 'initial-mode': 'LAZY' }))
    await expect(map.size()).rejects.toThrow('it is down')
    failing(store, () => false)
    expect(await map.size()).toBe(1)
  })

  test('ends once the map is full', async () => {
    function* endless() {
      for (let key = 0; ; key++) yield key
    }
    const map = await openMap({
      ...through({ load: (key: number) => key, loadAllKeys: endless }),
      'eviction-policy': 'LRU',
      'max-size': 50,
    })
    expect(map.stats().entries).toBeLessThanOrEqual(50)
    expect(await map.get(123_456)).toBe(123_456)
  })
})

describe.each([
  ['through', through],
  ['behind', behind],
])('entries that only a store written %s has', (_, mode) => {
  const small = { 'eviction-policy': 'LRU', 'max-size': 4, indexes: { n: { ordered: true } } }
  const rowsOf = (count: number) => Object.fromEntries(Array.from({ length: count }, (_, n) => [`k${n}`, { n }]))

  test('count in size, iteration, queries and processors, and stay out of memory', async () => {
    const expected = rowsOf(1200)
    const map = await openMap({ ...mode(new NotingStore(expected)), ...small })
    await map.remove('k0')
    await map.setAll(['k1', 'new'].map((key) => [key, { n: 5000 }]))
    delete expected.k0
    expected.k1 = expected.new = { n: 5000 }
    await map.evictAll()
    await map.get('k1199')
    expect([await map.size(), (await toArray(map)).length, await contents(map)]).toEqual([1200, 1200, expected])
    expect((await toArray(map.keys('n > 1197'))).sort()).toEqual(['k1', 'k1198', 'k1199', 'new'])
    expect(map.stats().entries).toBe(1)
    await map.executeOnEntries((entry) => entry.remove(), 'n > 2')
    expect([await contents(map), await map.isEmpty()]).toEqual([{ k2: { n: 2 } }, false])
  })

  test('come once although they are evicted in mid-iteration, and are not asked for before that', async () => {
    const store = new NotingStore(rowsOf(1500))
    const map = await openMap(mode(store))
    store.calls.length = 0
    expect([await map.size(), (await toArray(map)).length, store.calls]).toEqual([1500, 1500, []])
    const keys = []
    for await (const key of map.keys()) if (keys.push(key) === 1) await map.evictAll()
    expect(keys).toEqual([...store.rows.keys()])
  })

  test('are removed and cleared, and listeners hear of it', async () => {
    const store = new NotingStore(rowsOf(20))
    const map = await openMap({ ...mode(store), ...small })
    const events: unknown[] = []
    await map.addEntryListener({ removed: ({ key }) => events.push(key), cleared: ({ count }) => events.push(count) })
    const some = Object.keys(rowsOf(10))
    await map.executeOnKeys(some, (entry) => entry.remove())
    await map.set('new', 1)
    await map.evictAll()
    await map.clear()
    expect([await map.getAll(['k15', 'new']), await map.size(), events]).toEqual([[], 0, [...some, 11]])
    await map.flush()
    expect(store.rows.size).toBe(0)
  })
})

describe('a module', () => {
  test('is a class that gets its properties, and is started and ended', async () => {
    const path = join(scratchDir(), 'store.mjs')
    writeFileSync(
      path,
      `export class Store {
        init({ calls, greeting }, map) { this.calls = calls; this.text = greeting + ' ' + map }
        load(key) { return this.text + ' ' + key }
        destroy() { this.calls.push('destroy') }
      }`,
    )
    const calls: string[] = []
    const map = await openMap({
      'map-store': { 'class-name': `${path}#Store`, properties: { calls, greeting: 'hello' } },
    })
    expect(await map.get(7)).toBe('hello m 7')
    await map.stop()
    expect(calls).toEqual(['destroy'])
  })

  test.each([
    [{}, /needs the method load/],
    [{ load() {}, store() {} }, /both the methods store and delete/],
    [{ load() {}, init: () => Promise.reject(new Error('no database')) }, /cannot start: no database/],
  ])('that cannot serve is refused', async (store, message) => {
    await expect(openMap(through(store))).rejects.toThrow(message)
  })

  test('is left alone while it is not enabled', async () => {
    const store = new NotingStore({ a: 1 })
    const map = await openMap(through(store, { enabled: false }))
    await map.set('b', 2)
    expect([await contents(map), store.calls]).toEqual([{ b: 2 }, []])
  })
})

describe('writing through', () => {
  test('no reader sees a write before the store has it, and other keys do not wait', async () => {
    const store = new NotingStore({ a: 1 })
    const map = await openMap(through(store))
    const stores = gate(store, 'store a')
    const writing = map.set('a', 2)
    await map.set('b', 3)
    expect(await map.get('a')).toBe(1)
    stores.open()
    await writing
    expect(await map.getEntryView('a')).toMatchObject({ value: 2, lastStoredTimeMs: expect.any(Number) })
  })

  test('a write that fails changes nothing, and one that arrived all the same is not hidden', async () => {
    const rows = new Map([
      ['a', 1],
      ['b', 1],
    ])
    const store = (key: string, value: number) => (key === 'b' ? Promise.reject(new Error('no')) : rows.set(key, value))
    const map = await openMap(
      through({ load: (key: string) => rows.get(key), loadAllKeys: () => rows.keys(), store, delete() {} }),
    )
    await expect(map.put('b', 2)).rejects.toThrow('no')
    expect(await contents(map)).toEqual({ a: 1, b: 1 })
    await expect(
      map.setAll([
        ['a', 3],
        ['b', 3],
      ]),
    ).rejects.toThrow('no')
    expect(await map.getAll(['a', 'b'])).toEqual([
      ['a', 3],
      ['b', 1],
    ])
  })

  test('evict, expiry and setTtl leave the store alone, and clear does not', async () => {
    const store = new NotingStore({ a: 1, b: 2, c: 3 })
    const map = await openMap(through(store))
    await map.evict('a')
    await map.setTtl('b', 1)
    await soon(() => expect(map.stats().entries).toBe(1))
    expect(store.writes).toEqual([])
    await map.clear()
    expect(store.writes).toEqual(['delete c,a,b'])
  })

  test('after a crash in mid-write, hot restart does not bring back the older value', async () => {
    const store = new NotingStore()
    const settings = { ...through(store), 'hot-restart': { enabled: true } }
    const map = await openMap(settings)
    await map.set('a', 'old')
    const stores = gate(store, 'store')
    const writing = map.set('a', 'new')
    await soon(() => expect(stores.waiting).toBe(1))
    const copy = newDir()
    copyAsIfKilled(map.dir, copy)
    stores.open()
    await writing
    expect(await (await openMap(settings, copy)).get('a')).toBe('new')
  })
})

describe('writing behind', () => {
  test('waits out the delay even with a full batch, and stores only the last write of a key', async () => {
    const [store, clock] = [new NotingStore({ z: 0 }), new SkippingClock()]
    const map = await openMap(behind(store, { 'write-batch-size': 2 }), newDir(), { clock })
    for (const [key, value] of [
      ['a', 1],
      ['b', 1],
      ['a', 2],
      ['c', 1],
    ])
      await map.set(key, value)
    await map.remove('z')
    expect(store.writes).toEqual([])
    await soon(() => {
      clock.skip(3_600_000)
      expect(store.writes).toEqual(['store a=2,b=1', 'store c=1', 'delete z'])
    })
    expect((await map.getEntryView('a'))?.lastStoredTimeMs).toBeDefined()
  })

  test('without coalescing, stores every write in order, also past the quota', async () => {
    const store = new NotingStore()
    const map = await openMap(behind(store, { 'write-coalescing': false, 'write-delay-seconds': 1, quota: '2KiB' }))
    const random = seeded(1)
    const expected: string[] = []
    const writing = (async () => {
      for (let step = 0; step < 60; step++) {
        const key = `k${random(3)}`
        if (random(4) > 0) await map.set(key, step).then(() => expected.push(`store ${key}=${step}`))
        else if ((await map.remove(key)) !== undefined) expected.push(`delete ${key}`)
      }
    })()
    for (let isDone = false; !isDone; await map.flush())
      isDone = await Promise.race([writing.then(() => true), setImmediate(false)])
    const singles = store.writes.flatMap((call) =>
      call
        .split(' ')[1]
        .split(',')
        .map((one) => `${call.split(' ')[0]} ${one}`),
    )
    expect(singles).toEqual(expected)
  })

  test('a read after eviction sees a write or a delete that is still behind, and then the store again', async () => {
    const store = new NotingStore({ a: 'old', b: 'old' })
    const map = await openMap(behind(store))
    await map.set('a', 'new')
    await map.remove('b')
    await map.evictAll()
    expect([await map.get('a'), await map.get('b'), await map.putIfAbsent('a', 'x'), store.writes]).toEqual([
      'new',
      undefined,
      'new',
      [],
    ])
    await map.flush()
    await map.evictAll()
    store.rows.set('a', 'edited')
    expect([await map.get('a'), await map.get('b')]).toEqual(['edited', undefined])
  })

  test('a write of many megabytes is behind until its last part is stored', async () => {
    const store = new NotingStore()
    const map = await openMap({ ...behind(store, { 'write-batch-size': 100 }) })
    const entries = Array.from({ length: 300 }, (_, key) => [key, 'x'.repeat(40_000)] as const)
    await map.setAll(entries)
    await map.evictAll()
    store.before = async (call) => {
      if (call.startsWith('store')) expect((await map.getAll(entries.map(([key]) => key))).length).toBe(300)
      if (call.startsWith('store')) await map.evictAll()
    }
    await map.flush()
    expect([store.rows.size, map.status().destinations['map-store'].counters.failures]).toEqual([300, 0])
  })

  test.each([true, false])('loses nothing in a crash, with hot-restart %s', async (enabled) => {
    const map = await openMap({ ...behind(new NotingStore({ a: 'old', b: 'old' })), 'hot-restart': { enabled } })
    await map.setAll([
      ['a', 'new'],
      ['c', 'new'],
    ])
    await map.remove('b')
    const [copy, store] = [newDir(), new NotingStore({ a: 'old', b: 'old' })]
    copyAsIfKilled(map.dir, copy)
    const again = await openMap({ ...behind(store), 'hot-restart': { enabled } }, copy)
    expect([await contents(again), store.writes]).toEqual([{ a: 'new', c: 'new' }, []])
    await again.stop()
    expect(Object.fromEntries(store.rows)).toEqual({ a: 'new', c: 'new' })
    expect(await contents(await openMap({}, copy))).toEqual({})
  })

  test('writes that a crash left behind come before those written through, and are not dropped with the store', async () => {
    const map = await openMap(behind(new NotingStore()))
    await map.set('a', 1)
    const [copy, store] = [newDir(), new NotingStore()]
    copyAsIfKilled(map.dir, copy)
    await expect(openMap({}, copy)).rejects.toThrow(/has writes that its map-store may lack/)
    const stores = gate(store, 'store a=1')
    const writing = (await openMap(through(store), copy)).set('a', 2)
    await soon(() => expect(stores.waiting).toBe(1))
    stores.open()
    await writing
    expect(store.writes).toEqual(['store a=1', 'store a=2'])
  })

  test('rides out an outage, and holds writers while the backlog is past its quota', async () => {
    const [store, clock] = [new NotingStore(), new SkippingClock()]
    const map = await openMap(behind(store, { quota: '4KiB' }), newDir(), { clock })
    failing(store, (call) => call.startsWith('store'))
    const status = () => map.status().destinations['map-store']
    let written = 0
    const writing = (async () => {
      for (; written < 40; written++) await map.set(written, 'x'.repeat(500))
    })()
    await soon(() => {
      clock.skip(3_600_000)
      expect(status()).toMatchObject({ state: 'retrying', backlog: { isHoldingSource: true } })
    })
    expect(written).toBeLessThan(40)
    failing(store, () => false)
    await soon(() => {
      clock.skip(3_600_000)
      expect(store.rows.size).toBe(40)
    })
    await writing
  })

  test('a rejected entry stops the store until it is resumed, or becomes a dead letter', async () => {
    const store = new NotingStore()
    failing(store, (call) => call.includes('bad='), new UpsinkError('REJECTED', 'too bad'))
    const map = await openMap(behind(store))
    await map.setAll([
      ['a', 1],
      ['bad', 2],
      ['c', 3],
    ])
    await expect(map.flush()).rejects.toThrow(/of the map m has stopped: it rejects the row {"key":"bad"}: too bad/)
    await expect(map.resync('map-store')).rejects.toMatchObject({ code: 'CONFIG' })
    await map.stop()
    const again = await openMap(behind(store, { 'on-error': 'dead-letter' }), map.dir)
    await again.flush()
    expect(Object.fromEntries(store.rows)).toEqual({ a: 1, c: 3 })
    expect(await toArray(again.deadLetters())).toMatchObject([{ cause: 'too bad', value: btoa('2') }])
  })
})

test.each([
  ['through', through],
  ['behind', behind],
])('concurrent increments are atomic with a slow store written %s, and eviction', async (_, mode) => {
  const [store, random] = [new NotingStore(), seeded(2)]
  store.before = async () => {
    for (let turns = random(3); turns > 0; turns--) await setImmediate()
  }
  const map = await openMap({ ...mode(store), 'eviction-policy': 'LRU', 'max-size': 2 })
  const increment = async (key: string) => {
    if (random(2)) return map.executeOnKeys([key, 'total'], (entry) => entry.setValue((entry.value ?? 0) + 1))
    for (const one of [key, 'total']) {
      let held = await map.putIfAbsent(one, 1)
      while (held !== undefined && !(await map.replaceIfSame(one, held, held + 1))) held = await map.get(one)
    }
    if (random(8) === 0) await map.flush()
  }
  await Promise.all(
    Array.from({ length: 6 }, async () => {
      for (let step = 0; step < 20; step++) await increment(`k${step % 5}`)
    }),
  )
  await map.flush()
  expect(Object.fromEntries(store.rows)).toEqual({ k0: 24, k1: 24, k2: 24, k3: 24, k4: 24, total: 120 })
})

test("a sink's map stores the table's changes, from a fill on", async () => {
  const [dir, orders, store] = [newDir(), new MemoryTopic(), new NotingStore()]
  orders.send(change('+I', { id: 1 }), change('+I', { id: 2 }))
  const before = await startOn(dir, { orders })
  await before.caughtUp()
  await before.close()
  const sink = (
    await startOn(dir, { orders }, { sinks: { orders: { map: behind(store, { 'initial-mode': undefined }) } } })
  ).sink('orders')
  await sink.delivered()
  orders.send(change('-D', { id: 1 }), change('+I', { id: 3 }))
  await sink.caughtUp()
  await sink.delivered('map-store')
  expect(store.calls).toEqual(['store 1={"id":1},2={"id":2}', 'delete 1', 'store 3={"id":3}'])
})
