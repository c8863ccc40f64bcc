import { tap } from 'rxjs'
import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { partitionOf } from '../../../connectors/kafka/records/partitioner.ts'
import { encodeKeyPart } from '../../../src/changelog/key.ts'
import { readNetChanges } from '../../../src/changelog/net-changes.ts'
import { partitionedByKeySchema } from '../../../src/cluster/routing/config.ts'
import { ownerOf } from '../../../src/cluster/routing/placement.ts'
import { RECORD_BYTES } from '../../../src/cluster/routing/record-packer.ts'
import { Space } from '../../../src/state/spaces.ts'
import { viewOf } from '../../../src/support/bytes.ts'
import { event, PLACEHOLDER } from '../../normalize/database.ts'
import { change, MemoryTopic, type Sent } from '../../support/memory-source.ts'
import { scratchDir } from '../../support/scratch.ts'
import { feed, manualClock, openTable } from '../../support/tables.ts'
import { type SetOptions, ShardSet, through } from './shard-set.ts'

const keyOf = (json: string) => encodeKeyPart(json, false)
const ids = (count: number) => Array.from({ length: count }, (_, id) => id)
const shardOf = (key: Buffer, shardCount: number) => ownerOf({ shardCount }, { key: [] }, key)
const idOn = (shard: number, shardCount = 2) => ids(100).find((id) => shardOf(keyOf(`${id}`), shardCount) === shard)!
const CHANGELOG = { format: 'changelog-json' }

async function started(shardCount: number, options: SetOptions) {
  const set = await new ShardSet(shardCount, options).start()
  onTestFinished(() => set.close())
  return set
}

describe("a key's shard", () => {
  test('stays as released, and goes by value', () => {
    expect(['1', '2', '3', '"1"', '"é"', 'true'].map((json) => shardOf(keyOf(json), 1000))).toMatchInlineSnapshot(`
      [
        20,
        302,
        802,
        342,
        412,
        640,
      ]
    `)
    expect(shardOf(keyOf('1.50e1'), 1000)).toBe(shardOf(keyOf('15'), 1000))
  })

  test.each([2, 3, 8, 12])('spreads running numbers evenly over %i', (shardCount) => {
    const counts = ids(shardCount).fill(0)
    for (const id of ids(2000 * shardCount)) counts[shardOf(keyOf(`${id}`), shardCount)]++
    expect(counts.filter((count) => Math.abs(count - 2000) > 200)).toEqual([])
  })

  test('cannot change under stored rows', async () => {
    const dir = scratchDir()
    const table = await openTable(dir, { sharding: { shard: 0, shardCount: 2 } })
    await feed(table, new MemoryTopic().send(change('+I', { id: 1 })))
    await table.shard.close()
    for (const sharding of [undefined, { shard: 0, shardCount: 3 }])
      await expect(openTable(dir, { sharding })).rejects.toThrow(/sharding of orders was \{"shards":2\}.*--rebuild/)
  })
})

describe('a source that is partitioned by the key', () => {
  const javaPartition = (key: string, count: number) =>
    partitionOf(viewOf(Buffer.from(key)), 0, Buffer.byteLength(key), count)
  const options = { ...CHANGELOG, match: 'row', partitioning: partitionedByKeySchema.parse(true) } as const
  const routedBytes = (set: ShardSet) =>
    Buffer.concat(set.routed.flatMap(({ messages }) => messages.map(({ bytes }) => bytes)))

  test('routes no row', async () => {
    const sent = ids(50).map((id) => change('+I', { id, note: 'travels' }, javaPartition(`{"id":${id}}`, 6)))
    await through(3, sent, options, async (set) => {
      expect(await set.rows()).toHaveLength(50)
      expect(routedBytes(set).includes('travels')).toBe(false)
    })
  })

  test('that is not, after all, gives the right table and a warning', async () => {
    const logs: any[] = []
    const sent = ids(20).flatMap((id) => [
      change('+I', { id, n: 1 }, 0),
      change('+I', { id, n: 2 }, 1),
      change('-D', { id, n: 2 }, 1),
    ])
    expect(await through(2, sent, { ...options, logs }, (set) => set.rows())).toEqual(
      ids(20).map((id) => ({ id, n: 1 })),
    )
    expect(logs.filter(({ msg }) => msg.includes('partitioned-by-key'))).toHaveLength(2)
  })

  test('may have bare keys, and come from librdkafka', () => {
    const owner = (given: unknown, json: string) =>
      ownerOf({ shardCount: 1000, partitioning: partitionedByKeySchema.parse(given) }, { key: ['id'] }, keyOf(json))
    expect(owner({ key: 'text' }, '"añb"')).toBe(javaPartition('añb', 1000))
    expect(owner({ key: 'text' }, '4.2e1')).toBe(javaPartition('42', 1000))
    // CRC-32's check value.
    expect(owner({ key: 'text', partitioner: 'crc32' }, '123456789')).toBe(0xcbf43926 % 1000)
    expect(owner(false, '7')).toBe(shardOf(keyOf('7'), 1000))
  })
})

test('shards whose first messages call for different rules settle on one set, also those that read nothing', async () => {
  const sent = [event('c', 1, { id: 1 }, { partition: 1 }), event('c', 2, { id: 2 }, { partition: 2, key: null })]
  await through(4, sent, {}, async (set) => {
    expect(await set.rows()).toEqual([{ id: 1 }, { id: 2 }])
    expect(new Set(set.tables.map(({ catalog }) => JSON.stringify(catalog.rules))).size).toBe(1)
    expect(set.tables.every(({ catalog }) => catalog.isSettled)).toBe(true)
  })
})

test('all shards end with the newest column types, though a partition lags', async () => {
  const typed = (type: string, lsn: number, partition: number): Sent => {
    const { key, value } = event('c', lsn, { id: lsn, n: 1 })
    const fields = [
      { field: 'id', type: 'int32' },
      { field: 'n', type },
    ]
    return {
      key,
      partition,
      value: { schema: { type: 'struct', fields: [{ field: 'after', type: 'struct', fields }] }, payload: value },
    }
  }
  const set = await started(3, {})
  await set.send(typed('int64', 9, 1)).caughtUp()
  await set.send(typed('int16', 5, 2)).caughtUp()
  expect(set.tables.map(({ catalog }) => catalog.shape?.types.get('n')?.kind)).toEqual(['int64', 'int64', 'int64'])
})

test("users' operators see each change once, and a bad message stops only the shard that reads it", async () => {
  const seen: unknown[] = []
  const set = await started(2, { ...CHANGELOG, match: 'row', operators: [tap(({ row }) => seen.push(row.id))] })
  set.send({ value: 'nonsense', partition: 1 }, ...ids(10).map((id) => change('+I', { id })))
  await expect(set.caughtUp()).rejects.toThrow(/Stopped at in:1:0/)
  await vi.waitFor(async () => expect(await set.rows()).toHaveLength(10), 20_000)
  set.shards[1].pipeline.skip('in:1:0')
  expect((await (await set.caughtUp()).contents()).letters).toMatchObject([{ position: 'in:1:0' }])
  expect(seen).toEqual(ids(10))
})

test('a -U waits for its +U on the shard that reads it, also over a restart, so the owner shows no delete', async () => {
  const id = idOn(1)
  const set = await started(2, { ...CHANGELOG, clock: manualClock() })
  await set.send(change('+I', { id, n: 1 })).caughtUp()
  set.send(change('-U', { id, n: 1 }))
  await vi.waitFor(() => expect(set.tables[0].materializer.waiting.count).toBe(1), 20_000)
  await set.close()
  await set.start()
  const shown: unknown[] = []
  set.tables[1].recordNetChanges()
  set.tables[1].shard.log.commits$.subscribe(({ changes }) => {
    for (const { row } of readNetChanges(changes)) shown.push(row?.toString())
  })
  await set.send(change('+U', { id, n: 2 })).caughtUp()
  expect(shown).toEqual([`{"id":${id},"n":2}`])
})

test('a large commit goes as few records of bounded size, none of which ends inside an update', async () => {
  const [id, text] = [idOn(1), 'x'.repeat(1000)]
  const updates = ids(1000).flatMap((n) => [change('-U', { id, n, text }), change('+U', { id, n: n + 1, text })])
  const set = await started(2, { ...CHANGELOG, match: 'row' })
  set.sources[0].batchSize = 10_000
  await set.send(change('+I', { id, n: 0, text }), ...updates).caughtUp()
  const records = set.routed[1].messages.map(({ bytes }) => bytes)
  expect(records).toHaveLength(8)
  expect(records.filter(({ length }) => length > RECORD_BYTES + 3000)).toEqual([])
  expect(records.map((record) => record.toString().split(text).length % 2)).toEqual([0, 1, 1, 1, 1, 1, 1, 1])
  expect(await set.rows()).toEqual([{ id, n: 1000, text }])
})

test('the halves of an update of a large row travel in one record', async () => {
  const [set, id, text] = [await started(2, CHANGELOG), idOn(1), 'x'.repeat(4 * RECORD_BYTES)]
  const [old, row] = [0, 1].map((n) => ({ id, n, text }))
  await set.send(change('+I', old), change('-U', old), change('+U', row)).caughtUp()
  const rowsIn = ({ bytes }) => Math.round(bytes.length / text.length)
  expect(set.routed[1].messages.map(rowsIn).filter(Boolean)).toEqual([1, 2])
  expect(await set.rows()).toEqual([row])
})

test('a record of another version stops the shard and names it', async () => {
  const set = await started(2, CHANGELOG)
  set.routed[1].send({ value: '\u0002' })
  await expect(set.caughtUp()).rejects.toThrow(/routed record at in:0:0 is not of version 1/)
})

describe('a create that needs the row of a key on another shard', () => {
  const create = event(
    'c',
    3,
    { id: 2, body: PLACEHOLDER },
    { partition: 1, headers: { '__debezium.oldkey': { id: 1 } } },
  )
  const before = [
    event('c', 1, { id: 1, body: 'b' }),
    event('d', 3, { id: 1 }, { headers: { '__debezium.newkey': { id: 2 } } }),
  ]

  test('waits for as long as that shard is behind, and leaves no note anywhere', async () => {
    const clock = manualClock()
    const set = await started(3, { clock, onError: 'dead-letter' })
    const resume = set.shards[0].pipeline.intake.hold('a test')
    set.send(...before, create)
    await set.shards[1].pipeline.caughtUp({ leavesHeld: true })
    for (let asked = 1; asked <= 3; asked++) {
      clock.timeMs += 61_000
      await vi.waitFor(() => expect(set.routed[1].messages.length).toBeGreaterThanOrEqual(asked), 20_000)
    }
    resume()
    expect(await (await set.caughtUp()).rows()).toEqual([{ id: 2, body: 'b' }])
    expect(await set.recordCount(Space.keyChange)).toBe(0)
  })

  test('follows on-error once all shards are caught up without it', async () => {
    const clock = manualClock()
    const set = await started(3, { clock, onError: 'dead-letter' })
    const ticking = setInterval(() => (clock.timeMs += 20_000), 10)
    await set
      .send(create)
      .caughtUp()
      .finally(() => clearInterval(ticking))
    expect((await set.contents()).letters).toMatchObject([{ position: 'in:1:0' }])
  })
})

test('a deleted or truncated row leaves no copy on the shard that routed it', async () => {
  const set = await started(2, {})
  await set.send(...ids(20).map((id) => event('c', 1 + id, { id }))).caughtUp()
  expect(await set.recordCount(Space.routedRow)).toBe(set.tables[1].counters.value.rows)
  await set
    .send(event('t', 11, null, { partition: 1 }), ...ids(10).map((id) => event('d', 30, { id: 10 + id })))
    .caughtUp()
  expect([await set.rows(), await set.recordCount(Space.routedRow)]).toEqual([[], 0])
})
