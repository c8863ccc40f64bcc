import { describe, expect, test, vi } from 'vitest'
import { UpsinkError } from '../../../src/support/errors.ts'
import { change, MemoryTopic } from '../../support/memory-source.ts'
import { copyAsIfKilled, seeded, toArray } from '../../support/scratch.ts'
import { startOn } from '../../support/services.ts'
import { contents, NotingStore, newDir, QUICK_RETRY, Site, SkippingClock, settle, startService } from './harness.ts'

const soon = (check: () => unknown) => vi.waitFor(check, { timeout: 30_000, interval: 5 })
const all = (...sites: Site[]) => Promise.all(sites.map(({ map }) => contents(map)))

async function eventsAt({ map }: Site) {
  const events: string[] = []
  await map.addEntryListener((event: any) => events.push(`${event.type} ${event.key}`))
  return events
}

async function oneWay(reference = {}, settings?: object) {
  const [a, b] = await Site.some(2, settings)
  await Promise.all([a.start({ b }, reference), b.start()])
  return [a, b]
}

describe('one way', () => {
  test('sends writes, removals and a clear, but no eviction', async () => {
    const [a, b] = await oneWay()
    const events = await eventsAt(b)
    await a.map.setAll([
      ['big', 2n ** 70n],
      ['evicted', 1],
      ['removed', 1],
      [{ id: 1 }, 'object'],
    ])
    await settle(a, b)
    await a.map.evict('evicted')
    await a.map.evict('removed')
    await a.map.remove('removed')
    await settle(a, b)
    expect(await b.map.getAll(['big', 'evicted', 'removed', { id: 1 }])).toEqual([
      ['big', 2n ** 70n],
      ['evicted', 1],
      [{ id: 1 }, 'object'],
    ])
    expect(events.slice(0, 1).concat(events.slice(4))).toEqual(['merged big', 'removed removed'])
    await a.map.clear()
    await settle(a, b)
    expect(await contents(b.map)).toEqual({})
  })

  test('applies each batch once although answers are lost, and the target crashes', async () => {
    const [a, b] = await oneWay()
    b.wire.answersToLose = 3
    for (const key of 'abcd') await a.map.set(key, 1).then(() => a.map.delivered())
    expect([b.wire.answersToLose, b.map.status().received]).toEqual([0, { merged: 4, ignored: 0 }])
    b.keepAsIfKilled()
    await b.restart()
    await a.map.set('e', 1)
    await settle(a, b)
    expect([await b.map.size(), b.map.status().received]).toEqual([5, { merged: 1, ignored: 0 }])
  })

  test('fills a target that is new, or has lost its entries, and keeps what that has of its own', async () => {
    const [a, b] = await Site.some(2)
    b.settings = {}
    await Promise.all([a.start(), b.start()])
    await Promise.all([a.map.set('early', 1), b.map.set('own', 1)])
    await a.stop()
    await settle(await a.start({ b }), b)
    expect(await contents(b.map)).toEqual({ early: 1, own: 1 })
    await b.restart()
    await soon(async () => expect(await contents(b.map)).toEqual({ early: 1 }))
    await a.map.set('late', 1)
    await settle(a, b)
    expect(await contents(b.map)).toEqual({ early: 1, late: 1 })
    await b.map.evict('early')
    await a.map.resync('wan.b')
    await settle(a, b)
    expect(await contents(b.map)).toEqual({ early: 1, late: 1 })
  })

  test('goes on after the sender was restored from an older copy, or lost its disk', async () => {
    const [a, b] = await oneWay()
    await a.map.set('k', 1)
    await settle(a, b)
    const copy = newDir()
    copyAsIfKilled(a.dir, copy)
    for (const value of [2, 3, 4]) await a.map.set('k', value).then(() => a.map.delivered())
    for (const dir of [copy, newDir()]) {
      a.dir = dir
      await a.restart()
      await a.map.set('k', dir)
      await settle(a, b)
      expect(await b.map.get('k')).toBe(dir)
    }
  })

  test('keeps what is undelivered over a restart without hot-restart', async () => {
    const [a, b] = await oneWay({}, {})
    b.wire.cut()
    await a.map.set('k', 1)
    await a.restart()
    b.wire.mend()
    await settle(a, b)
    expect(await all(a, b)).toEqual([{}, { k: 1 }])
  })

  test('a resync keeps a waiting write whose entry has been evicted', async () => {
    const [a, b] = await oneWay()
    await a.map.set('k', 1)
    await settle(a, b)
    b.wire.cut()
    await a.map.set('k', 2)
    await a.map.evict('k')
    await a.map.resync('wan.b')
    b.wire.mend()
    await settle(a, b)
    expect(await all(a, b)).toEqual([{}, { k: 2 }])
  })

  test('filters hold events back before they are merged, and a faulty one stops only the target', async () => {
    const filters = [
      ({ type }: any) => type === 'removed',
      { filter: ({ key, value }: any) => (key === 'fault' ? value.no.such : value.isSecret) },
    ]
    const [a, b] = await oneWay({ filters })
    await a.map.pause('wan.b')
    await a.map.setAll([
      ['public', { n: 1 }],
      ['secret', { isSecret: true }],
    ])
    await a.map.remove('public')
    await a.map.resume('wan.b')
    await settle(a, b)
    expect(await contents(b.map)).toEqual({ public: { n: 1 } })
    await a.map.set('fault', {})
    await expect(a.map.delivered()).rejects.toThrow(/a filter failed on the key "fault"/)
    await a.map.set('more', {})
  })

  test('an entry expires at the target when it does at its source', async () => {
    const [a, b] = await Site.some(2)
    const clock = new SkippingClock()
    a.options = b.options = { clock }
    await Promise.all([a.start({ b }), b.start()])
    await a.map.pause('wan.b')
    await a.map.set('k', 1, { ttlMs: 1_000_000 })
    clock.skip(600_000)
    await a.map.resume('wan.b')
    await settle(a, b)
    expect(await b.map.get('k')).toBe(1)
    clock.skip(400_000)
    expect(await b.map.get('k')).toBeUndefined()
  })

  test("respects the target's token, which shows in no error", async () => {
    const [a, b] = await Site.some(2)
    b.token = 'the-right-token-of-site-b'
    a.target = { token: 'a-wrong-token-for-site-b' }
    await Promise.all([a.start({ b }), b.start()])
    await a.map.set('k', 1)
    await soon(() => expect(a.map.status().destinations['wan.b'].lastError?.message).toMatch(/answered 401/))
    expect([JSON.stringify(a.map.status()).includes('-token-'), await b.map.size()]).toEqual([false, 0])
    a.target = {}
    await a.restart()
    await settle(a, b)
    expect(await b.map.get('k')).toBe(1)
  })

  test("what arrives goes to the target's store, and what that rejects is a dead letter at the source", async () => {
    const [a, b] = await Site.some(2, {})
    const store = new NotingStore()
    store.before = (call) => call.includes('bad=') && Promise.reject(new UpsinkError('REJECTED', 'too bad'))
    b.settings = { 'map-store': { 'class-name': store, 'initial-mode': 'EAGER' } }
    a.target = { 'on-error': 'dead-letter' }
    await Promise.all([a.start({ b }, { 'merge-policy': 'PutIfAbsent' }), b.start()])
    store.rows.set('stored', 'own')
    await a.map.setAll([
      ['bad', 1],
      ['good', 1],
      ['stored', 1],
    ])
    await settle(a, b)
    expect(Object.fromEntries(store.rows)).toEqual({ good: 1, stored: 'own' })
    expect(await toArray(a.map.deadLetters())).toMatchObject([
      { destination: 'wan.b', cause: expect.stringMatching(/too bad/) },
    ])
  })

  test.each([
    ['com.hazelcast.map.merge.PassThroughMergePolicy', { older: 'a', newer: 'a', hot: 'a', absent: 'a' }],
    ['com.hazelcast.map.merge.PutIfAbsentMapMergePolicy', { older: 'b', newer: 'b', hot: 'b', absent: 'a' }],
    ['com.hazelcast.map.merge.HigherHitsMapMergePolicy', { older: 'a', newer: 'a', hot: 'b', absent: 'a' }],
    ['com.hazelcast.map.merge.LatestUpdateMapMergePolicy', { older: 'a', newer: 'b', hot: 'a', absent: 'a' }],
  ])('%s', async (policy, expected) => {
    const [a, b] = await Site.some(2, {})
    const clock = new SkippingClock()
    a.options = b.options = { clock }
    b.wire.cut()
    await Promise.all([a.start({ b }, { 'merge-policy': policy }), b.start()])
    await b.map.setAll([
      ['older', 'b'],
      ['hot', 'b'],
    ])
    await b.map.get('hot')
    clock.skip(10)
    await a.map.setAll(Object.keys(expected).map((key) => [key, 'a']))
    clock.skip(10)
    await b.map.set('newer', 'b')
    b.wire.mend()
    await settle(a, b)
    expect(await contents(b.map)).toEqual(expected)
  })
})

describe('republishing', () => {
  test('takes a write round a ring of three once', async () => {
    const [a, b, c] = await Site.some(3)
    await Promise.all([a.start({ b }), b.start({ c }), c.start({ a })])
    const events = await Promise.all([a, b, c].map(eventsAt))
    await a.map.set('k', 1)
    await settle(a, b, c)
    await c.map.remove('k')
    await settle(a, b, c)
    expect(events).toEqual([
      ['added k', 'removed k'],
      ['merged k', 'removed k'],
      ['merged k', 'removed k'],
    ])
  })

  test('can be turned off, also for a fill', async () => {
    const [a, b, c] = await Site.some(3)
    await Promise.all([a.start({ b }), b.start({ c }, { 'republishing-enabled': false }), c.start()])
    await Promise.all([a.map.set('a', 1), b.map.set('b', 1)])
    await settle(a, b, c)
    await b.map.resync('wan.c')
    await settle(a, b, c)
    expect(await all(b, c)).toEqual([{ a: 1, b: 1 }, { b: 1 }])
  })
})

test('a site without hot-restart is not given back a value that it has since replaced', async () => {
  const [a, b] = await Site.some(2, {})
  const store = new NotingStore()
  a.settings = { 'map-store': { 'class-name': store } }
  await Promise.all([a.start({ b }), b.start({ a }, { 'republishing-enabled': false })])
  await b.map.set('k', 'old')
  await settle(a, b)
  b.wire.cut()
  await a.map.set('k', 'new')
  await a.restart()
  await soon(() => expect(a.map.status().received).not.toEqual({ merged: 0, ignored: 0 }))
  b.wire.mend()
  await settle(a, b)
  expect([store.writes, await all(a, b)]).toEqual([
    ['store k="old"', 'store k="new"'],
    [{ k: 'new' }, { k: 'new' }],
  ])
})

describe('removals', () => {
  test('outlast an earlier write that was cut off, at both sites and over a restart', async () => {
    const [a, b] = await Site.some(2)
    const clock = new SkippingClock()
    a.options = b.options = { clock }
    await Promise.all([a.start({ b }), b.start({ a })])
    await a.map.set('k', 1)
    await settle(a, b)
    for (const { wire } of [a, b]) wire.cut()
    await b.map.set('k', 2)
    clock.skip(10)
    await a.map.remove('k')
    await a.restart()
    const events = await eventsAt(a)
    a.wire.mend()
    await b.map.delivered()
    b.wire.mend()
    await settle(a, b)
    expect([await all(a, b), events]).toEqual([[{}, {}], []])
  })

  test('are forgotten after tombstone-ttl', async () => {
    const [a, b] = await Site.some(2, { 'tombstone-ttl': '1h' })
    const clock = new SkippingClock()
    a.options = b.options = { clock }
    await Promise.all([a.start({ b }), b.start()])
    const diskOf = ({ map }: Site) => (map as any).keeper.durability.disk
    const tombstones = async (site: Site) => (await toArray(diskOf(site).tombstones.pages())).flat().length
    const inTouchAtMs = (site: Site) => diskOf(site).state.value.inTouchAtMs
    await a.map.remove('old')
    await settle(a, b)
    clock.skip(50 * 60_000)
    await a.map.remove('young')
    await settle(a, b)
    for (const left of [1, 0]) {
      clock.skip(left ? 11 * 60_000 : 3_600_000)
      await soon(() => expect([a, b].map((site) => clock.nowMs() - inTouchAtMs(site) < 600_000)).toEqual([true, true]))
      clock.skip(15 * 60_000)
      await soon(async () => expect([await tombstones(a), await tombstones(b)]).toEqual([left, left]))
    }
  })

  test('are remembered for as long as a site is away, however long that is', async () => {
    const [a, b] = await Site.some(2, { 'hot-restart': { enabled: true }, 'tombstone-ttl': '1h' })
    const clock = new SkippingClock()
    a.options = b.options = { clock }
    await Promise.all([a.start({ b }), b.start({ a })])
    a.wire.cut()
    await b.map.set('k', 'old')
    await b.stop()
    clock.skip(10)
    await a.map.remove('k')
    for (let day = 0; day < 3; day++) {
      clock.skip(86_400_000)
      await a.restart()
    }
    const events = await eventsAt(a)
    b.wire.cut()
    a.wire.mend()
    await (await b.start()).map.delivered()
    b.wire.mend()
    await settle(a, b)
    expect([await all(a, b), events]).toEqual([[{}, {}], []])
  })

  /** Has a site remove a key, and then forget that. */
  async function removeForGood(site: Site, clock: SkippingClock, ...others: Site[]) {
    clock.skip(60_000)
    await site.map.remove('k')
    await settle(site, ...others)
    const { state } = (site.map as any).keeper.durability.disk
    clock.skip(3_600_000)
    await soon(() => expect(state.value.inTouchAtMs).toBeDefined())
    clock.skip(3_600_000)
    await soon(() => expect(state.value.oldestTombstoneMs).toBeUndefined())
  }

  async function hourlySites() {
    const [a, b] = await Site.some(2, { 'hot-restart': { enabled: true }, 'tombstone-ttl': '1h' })
    const clock = new SkippingClock()
    a.options = b.options = { clock }
    await Promise.all([a.start({ b }), b.start()])
    await a.map.set('k', 'first')
    await settle(a, b)
    return { a, b, clock }
  }

  test('once forgotten, are not undone by the older write of a site that only sends', async () => {
    const { a, b, clock } = await hourlySites()
    await a.map.pause('wan.b')
    await a.map.set('k', 'old')
    await removeForGood(b, clock)
    await a.map.resume('wan.b')
    await expect(a.map.delivered()).rejects.toThrow(/"k" was written before.*accept-old-copies/)
    expect(await contents(b.map)).toEqual({})
    await fetch(`${b.service.url}/maps/m/accept-old-copies`, { method: 'POST' })
    await a.map.resume('wan.b')
    await settle(a, b)
    expect(await contents(b.map)).toEqual({ k: 'old' })
  })

  test('once forgotten, keep a target that is restored from before them from passing for current', async () => {
    const { a, b, clock } = await hourlySites()
    const copy = newDir()
    copyAsIfKilled(b.dir, copy)
    await removeForGood(a, clock, b)
    b.dir = copy
    await b.restart()
    await soon(() => expect(a.map.status().destinations['wan.b'].lastError?.message).toMatch(/lacks removals/))
    b.dir = newDir()
    await b.restart()
    await a.map.set('new', 1)
    await a.map.resume('wan.b')
    await settle(a, b)
    expect(await contents(b.map)).toEqual({ new: 1 })
  })

  test('once forgotten, do not keep out the old entries of a new site, or those that a restart has lost', async () => {
    const { a, b, clock } = await hourlySites()
    const [c] = await Site.some(1)
    await (await c.start()).map.set('of c', 1)
    await a.map.set('of a', 1)
    await removeForGood(b, clock, a)
    await c.stop()
    await settle(await c.start({ b }), b)
    expect(await contents(b.map)).toEqual({ 'of a': 1, 'of c': 1 })
    b.settings = {}
    await b.restart()
    await soon(async () => expect(await contents(b.map)).toMatchObject({ 'of a': 1, 'of c': 1 }))
  })

  test("reach the listeners of an entry that only the target's store has", async () => {
    const [a, b] = await Site.some(2, {})
    b.settings = { 'map-store': { 'class-name': new NotingStore({ k: 1 }), 'initial-mode': 'EAGER' } }
    await Promise.all([a.start({ b }), b.start()])
    await b.map.evict('k')
    const events = await eventsAt(b)
    await a.map.remove('k')
    await settle(a, b)
    expect([await b.map.get('k'), events]).toEqual([undefined, ['removed k']])
  })
})

test.each([
  [1, 'ring', 'LatestUpdate'],
  [2, 'mesh', 'PassThrough'],
  [3, 'ring', 'PassThrough'],
])(
  'three sites converge through outages, restarts and crashes: seed %i, a %s under %s',
  async (seed, network, policy) => {
    const random = seeded(seed)
    const sites = await Site.some(3)
    for (const [index, site] of sites.entries()) {
      const [next, last] = [sites[(index + 1) % 3], sites[(index + 2) % 3]]
      site.target = { window: { count: 3 } }
      await site.start(network === 'ring' ? { next } : { next, last }, { 'merge-policy': policy })
    }
    // Each of these keys has one writer, so its end is known.
    const owned: Record<string, number> = {}
    for (let step = 0; step < 250; step++) {
      const index = random(3)
      const site = sites[index]
      const key = random(2) ? `shared ${random(6)}` : `of ${index} ${random(4)}`
      const choice = random(60)
      if (choice < 36) await site.map.set(key, step)
      else if (choice < 50) await site.map.remove(key)
      else if (choice < 53) site.wire.cut()
      else if (choice < 57) site.wire.mend()
      else if (choice < 58) site.wire.answersToLose++
      else {
        if (random(2)) site.keepAsIfKilled()
        await site.restart()
      }
      if (key.startsWith('of') && choice < 36) owned[key] = step
      else if (key.startsWith('of') && choice < 50) delete owned[key]
    }
    for (const { wire } of sites) wire.mend()
    await settle(...sites)
    const [first, ...others] = await all(...sites)
    expect(others).toEqual([first, first])
    expect(Object.fromEntries(Object.entries(first).filter(([key]) => key.startsWith('of')))).toEqual(owned)
  },
)

describe("a sink's map", () => {
  const configFor = ({ wire }: Site, reference = {}, sink = {}) => ({
    'wan-replication': { dr: { url: wire.url, retry: QUICK_RETRY } },
    sinks: { orders: { ...sink, map: { 'wan-replication-ref': { dr: { map: 'm', ...reference } } } } },
  })

  test('is replicated, verified, and brought level by a rebuild that spares the entries of others', async () => {
    const [target] = await Site.some(1)
    await target.start()
    await target.map.set('own', 1)
    const [dir, orders] = [newDir(), new MemoryTopic()]
    orders.send(...[1, 2, 3, 4].map((id) => change('+I', { id })))
    const config = configFor(target, { filters: [({ key }: any) => key === 4] })
    const service = await startOn(dir, { orders }, config)
    await service.caughtUp()
    await service.sink('orders').delivered()
    orders.send(change('-D', { id: 1 }))
    await service.caughtUp()
    await service.sink('orders').delivered()
    expect(await contents(target.map)).toEqual({ own: 1, 2: { id: 2 }, 3: { id: 3 } })
    expect(await toArray(service.sink('orders').verify('wan.dr'))).toEqual([])
    await target.map.evict(3)
    expect(await toArray(service.sink('orders').verify('wan.dr'))).toMatchObject([
      { kind: 'missing', key: '{"id":3}', expected: '{"id":3}' },
    ])
    await service.close()

    const others = new MemoryTopic().send(change('+I', { id: 3, isNew: true }))
    const rebuilt = await startOn(dir, { orders: others }, config, { rebuild: ['orders'] })
    await rebuilt.caughtUp()
    await rebuilt.sink('orders').delivered()
    expect(await contents(target.map)).toEqual({ own: 1, 3: { id: 3, isNew: true } })
  })

  test('is put right by each resync, whatever the target has done to its rows, and then followed again', async () => {
    const [target] = await Site.some(1)
    await target.start()
    const orders = new MemoryTopic().send(change('+I', { id: 1 }), change('+I', { id: 2 }))
    const sink = (await startOn(newDir(), { orders }, configFor(target))).sink('orders')
    await sink.caughtUp()
    await sink.delivered()
    for (const _ of [1, 2]) {
      await Promise.all([target.map.remove(1), target.map.set(2, { id: 2, isEdited: true })])
      await sink.resync('wan.dr')
      await sink.delivered()
      expect(await contents(target.map)).toEqual({ 1: { id: 1 }, 2: { id: 2 } })
    }
    orders.send(change('-D', { id: 1 }), change('+U', { id: 2, isNew: true }))
    await sink.caughtUp()
    await sink.delivered()
    expect(await contents(target.map)).toEqual({ 2: { id: 2, isNew: true } })
  })

  test('gives each change the time of its own commit, and a composite key as an object', async () => {
    const [target] = await Site.some(1)
    const clock = new SkippingClock()
    target.options = { clock }
    target.wire.cut()
    await target.start()
    const orders = new MemoryTopic()
    const service = await startOn(
      newDir(),
      { orders },
      configFor(target, { 'merge-policy': 'LatestUpdate' }, { key: ['id', 'line'] }),
      { clock },
    )
    const keys = [1, 2].map((id) => ({ id, line: 'x' }))
    orders.send(change('+I', keys[0]))
    await service.caughtUp()
    clock.skip(10)
    await target.map.setAll(keys.map((key) => [key, 'own']))
    clock.skip(10)
    orders.send(change('+I', keys[1]))
    await service.caughtUp()
    target.wire.mend()
    await service.sink('orders').delivered()
    expect(await target.map.getAll(keys)).toEqual([
      [keys[0], 'own'],
      [keys[1], keys[1]],
    ])
  })
})

test.each([
  [
    { 'wan-replication': { dr: { url: 'https://user:secret@dr.example' } }, maps: { m: {} } },
    /wan-replication.dr.url: expected a URL/,
  ],
  [{ maps: { m: { 'map-store': { 'class-name': 'postgres' } } } }, /maps.m.map-store.properties.url/],
])('a wrong config is refused: %j', async (config, message) => {
  await expect(startService(newDir(), config)).rejects.toThrow(message)
})
