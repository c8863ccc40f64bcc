import { expect, onTestFinished, test } from 'vitest'
import { encodeKeyPart } from '../../src/changelog/key.ts'
import { KEPT_NOTES } from '../../src/materializer/unmatched-notes.ts'
import { explainKey, latestUnmatched } from '../../src/service/explain.ts'
import { STRATEGY_NAMES } from '../../strategies/index.ts'
import { change, MemoryTopic, type Sent } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { feed, openTable, type TableOptions } from '../support/tables.ts'

/** Each question goes to a table that was closed and opened again since it read the messages. */
async function after(sent: Sent[], options: TableOptions = {}, format?: string) {
  const dir = scratchDir({ inMemory: true })
  const fed = await openTable(dir, options)
  await feed(fed, new MemoryTopic().send(...sent), format).finally(() => fed.shard.close())
  const table = await openTable(dir, options)
  onTestFinished(() => table.shard.close())
  return {
    table,
    explain: (id: unknown, limit?: number) => explainKey(table, encodeKeyPart(JSON.stringify(id), false), limit),
  }
}

test.each(STRATEGY_NAMES)('under %s, the live rows come oldest first, each with its message', async (strategy) => {
  const adds = [0, 1, 2, 3, 4, 5, 6].map((v) => change('+U', { id: 1, v }, v % 2))
  const { explain } = await after([...adds, change('-D', { id: 1, v: 2 }), change('+I', { id: 2, v: 0 })], { strategy })
  expect((await explain(1)).liveRows.map(({ row, position }) => `${row.v}@${position}`)).toEqual([
    '0@in:0:0',
    '1@in:1:0',
    '3@in:1:1',
    '4@in:0:2',
    '5@in:1:2',
    '6@in:0:3',
  ])
  expect(await explain(1, 2)).toMatchObject({
    key: { id: 1 },
    match: 'row',
    liveRowCount: 6,
    liveRows: [{ isVisible: false }, { isVisible: true, row: { v: 6 }, topic: 'in', partition: 0, offset: 3 }],
    unmatchedRetractions: [],
  })
})

test('an unmatched retraction names the nearest row and what differs, also for a key with no row', async () => {
  const long = 'x'.repeat(500)
  const { explain, table } = await after([
    change('+I', { id: 1, a: 'near', b: 'near', at: 1, text: `${long}old${long}` }),
    change('+U', { id: 1, a: 'far', b: 'far', at: 2 }),
    {
      value: `{"op":"-D","data":{"id":1,"a":"near","b":"near","at":9007199254740993,"text":"${long}new${long}","more":null}}`,
    },
    change('-D', { id: 7 }),
  ])
  const [note] = (await explain(1)).unmatchedRetractions
  expect(note).toMatchObject({ position: 'in:0:2', liveRows: 2, nearest: 'in:0:0' })
  expect(note.differences).toEqual([
    { column: 'at', retracted: 9007199254740993n, live: 1 },
    { column: 'text', retracted: expect.stringMatching(/^…x+newx+…$/), live: expect.stringMatching(/^…x+oldx+…$/) },
    { column: 'more', retracted: null },
  ])
  expect(await explain(7)).toMatchObject({ liveRows: [], unmatchedRetractions: [{ position: 'in:0:3', liveRows: 0 }] })
  expect((await explain('7')).unmatchedRetractions).toEqual([])
  expect((await latestUnmatched(table)).map(({ key }) => key)).toEqual([{ id: 7 }, { id: 1 }])
})

test('only the latest unmatched retractions are kept', async () => {
  const ids = Array.from({ length: KEPT_NOTES + 30 }, (_, i) => (i < KEPT_NOTES ? i : 'again'))
  const { explain, table } = await after(ids.map((id) => change('-D', { id })))
  const counts = [29, 30, 'again'].map(async (id) => (await explain(id)).unmatchedRetractions.length)
  expect(await Promise.all(counts)).toEqual([0, 1, 20])
  expect(await latestUnmatched(table, 2 * KEPT_NOTES)).toHaveLength(KEPT_NOTES)
})

test('a row of CDC has its time in the source, and a delete of an unknown source key is listed', async () => {
  const source = { connector: 'postgresql', db: 'shop', schema: 'public', table: 'users', ts_ms: 86_400_000, lsn: 5 }
  const sent = [
    { key: { id: 1 }, value: { op: 'c', before: null, after: { id: 1, email: 'a' }, source } },
    { key: { id: 2 }, value: { op: 'd', before: { id: 2 }, after: null, source } },
  ]
  const { explain, table } = await after(sent, { key: ['email'] }, 'debezium-json')
  expect(await explain('a')).toMatchObject({ match: ['id'], liveRows: [{ sourceTime: '1970-01-02T00:00:00.000Z' }] })
  expect(await latestUnmatched(table)).toMatchObject([{ key: null, sourceKey: '{"id":2}', position: 'in:0:1' }])
})
