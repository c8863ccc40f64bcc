import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { ExactNumber } from '../../../src/changelog/values.ts'
import { mapStoreSchema } from '../../../src/map/config/map-store.ts'
import { encodeAnyKey } from '../../../src/map/keys.ts'
import { openMapStore } from '../../../src/map/standalone/store/open.ts'
import { contents, newDir, openMap } from '../../map/standalone/harness.ts'
import { type Postgres, startPostgres } from '../../services/postgres.ts'
import { change, MemoryTopic } from '../../support/memory-source.ts'
import { copyAsIfKilled, toArray } from '../../support/scratch.ts'
import { startOn } from '../../support/services.ts'

let postgres: Postgres
beforeAll(async () => {
  postgres = await startPostgres()
})
afterAll(() => postgres.close())

const storeIn = (properties: object, more = {}) => ({
  'map-store': {
    'class-name': 'postgres',
    'initial-mode': 'EAGER',
    properties: { url: postgres.url, ...properties },
    ...more,
  },
})

test('by default, makes a table that takes any key and any value, and gives them back', async () => {
  const settings = storeIn({ table: 'odd "name' })
  const map = await openMap(settings)
  expect(await map.get('nothing yet')).toBeUndefined()
  await map.set(1, 'number')
  expect(await map.getAll(['1', 'text', true, { a: 1 }])).toEqual([])
  const entries: [any, any][] = [
    [1, 'number'],
    ['1', { amount: new ExactNumber('0.12345678901234567890123'), list: [2n ** 70n, null] }],
    ["'; DROP TABLE x; --", false],
    [{ a: 1 }, [0]],
  ]
  await map.setAll([...entries, ['gone', 1]])
  await map.remove('gone')
  await map.evictAll()
  expect(await map.getAll([...entries.map(([key]) => key), 'gone', 'nul\0'])).toEqual(entries)
  expect(new Map(await toArray(await openMap(settings)))).toEqual(new Map(entries))
  await expect(map.set('nul\0', 1)).rejects.toMatchObject({ code: 'REJECTED' })
})

test('with key columns, its values are the rows of a table that exists', async () => {
  await postgres.query(`CREATE TABLE lines (id bigint, day date, n int CHECK (n > 0), PRIMARY KEY (id, day));
    INSERT INTO lines VALUES (9007199254740993, '2024-01-02', 1)`)
  const map = await openMap(storeIn({ table: 'lines', key: ['id', 'day'] }))
  const [old, key] = [
    { id: 9007199254740993n, day: '2024-01-02' },
    { day: '2024-03-04', id: 2 },
  ]
  expect(await toArray(map)).toEqual([[old, { ...old, n: 1 }]])
  await map.set(key, { n: 2, note: 'new column' })
  for (const [badKey, value] of [
    [key, { n: 0 }],
    [key, { id: 3 }],
    [key, 5],
    [{ id: 2 }, {}],
  ]) {
    await expect(map.set(badKey, value)).rejects.toMatchObject({ code: 'REJECTED' })
  }
  await map.remove(old)
  await map.evictAll()
  expect(await map.getAll([{ id: 'x', day: 'y' }, key, 7, old])).toEqual([[key, { ...key, n: 2, note: 'new column' }]])
})

test('a table that is larger than memory is queried by many at once, gains a column meanwhile, and is cleared', async () => {
  await postgres.query(`CREATE TABLE wide (k text, key int, n int, UNIQUE (key, k));
    INSERT INTO wide SELECT 'a,"' || n, n % 7, n FROM generate_series(1, 1100) n UNION ALL SELECT NULL, 1, 0`)
  const map = await openMap({
    ...storeIn({ table: 'wide', key: ['k', 'key'] }),
    'eviction-policy': 'LRU',
    'max-size': 10,
  })
  const counts = await Promise.all(Array.from({ length: 22 }, async () => (await toArray(map.keys('n > 1090'))).length))
  expect([await map.size(), new Set(counts)]).toEqual([1100, new Set([10])])
  await map.evictAll()
  await map.executeOnEntries((entry) => entry.setValue({ ...entry.value, isSeen: true }), 'n < 100')
  expect(await toArray(map.keys('isSeen = true'))).toHaveLength(99)
  await map.clear()
  expect(await postgres.query('SELECT n FROM wide')).toEqual([{ n: 0 }])
})

test('a burst of calls shares transactions, and a row that is rejected fails only its own call', async () => {
  await postgres.query('CREATE TABLE burst (id int PRIMARY KEY, n int CHECK (n <> 700))')
  const map = await openMap(storeIn({ table: 'burst', key: ['id'] }))
  const ids = Array.from({ length: 3000 }, (_, id) => id)
  const outcomes = await Promise.allSettled(ids.map((id) => map.set(id, { n: id })))
  expect(ids.filter((id) => outcomes[id].status === 'rejected')).toEqual([700])
  const [{ transactions }] = await postgres.query('SELECT count(DISTINCT xmin::text)::int AS transactions FROM burst')
  expect(transactions).toBeLessThan(50)
  await map.evictAll()
  expect(await Promise.all(ids.map((id) => map.get(id)))).toEqual(
    ids.map((id) => (id === 700 ? undefined : { id, n: id })),
  )
})

test('behind the map it loses nothing to an outage and a crash, and without coalescing has every write in order', async () => {
  await postgres.query(`CREATE TABLE counts (id int PRIMARY KEY, n int); CREATE TABLE history (place serial, what text);
    CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN INSERT INTO history (what) VALUES (coalesce(NEW.n::text, ''delete'')); RETURN NULL; END';
    CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON counts FOR EACH ROW EXECUTE FUNCTION note()`)
  const settings = storeIn({ table: 'counts', key: ['id'] }, { 'write-delay-seconds': 1, 'write-coalescing': false })
  const map = await openMap(settings)
  await postgres.stop()
  for (const n of [1, 2]) await map.set(1, { n })
  await map.remove(1)
  await map.set(1, { n: 3 })
  await expect(map.set(2, 'no row')).rejects.toMatchObject({ code: 'REJECTED' })
  await vi.waitFor(() => expect(map.status().destinations['map-store'].state).toBe('retrying'), 60_000)
  const copy = newDir()
  copyAsIfKilled(map.dir, copy)
  await map.stop()
  await postgres.start()
  const again = await openMap(settings, copy)
  await again.flush()
  expect((await postgres.query('SELECT what FROM history ORDER BY place')).map(({ what }) => what)).toEqual([
    '1',
    '2',
    'delete',
    '3',
  ])
  expect((await contents(again))[1]).toMatchObject({ n: 3 })
})

test('refuses the holder of an earlier fence, from the moment that a later one has opened it', async () => {
  const config = mapStoreSchema.parse(storeIn({})['map-store'])
  const open = async (fence: bigint) => {
    const store = await openMapStore(config, { map: 'fenced', baseDir: '.', fence })
    onTestFinished(() => store.close())
    return (value: number) => store.write([{ key: encodeAnyKey('k'), row: Buffer.from(String(value)) }])
  }
  const writeEarlier = await open(9n)
  await writeEarlier(1)
  const writeLater = await open(2n ** 60n)
  await expect(writeEarlier(2)).rejects.toMatchObject({ code: 'CONFLICT' })
  await expect(open(10n)).rejects.toMatchObject({ code: 'CONFLICT' })
  expect(await postgres.query('SELECT * FROM fenced')).toEqual([{ key: 'k', value: 1 }])
  await writeLater(3)
  expect(await postgres.query('SELECT value FROM fenced')).toEqual([{ value: 3 }])
})

test("as a sink's store it is the Postgres destination", async () => {
  const orders = new MemoryTopic().send(change('+I', { id: 1 }), change('+I', { id: 2 }), change('-D', { id: 1 }))
  const map = storeIn({}, { 'initial-mode': undefined })
  const sink = (await startOn(newDir(), { orders }, { sinks: { orders: { map } } })).sink('orders')
  await sink.caughtUp()
  await sink.delivered()
  expect([await postgres.query('SELECT id::int FROM orders'), await toArray(sink.verify('map-store'))]).toEqual([
    [{ id: 2 }],
    [],
  ])
})
