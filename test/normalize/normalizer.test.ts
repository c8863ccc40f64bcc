import { concatMap, filter, map, mergeMap } from 'rxjs'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { readNetChanges } from '../../src/changelog/net-changes.ts'
import { change, MemoryTopic, type Sent } from '../support/memory-source.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { feed, manualClock, openTable, pipelineOf, recordCounts, rowsOf, type TableOptions } from '../support/tables.ts'
import { event, PLACEHOLDER, tombstone } from './database.ts'

async function replayed(sent: Sent[], options: TableOptions = {}, format = 'debezium-json') {
  const table = await openTable(scratchDir({ inMemory: true }), options)
  try {
    await feed(table, new MemoryTopic().send(...sent), format)
    const letters = await toArray(table.deadLetters.list())
    return {
      rows: await rowsOf(table),
      counters: table.counters.value,
      rules: table.catalog.rules,
      records: await recordCounts(table),
      letters,
    }
  } finally {
    await table.shard.close()
  }
}

describe('defaults', () => {
  test.each([
    ['changelog-json', change('+I', { id: 1 }), 'row'],
    ['debezium-json', { value: { before: null, after: { id: 1 }, op: 'c' }, key: { id: 1 } }, 'row'],
    ['debezium-json', event('c', 1, { id: 1 }), ['id']],
    ['debezium-json', event('c', 1, { id: 1 }, { key: null }), 'key'],
    ['upsert-json', { key: { id: 1 }, value: { id: 1 } }, 'key'],
  ])('%s with %j settles on match %j', async (format, sent, match) => {
    expect((await replayed([sent], {}, format)).rules).toMatchObject({ key: ['id'], match })
  })

  test('a source whose key changes its columns stops the sink instead of merging rows', async () => {
    const sent = [
      event('c', 1, { id: 1, region: 'a' }),
      event('c', 2, { id: 1, region: 'b' }, { key: { id: 1, region: 'b' } }),
    ]
    await expect(replayed(sent, { key: undefined })).rejects.toThrow(/source's key is \["id","region"\] here/)
  })

  test('under row, an update with no old image is bad data, and one that changes nothing adds no second row', async () => {
    const create = event('c', 1, { id: 1 })
    await expect(replayed([create, event('u', 2, { id: 1 })], { match: 'row' })).rejects.toThrow(
      /in:0:1: the update has no old image/,
    )
    const sent = [create, event('u', 2, { id: 1 }, { before: { id: 1 } }), event('d', 3, { id: 1 })]
    expect((await replayed(sent, { match: 'row' })).rows).toEqual([])
  })
})

describe('a sink keyed otherwise than its source', () => {
  const sent = [
    event('c', 1, { id: 1, email: 'a' }),
    event('c', 2, { id: 2, email: 'a' }),
    event('c', 3, { id: 3, email: 'c' }),
    event('u', 4, { id: 3, email: 'd' }),
    event('d', 5, { id: 2, email: '' }),
    event('d', 6, { id: 9 }),
  ]
  const rows = [
    { id: 1, email: 'a' },
    { id: 3, email: 'd' },
  ]

  test('finds the rows of key-only deletes and of updates with no old image', async () => {
    expect(await replayed(sent, { key: ['email'] })).toMatchObject({ rows, counters: { unmatchedRetractions: 1 } })
  })

  test("takes the match's columns for the source's key where messages name none", async () => {
    const keyless = sent.map((one) => ({ ...one, key: null }))
    expect((await replayed(keyless, { key: ['email'], match: ['id'] })).rows).toEqual(rows)
  })

  test('deletes by a tombstone alone, as a compacted topic leaves it, and keeps nothing', async () => {
    const { records } = await replayed([...sent, tombstone(1), tombstone(3)], { key: ['email'] })
    expect(records).toEqual({})
  })

  test("deletes by the message's key where the old image holds no value", async () => {
    const deletes = [{}, { id: null, email: null }].map((image, i) => event('d', 7, image, { key: { id: 1 + 2 * i } }))
    expect((await replayed([...sent, ...deletes], { key: ['email'] })).rows).toEqual([])
  })

  test('an upsert that leaves a key spares the row that has taken it', async () => {
    const upsert = (id: number, email: string) => ({ key: { id }, value: { id, email }, partition: id })
    const upserts = [upsert(1, 'a'), upsert(2, 'a'), upsert(1, 'b'), upsert(3, 'b'), tombstone(1, 1), upsert(3, 'c')]
    expect((await replayed(upserts, { key: ['email'] }, 'upsert-json')).rows).toEqual([
      { id: 2, email: 'a' },
      { id: 3, email: 'c' },
    ])
  })

  test("works with the source's key dropped", async () => {
    expect(
      (await replayed(sent, { key: ['mail'], columns: { pick: ['email'], rename: { email: 'mail' } } })).rows,
    ).toEqual([{ mail: 'a' }, { mail: 'd' }])
  })

  test('takes back the first rows of a message whose last is bad', async () => {
    const canal = (type: string, ...data: object[]) => ({
      value: { database: 'shop', table: 't', pkNames: ['id'], isDdl: false, type, data },
    })
    const messages = [
      canal('INSERT', { id: '1', email: 'a' }),
      canal('INSERT', { id: '1', email: 'b' }, { id: '2', email: null }),
      canal('DELETE', { id: '1' }),
    ]
    const { rows, letters } = await replayed(messages, { key: ['email'], onError: 'dead-letter' }, 'canal-json')
    expect([rows, letters.map(({ position }) => position)]).toEqual([[], ['in:0:1']])
  })
})

describe('placeholders', () => {
  const moved = (lsn: number) =>
    event('c', lsn, { id: 2, body: PLACEHOLDER }, { partition: 1, headers: { '__debezium.oldkey': { id: 1 } } })
  const left = (lsn: number) => event('d', lsn, { id: 1 }, { headers: { '__debezium.newkey': { id: 2 } } })

  test("a create waits for the old key's last value, and leaves nothing behind once it is deleted", async () => {
    const sent = [event('c', 1, { id: 1, body: 'old' }), moved(3), event('u', 2, { id: 1, body: 'last' }), left(3)]
    expect((await replayed(sent)).rows).toEqual([{ id: 2, body: 'last' }])
    expect((await replayed([...sent, event('d', 4, { id: 2 }, { partition: 1 })])).records).toEqual({})
  })

  test('a row that moved into a key survives a resend that deletes the key again', async () => {
    const resent = [
      event('d', 3, { id: 2 }, { partition: 1 }),
      left(4),
      moved(4),
      event('c', 5, { id: 3 }, { partition: 1 }),
    ]
    const sent = [
      event('c', 1, { id: 1, body: 'a' }),
      event('c', 2, { id: 2, body: 'b' }, { partition: 1 }),
      ...resent,
      ...resent,
    ]
    expect((await replayed(sent)).rows).toEqual([{ id: 2, body: 'a' }, { id: 3 }])
  })

  test.each<TableOptions>([{}, { key: ['email'], match: ['id'] }, { match: 'row' }])(
    'a key change with no headers is known by its position, under %j',
    async (options) => {
      const old = { id: 1, email: 'a', body: 'large' }
      const keyChange = (lsn: number) =>
        [
          event('c', 1, old),
          event('d', 2, options.match === 'row' ? old : { id: 1, email: '', body: null }),
          tombstone(1),
          event('c', lsn, { ...old, id: 2, body: PLACEHOLDER }),
        ].map((one) => ({ ...one, key: null }))
      expect((await replayed(keyChange(2), options)).rows).toEqual([{ ...old, id: 2 }])
      await expect(replayed(keyChange(3), options)).rejects.toThrow(/placeholder/)
    },
  )

  test("an old image's filler fills none, but a stored value that only looks like one does", async () => {
    const update = (body: unknown) => event('u', 2, { id: 1, n: 2, body: PLACEHOLDER }, { before: { id: 1, body } })
    for (const filler of [null, '']) await expect(replayed([update(filler)])).rejects.toThrow(/placeholder/)
    expect((await replayed([event('r', 1, { id: 1, n: 1, body: PLACEHOLDER }), update(null)])).rows).toEqual([
      { id: 1, n: 2, body: PLACEHOLDER },
    ])
  })

  test('a compressed key change that is sent again keeps the columns that it lacks', async () => {
    const ogg = (op_type: string, after: object, before?: object) => ({
      value: { table: 'T', op_type, primary_keys: ['id'], before, after },
    })
    const keyChange = ogg('U', { id: 2 }, { id: 1 })
    const sent = [ogg('I', { id: 1, body: 'kept' }), keyChange, keyChange]
    expect((await replayed(sent, {}, 'ogg-json')).rows).toEqual([{ id: 2, body: 'kept' }])
  })

  test('one that nothing can fill follows on-error', async () => {
    await expect(replayed([event('u', 1, { id: 1, body: PLACEHOLDER })])).rejects.toThrow(
      /in:0:0: .*placeholder.*\["body"\]/,
    )
    await expect(replayed([left(3), moved(3)])).rejects.toThrow(/in:1:0: .*moved from has no stored row/)
    const { rows, letters } = await replayed([moved(3), event('u', 4, { id: 2, body: 'new' }, { partition: 1 })], {
      onError: 'dead-letter',
    })
    expect([rows, letters.map(({ position }) => position)]).toEqual([[{ id: 2, body: 'new' }], ['in:1:0']])
  })

  test('a held create is given up once a source that is caught up has had a minute, and caughtUp waits for that', async () => {
    const clock = manualClock()
    const table = await openTable(scratchDir(), { clock, onError: 'dead-letter' })
    const pipeline = await pipelineOf(table, new MemoryTopic().send(moved(3)), 'debezium-json', false)
    const running = pipeline.run()
    await pipeline.caughtUp({ leavesHeld: true })
    expect(table.normalizer.held.count).toBe(1)
    const caughtUp = pipeline.caughtUp()
    clock.timeMs += 61_000
    await caughtUp
    expect([table.normalizer.held.count, table.counters.value.deadLetters]).toEqual([0, 1])
    pipeline.stop()
    await running.finally(() => table.shard.close())
  })

  test('a dropped column needs no filling, and a renamed one is filled', async () => {
    const update = event('u', 2, { id: 1, body: PLACEHOLDER })
    expect((await replayed([update], { columns: { drop: ['body'] } })).rows).toEqual([{ id: 1 }])
    expect(
      (await replayed([event('c', 1, { id: 1, body: 'b' }), update], { columns: { rename: { body: 'text' } } })).rows,
    ).toEqual([{ id: 1, text: 'b' }])
  })
})

describe('truncates', () => {
  test('of a table with no stored rows sweep nothing', async () => {
    const table = await openTable(scratchDir({ inMemory: true }))
    const sweep = vi.spyOn(table, 'sweepHistories')
    const truncate = (lsn: number) => event('t', lsn, null, { table: 'staging' })
    const staged = (lsn: number) => event('c', lsn, { id: lsn }, { table: 'staging' })
    const topic = new MemoryTopic()
    const sweepsAfter = async (...sent: Sent[]) => {
      await feed(table, topic.send(...sent), 'debezium-json')
      return sweep.mock.calls.length
    }
    expect(await sweepsAfter(event('c', 1, { id: 1 }), truncate(2))).toBe(0)
    expect(await sweepsAfter(staged(3), staged(5), truncate(4))).toBe(1)
    expect(await sweepsAfter(truncate(6), truncate(7))).toBe(2)
    expect(await rowsOf(table)).toEqual([{ id: 1 }])
    await table.shard.close()
  })

  test("remove only their own table's older rows, early or late", async () => {
    const sent = [
      event('c', 1, { id: 1 }),
      event('c', 2, { id: 2 }, { table: 'other' }),
      event('c', 9, { id: 3 }, { partition: 1 }),
      event('t', 5, null),
      event('c', 4, { id: 4 }, { partition: 2 }),
    ]
    expect(await replayed(sent)).toMatchObject({
      rows: [{ id: 2 }, { id: 3 }],
      counters: { truncatedRows: 1, staleChanges: 1 },
    })
  })

  test('spare rows that come after a failover has reset the positions', async () => {
    const sent = [
      event('t', 500, null),
      event('c', 7, { id: 1 }, { timeMs: 600 }),
      event('t', 8, null, { timeMs: 700 }),
      event('c', 9, { id: 2 }, { timeMs: 800 }),
    ]
    expect((await replayed(sent)).rows).toEqual([{ id: 2 }])
  })

  test('reach destinations in commits of bounded size, and are finished after a restart', async () => {
    const [dir, topic] = [scratchDir(), new MemoryTopic()]
    for (let id = 1; id <= 9000; id++) topic.send(event('c', id, { id }))
    topic.batchSize = 5000
    const deletesByCommit: number[] = []
    for (const isCutShort of [true, false]) {
      const table = await openTable(dir)
      const pipeline = await pipelineOf(
        table,
        isCutShort ? topic.send(event('t', 10_000, null)) : topic,
        'debezium-json',
      )
      table.recordNetChanges()
      table.shard.log.commits$.subscribe(({ changes }) => {
        const deletes = readNetChanges(changes).filter(({ isDelete }) => isDelete).length
        if (deletes > 0) deletesByCommit.push(deletes)
        if (deletes > 0 && isCutShort) pipeline.stop()
      })
      await pipeline.run()
      expect(table.counters.value.rows > 0).toBe(isCutShort)
      await table.shard.close()
    }
    expect(deletesByCommit.reduce((sum, count) => sum + count)).toBe(9000)
    expect(Math.max(...deletesByCommit)).toBeLessThanOrEqual(2000)
  })
})

describe('shaping', () => {
  const tables = ['orders', 'orders_2', 'customers']
  const mixed = tables.map((table, i) => event('c', i + 1, { id: i }, { table }))

  test.each([
    [['orders'], [0]],
    [['public.orders*'], [0, 1]],
    [['shop.public.customers', 'rders'], [2]],
  ])('tables %j keeps the rows %j', async (wanted, ids) => {
    expect((await replayed(mixed, { tables: wanted })).rows.map(({ id }) => id)).toEqual(ids)
  })

  test("another table's delete and tombstone leave a row with the same key alone", async () => {
    const sent = [...mixed, event('d', 9, { id: 0 }, { table: 'customers' }), tombstone(0)]
    expect((await replayed(sent, { tables: ['orders'] })).rows).toEqual([{ id: 0 }])
  })

  test('an unmatched column is kept but not compared', async () => {
    const sent = [
      change('+I', { id: 1, v: 'a', at: 1 }),
      change('+I', { id: 1, v: 'b', at: 2 }),
      change('-D', { id: 1, v: 'b', at: 3 }),
    ]
    expect((await replayed(sent, { columns: { unmatched: ['at'] } }, 'changelog-json')).rows).toEqual([
      { id: 1, v: 'a', at: 1 },
    ])
  })

  test('operators see whole rows, so a row that no longer passes a filter goes', async () => {
    const operators = [
      filter(({ row }: any) => row.status === 'paid'),
      map((one: any) => ({ ...one, row: { ...one.row, body: one.row.body.toUpperCase() } })),
    ]
    const sent = [
      event('c', 1, { id: 1, status: 'paid', body: 'a' }),
      event('c', 2, { id: 2, status: 'new', body: 'b' }),
      event('u', 3, { id: 1, status: 'void', body: PLACEHOLDER }),
      event('u', 4, { id: 2, status: 'paid', body: PLACEHOLDER }),
    ]
    expect((await replayed(sent, { operators })).rows).toEqual([{ id: 2, status: 'paid', body: 'B' }])
  })

  test('an operator may make several rows of one', async () => {
    const operators = [
      mergeMap((one: any) => one.row.tags.map((tag: string) => ({ ...one, row: { id: one.row.id, tag } }))),
    ] as any
    const sent = [event('c', 1, { id: 1, tags: ['a', 'b'] }), event('u', 2, { id: 1, tags: ['b', 'c'] })]
    expect((await replayed(sent, { key: ['id', 'tag'], operators })).rows.map(({ tag }) => tag)).toEqual(['b', 'c'])
  })

  test('an operator that throws makes bad data, and one that waits is refused', async () => {
    const sent = [event('c', 1, { id: 1 })]
    await expect(replayed(sent, { operators: [map(() => JSON.parse('{'))] })).rejects.toThrow(
      /in:0:0: an operator failed/,
    )
    await expect(replayed(sent, { operators: [concatMap(async (one) => one)] })).rejects.toMatchObject({
      code: 'CONFIG',
    })
  })

  test('a row that does not fit the schema follows on-error, naming the column', async () => {
    const sent = [
      event('c', 1, { id: 1, n: 1 }),
      event('c', 2, { id: 2, n: 'x' }),
      event('c', 3, { id: 3, n: 3 }),
      event('d', 4, { id: 3 }),
    ]
    const { rows, letters } = await replayed(sent, { schema: z.object({ n: z.number() }), onError: 'dead-letter' })
    expect(rows).toEqual([{ id: 1, n: 1 }])
    expect(letters).toMatchObject([{ position: 'in:0:1', cause: expect.stringContaining('n: ') }])
  })
})
