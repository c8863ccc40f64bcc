import { randomUUID } from 'node:crypto'
import { writeFileSync } from 'node:fs'
import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import fc from 'fast-check'
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest'
import { parse, stringify } from 'yaml'
import { parseValue, stringifyValue, type Value } from '../../../src/changelog/values.ts'
import { connect } from '../../../src/client/index.ts'
import { ANY_KEY, encodeAnyKey } from '../../../src/map/keys.ts'
import { rowFilter } from '../../../src/map/query/filter.ts'
import { Predicates } from '../../../src/map/query/predicate.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import { contentsOf, openLink, settingsOf, startSlowPath } from '../../connectors/hazelcast/harness.ts'
import { startRelay } from '../../coordination/relay.ts'
import { eventually } from '../../coordination/suite.ts'
import { startEtcd } from '../../services/etcd.ts'
import { type Hazelcast, startHazelcast } from '../../services/hazelcast.ts'
import { startPostgres } from '../../services/postgres.ts'
import { freePort } from '../../services/process.ts'
import { cli } from '../../support/cli.ts'
import { change, MemoryTopic } from '../../support/memory-source.ts'
import { scratchDir, toArray } from '../../support/scratch.ts'
import { ORDERS, startOn } from '../../support/services.ts'
import { logInto } from '../../support/tables.ts'
import { describeWritableMap } from '../conformance.ts'
import { Database, type Opening, openShared } from './harness.ts'

const engine = 'hazelcast'
const indexesOf = (names: string[], ordered: boolean) => Object.fromEntries(names.map((name) => [name, { ordered }]))
const PEOPLE_INDEXES = ['name', 'age', 'active', 'address.city', 'tags[any]']
const SMALL = { engine, 'eviction-policy': 'LRU', 'max-size': { policy: 'PER_PARTITION', 'max-size': 1 } } as const
const MAPS = {
  // Members take this one for every map that they have no settings of.
  default: { engine },
  hash: { engine, indexes: indexesOf(PEOPLE_INDEXES, false) },
  ordered: { engine, indexes: indexesOf(PEOPLE_INDEXES, true) },
  numbers: { engine, indexes: { n: { ordered: true }, mixed: {} } },
  brief: { engine, 'time-to-live-seconds': 1 },
  guarded: { engine, 'quorum-ref': 'pair' },
  tuned: {
    engine,
    'in-memory-format': 'OBJECT',
    'statistics-enabled': false,
    'optimize-queries': true,
    'metadata-policy': 'OFF',
    'backup-count': 2,
    'async-backup-count': 1,
    'read-backup-data': true,
    'max-idle-seconds': 600,
    'eviction-policy': 'LFU',
    'max-size': { policy: 'FREE_HEAP_PERCENTAGE', 'max-size': 1 },
    'merge-policy': { 'class-name': 'com.hazelcast.map.merge.LatestUpdateMapMergePolicy', 'batch-size': 10 },
  },
} as const

let hazelcast: Hazelcast
const members = () => hazelcast.members
const open = (options = {}, opening: Opening = {}) => openShared(members(), options, opening)

// The members run on what the command prints.
beforeAll(async () => {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-config-'))
  const config = {
    kafka: { brokers: ['127.0.0.1:1'] },
    hazelcast: { members: ['127.0.0.1:1'] },
    quorum: { pair: { 'quorum-size': 2, 'quorum-type': 'WRITE' } },
    sinks: { orders: { ...ORDERS, map: SMALL } },
    maps: MAPS,
  }
  writeFileSync(join(dir, 'upsink.yaml'), stringify(config))
  const { stdout, stderr } = await cli(['hazelcast-config'], { cwd: dir })
  await rm(dir, { recursive: true })
  expect([stderr, parse(stdout).hazelcast['cluster-name']]).toEqual(['', 'dev'])
  hazelcast = await startHazelcast({ yaml: stdout })
})
afterAll(() => hazelcast.close())

describeWritableMap(engine, (options) => {
  const age = options.indexes?.age
  return open(options, age && { name: age.ordered ? 'ordered' : 'hash' })
})

describe("the members' config", () => {
  test('gives a map its expiry, its format and its quorum', async () => {
    const [brief, tuned, guarded] = await Promise.all(
      (['brief', 'tuned', 'guarded'] as const).map((name) => open(MAPS[name], { name })),
    )
    await Promise.all([brief.set('a', 1), tuned.set('a', { n: 1 })])
    expect(await tuned.replaceIfSame('a', { n: 1 }, { n: 2 })).toBe(true)
    expect(await tuned.getEntryView('a')).toMatchObject({ value: { n: 2 }, maxIdleMs: 600_000, hits: undefined })
    await expect(guarded.set('a', 1)).rejects.toMatchObject({
      code: 'UNAVAILABLE',
      message: expect.stringMatching(/Split brain/),
    })
    expect(await guarded.get('a')).toBeUndefined()
    await eventually(async () => expect(await brief.get('a')).toBeUndefined())
  })

  test('its indexes give what a scan gives, also where types are mixed', async () => {
    const map = await open(MAPS.numbers, { name: 'numbers' })
    const number = fc.oneof(
      fc.integer({ min: -5, max: 5 }),
      fc.integer({ min: -20, max: 20 }).map((n) => n / 4),
    )
    const mixed = fc.constantFrom<Value>('7', 7, 'true', true, 'text', 2n ** 64n)
    const rows = fc.sample(fc.record({ n: fc.option(number), mixed }), { seed: 1, numRuns: 100 })
    await map.set(-1, { n: 1, mixed: 1 })
    await map.setAll(rows.entries())
    const { equal, lessThan, greaterThan, between, or, and } = Predicates
    const ofNumber = fc.oneof(
      ...[equal, lessThan, greaterThan].map((test) => number.map((n) => test('n', n))),
      fc.tuple(number, number).map(([from, to]) => between('n', from, to)),
      fc.array(number, { maxLength: 3 }).map((list) => Predicates.in('n', list)),
    )
    const condition = fc.oneof(
      ofNumber,
      mixed.map((value) => equal('mixed', value as any)),
    )
    const filter = fc.oneof(
      condition,
      ...[and, or].map((join) => fc.tuple(condition, condition).map((two) => join(...two))),
    )
    await map.remove(-1)
    await fc.assert(
      fc.asyncProperty(filter, async (where) => {
        const passes = rowFilter(where, { shape: ANY_KEY })
        const expected = [...rows.keys()].filter((key) =>
          passes(encodeAnyKey(key), Buffer.from(stringifyValue(rows[key]))),
        )
        expect((await toArray(map.keys(where))).sort((a, b) => a - b)).toEqual(expected)
      }),
      { seed: 1, numRuns: 60 },
    )
    expect(map.stats().indexedQueries).toBeGreaterThan(10)
    await expect(map.set('bad', { n: 'text' })).rejects.toMatchObject({ code: 'REJECTED' })
    await expect(map.putIfAbsent('bad', { n: 'text' })).rejects.toThrow('both strings and numbers')
    expect(await map.get('bad')).toBeUndefined()
  })
})

describe('in a service', () => {
  test('a fed map answers from the table, whatever the members evict or lose', async () => {
    const lost: unknown[] = []
    const map = { ...SMALL, 'partition-lost-listeners': [(event: unknown) => lost.push(event)] }
    const topic = new MemoryTopic().send(
      ...Array.from({ length: 1000 }, (_, id) => change('+I', { id, even: id % 2 === 0 })),
    )
    const sinks = { orders: { map, destinations: { copy: { type: 'hazelcast', map: 'copy' } } } }
    const service = await startOn(
      scratchDir(),
      { orders: topic },
      { hazelcast: { members: members() }, sinks, maps: { notes: { engine } } },
    )
    const orders = service.sink('orders')
    await orders.caughtUp()
    await orders.delivered()
    const link = await openLink(settingsOf(members()))
    expect((await contentsOf(link, 'copy')).map((row) => parseValue(Buffer.from(row)))).toHaveLength(1000)
    expect((await contentsOf(link, 'orders')).length).toBeLessThanOrEqual(271)
    await (await link.map('orders')).clear()
    expect([await orders.map.size(), await orders.map.get(7)]).toEqual([1000, { id: 7, even: false }])
    expect(await toArray(orders.map.keys('even = true'))).toHaveLength(500)
    await eventually(() => expect(lost).toEqual([{ map: 'orders', partition: undefined }]))
    await orders.delivered()
    expect((await contentsOf(link, 'orders')).length).toBeGreaterThan(200)
    await service.map('notes').set('a', 1)
    expect(await contentsOf(link, 'notes')).toEqual(['1'])
  })

  test('sinks run while the cluster is out of reach, and a map starts when it is back', async () => {
    const [port, database, heard] = [await freePort(), new Database(), [] as unknown[]]
    database.rows.set('stored', 0)
    const late = {
      engine,
      'near-cache': {},
      'entry-listeners': [{ 'class-name': ({ key }: any) => heard.push(key) }],
      'map-store': { 'class-name': database.store(), 'initial-mode': 'EAGER' },
    }
    const service = await startOn(
      scratchDir(),
      { orders: new MemoryTopic().send(change('+I', { id: 1 })) },
      { hazelcast: { members: [`127.0.0.1:${port}`], timeout: '10m' }, maps: { late } },
    )
    await service.caughtUp()
    const map = service.map('late')
    expect(map.status().error).toEqual({ code: 'UNAVAILABLE', message: expect.stringContaining('ECONNREFUSED') })
    const writes = [1, 2].map((value) => map.set('a', value))
    await startSlowPath(members()[0], port)
    await Promise.all(writes)
    await eventually(() => expect(new Set(heard)).toEqual(new Set(['stored', 'a'])))
    await eventually(() =>
      expect(map.status()).toMatchObject({ status: 'running', stats: { nearCache: { isInUse: true } } }),
    )
    expect([database.rows.get('a'), map.status().error]).toEqual([2, undefined])
  })

  test("a remote client hears of another process's writes, and is told where it may have missed some", async () => {
    const [port, path, writer] = [await freePort(), await startSlowPath(members()[0]), await open({}, { name: 'told' })]
    const maps = { told: { engine, 'near-cache': {} } }
    await startOn(scratchDir(), {}, { hazelcast: { members: [path.address] }, server: { port }, maps })
    const client = await connect(`http://127.0.0.1:${port}`, { logger: logInto() })
    onTestFinished(() => client.close())
    const remote = await client.map('told')
    const heard: unknown[] = []
    const listening = remote
      .events()
      .subscribe({ next: (event) => heard.push(event), error: ({ code }) => heard.push(code) })
    const isCached = async (value: unknown) => {
      const { hits } = remote.stats()
      expect([await remote.get('a'), remote.stats().hits]).toEqual([value, hits + 1])
    }
    await eventually(async () => expect([await writer.set('a', 1), heard.length > 0][1]).toBe(true))
    await eventually(() => isCached(1))
    await writer.set('a', 2)
    await eventually(() => expect(heard.at(-1)).toMatchObject({ type: 'updated', key: 'a', value: 2, oldValue: 1 }))
    await eventually(() => isCached(2))
    path.cut()
    await writer.set('a', 3)
    await eventually(() => isCached(3))
    await eventually(() => expect([listening.closed, heard.at(-1)]).toEqual([true, 'EXPIRED']))
    await writer.clear()
    await eventually(async () => expect(await remote.get('a')).toBeUndefined())
  })
})

describe('between processes', () => {
  test('no change by a processor is lost, with an expiry or without', async () => {
    const name = randomUUID()
    const maps = await Promise.all([1, 2, 3].map(() => open({}, { name })))
    const add = (map: (typeof maps)[0], i: number) =>
      map.executeOnKey('n', (entry) => entry.setValue((entry.value ?? 0) + 1, i % 2 ? { ttlMs: 600_000 } : undefined))
    await Promise.all(maps.flatMap((map) => Array.from({ length: 30 }, (_, i) => add(map, i))))
    expect(await maps[0].get('n')).toBe(90)
  })

  test("a near cache hears of another's writes, and never hides its own", async () => {
    const writer = await open()
    const reader = await open({ 'near-cache': {} }, { name: writer.name })
    await writer.set('a', 1)
    await eventually(async () => expect([await reader.get('a'), reader.stats().nearCache!.hits > 0]).toEqual([1, true]))
    await writer.set('a', 2)
    await eventually(async () => expect(await reader.get('a')).toBe(2))
    await reader.set('a', 3)
    expect(await reader.get('a')).toBe(3)
    await writer.clear()
    await eventually(async () => expect(await reader.get('a')).toBeUndefined())
  })

  test('writes that were not waited for are made in order, before the map closes', async () => {
    const map = await open()
    const writes = [1, 2, 3].map((value) => map.set('a', value))
    await Promise.all([map.close(), ...writes])
    await expect(map.get('a')).rejects.toMatchObject({ code: 'STOPPED' })
    expect(await (await open({}, { name: map.name })).get('a')).toBe(3)
  })

  test('extractors run here', async () => {
    const map = await open({ attributes: { double: { extractor: (value: any) => 2 * value.n } } })
    await map.setAll([1, 2].map((n) => [n, { n }] as const))
    expect(await toArray(map.keys('double = 4'))).toEqual([2])
  })
})

describe('a store', () => {
  async function twoOn(database: Database, store = {}) {
    const name = randomUUID()
    const first = await open({ 'map-store': { 'class-name': database.store('first'), ...store } }, { name })
    await eventually(() => expect(first.isElected()).toBe(true))
    return [first, await open({ 'map-store': { 'class-name': database.store('second'), ...store } }, { name })]
  }

  test('is loaded at the start, and read through', async () => {
    const database = new Database()
    for (let key = 0; key < 600; key++) database.rows.set(key, { key })
    const [first, second] = await twoOn(database, { 'initial-mode': 'EAGER' })
    expect([first.status().status, await second.size()]).toEqual(['running', 600])
    database.rows.set('late', 1).set(0, 'changed')
    expect([await second.get('late'), await first.putIfAbsent('late', 2), await second.get('none')]).toEqual([
      1,
      1,
      undefined,
    ])
    await second.loadAll({ keys: [0] })
    expect(await first.get(0)).toEqual({ key: 0 })
    await second.loadAll({ keys: [0], replace: true })
    expect([await first.get(0), database.writes]).toEqual(['changed', []])
  })

  test("is written through by the elected process alone, and its failure is the writer's", async () => {
    const database = new Database()
    const [first, second] = await twoOn(database)
    const add = (entry: any) => entry.setValue((entry.value ?? 0) + 1)
    await Promise.all([first, second].flatMap((map) => Array.from({ length: 10 }, () => map.executeOnKey('n', add))))
    await second.setAll([
      ['a', 1],
      ['b', 2],
    ])
    expect(await second.remove('a')).toBe(1)
    expect(Object.fromEntries(database.rows)).toEqual({ n: 20, b: 2 })
    expect(new Set(database.writes.map(({ by }) => by))).toEqual(new Set(['first']))
    database.failure = (key) => (key === 'b' ? new Error('the disk is full') : undefined)
    const [refused] = await Promise.all([second.set('b', 3).catch((error) => error), second.set('c', 4)])
    expect([refused.message, await second.get('b')]).toEqual([expect.stringContaining('the disk is full'), 2])
    database.failure = () => undefined
    await first.close()
    await second.evict('c')
    await second.clear()
    expect([database.rows.size, await second.size(), database.writes.at(-1)!.by]).toEqual([0, 0, 'second'])
  })

  test('is written behind, coalesced and in batches, and is never read for a write that waits', async () => {
    const database = new Database()
    database.rows.set('gone', 0)
    const [, second] = await twoOn(database, { 'write-delay-seconds': 3600, 'write-batch-size': 2 })
    await second.size()
    for (const value of [1, 2, 3]) await second.setAll(['a', 'b', 'c'].map((key) => [key, value] as const))
    await second.remove('gone')
    await second.evictAll()
    expect([await second.get('a'), await second.get('gone'), database.writes]).toEqual([3, undefined, []])
    await second.flush()
    expect(Object.fromEntries(database.rows)).toEqual({ a: 3, b: 3, c: 3 })
    expect(database.writes.flatMap(({ entries }) => entries)).toHaveLength(4)
    expect(Math.max(...database.writes.map(({ entries }) => entries.length))).toBe(2)
  })

  test('is counted and queried with the map, whatever another process has evicted or let expire', async () => {
    const database = new Database()
    database.rows.set('stored', { n: 1 }).set('gone', { n: 1 })
    const [first, second] = await twoOn(database, { 'write-delay-seconds': 3600, 'initial-mode': 'EAGER' })
    const seen = async () => [await first.size(), (await toArray(first.keys('n = 1'))).sort()]
    await second.set('behind', { n: 1 })
    await second.remove('gone')
    await second.evictAll()
    expect([await seen(), await first.getEntryView('stored')]).toEqual([[2, ['behind', 'stored']], undefined])
    await second.loadAll()
    database.rows.set('unlisted', { n: 2 })
    expect(await seen()).toEqual([2, ['behind', 'stored']])
    await second.set('brief', { n: 1 }, { ttlMs: 1000 })
    await eventually(async () => expect(await first.getEntryView('brief')).toBeUndefined())
    expect(await seen()).toEqual([4, ['behind', 'brief', 'stored']])
    await first.clear()
    await first.flush()
    expect([await second.isEmpty(), database.rows.size]).toEqual([true, 0])
  })

  test('without coalescing gets every write in order, after an outage too, and a rejected one blocks no other', async () => {
    const database = new Database()
    const [, second] = await twoOn(database, { 'write-delay-seconds': 1, 'write-coalescing': false })
    database.failure = () => new Error('down')
    for (const value of [1, 2, 3]) await second.set('a', value)
    await second.set('bad', 0)
    await expect(second.flush()).rejects.toThrow('down')
    database.failure = (key) => (key === 'bad' ? new UpsinkError('REJECTED', 'never') : undefined)
    await eventually(() =>
      expect(database.writes.flatMap(({ entries }) => entries)).toEqual([1, 2, 3].map((value) => ['a', value])),
    )
    await expect(second.flush()).rejects.toMatchObject({ code: 'REJECTED' })
    database.failure = (_, value) => (value === 0 ? new UpsinkError('REJECTED', 'never') : undefined)
    await second.set('bad', 'mended')
    await second.flush()
    expect(database.rows.get('bad')).toBe('mended')
  })

  test('with etcd goes to the next holder of the lock, whose fence Postgres notes', async () => {
    const [etcd, postgres] = await Promise.all([startEtcd(), startPostgres()])
    onTestFinished(async () => void (await Promise.all([etcd.close(), postgres.close()])))
    const relay = await startRelay(etcd.endpoints[0])
    const store = {
      'class-name': 'postgres',
      'write-delay-seconds': 3600,
      properties: { url: postgres.url, table: 'shared' },
    }
    const through = (url: string) =>
      open(
        { 'map-store': store },
        { name: 'shared', coordination: { etcd: { endpoints: [url] }, 'session-ttl': '3s' } },
      )
    const fence = async () => BigInt((await postgres.query('SELECT fence FROM upsink_fences'))[0].fence)
    const first = await through(relay.url)
    await eventually(() => expect(first.isElected()).toBe(true))
    const [second, firstFence] = [await through(etcd.endpoints[0]), await fence()]
    await first.set('a', { n: 1 })
    relay.fate = () => 'swallow'
    await first.flush()
    await eventually(() => expect(second.isElected()).toBe(true))
    await first.set('b', { n: 2 })
    await first.flush()
    expect([(await postgres.query('SELECT * FROM shared')).length, (await fence()) > firstFence]).toEqual([2, true])

    await postgres.query('UPDATE upsink_fences SET fence = fence + 1000000')
    await second.set('c', { n: 3 })
    second.flush().catch(String)
    await eventually(() => expect(JSON.stringify(second.logs)).toContain('later holder'))
    expect(await postgres.query('SELECT * FROM shared')).toHaveLength(2)
  })
})
