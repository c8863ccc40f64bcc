// Faults that users of other tools have reported, each as a changelog and the table that it must give by default.

import { expect, onTestFinished, test } from 'vitest'
import { parseRowObject, stringifyValue } from '../../../src/changelog/values.ts'
import { TableReader } from '../../../src/pipeline/table-reader.ts'
import { MemoryTopic, type Sent } from '../../support/memory-source.ts'
import { scratchDir, toArray } from '../../support/scratch.ts'
import { feed, openTable, type TableOptions } from '../../support/tables.ts'
import { decimal, envelopeSchema, named, unscaled } from './harness.ts'

const UNCHANGED = '__debezium_unavailable_value'
const BIG = 2n ** 53n

/** A Debezium event at this log position. */
function at(lsn: number, op: string, before: object | null, after: object | null, more: Partial<Sent> = {}): Sent {
  const source = { connector: 'postgresql', db: 'farm', schema: 'public', table: 'goats', lsn }
  return { value: { before, after, source, op }, ...more }
}
const typed = (columns: Record<string, object>, { value }: Sent): Sent => ({
  value: { schema: envelopeSchema(columns), payload: value },
})
const log = (op: string, data: string): Sent => ({ value: `{"op":"${op}","data":${data}}` })
const canal = (type: string, data: unknown, old: unknown = null, table = 'goats'): Sent => ({
  value: { database: 'farm', table, pkNames: data && ['id'], isDdl: !data, type, data, old, es: 1000 },
})
const maxwell = (type: string, data?: object, old?: object): Sent => ({
  value: { database: 'farm', table: 'goats', type, ts: 1, data, old },
})
const ogg = (pos: number, op_type: string, before?: object, after?: object): Sent => ({
  value: { table: 'FARM.GOATS', primary_keys: ['id'], pos: String(pos).padStart(20, '0'), op_type, before, after },
})

/** Moves a row that has a large value from one key to another. */
function moved(lsn: number, from: number, to: number, [deletedOn, createdOn]: number[]): [Sent, Sent] {
  const [oldKey, newKey] = [{ id: from }, { id: to }]
  return [
    at(lsn, 'd', oldKey, null, { key: oldKey, headers: { '__debezium.newkey': newKey }, partition: deletedOn }),
    at(
      lsn,
      'c',
      null,
      { id: to, bio: UNCHANGED },
      { key: newKey, headers: { '__debezium.oldkey': oldKey }, partition: createdOn },
    ),
  ]
}
const [firstDelete, firstCreate] = moved(2, 1, 2, [1, 0])

const CASES: Record<string, Record<string, [messages: Sent[], table: object[], options?: TableOptions]>> = {
  'debezium-json': {
    'a column is added between an add and its retraction': [
      [
        at(1, 'c', null, { id: 1 }),
        at(2, 'c', null, { id: 2 }),
        at(3, 'd', { id: 1, age: 0 }, null),
        at(4, 'u', { id: 2, age: 0 }, { id: 2, age: 3 }),
      ],
      [{ id: 2, age: 3 }],
    ],
    'a delete has only the key and filler, after an update with no old image': [
      [
        at(1, 'c', null, { id: 1, name: 'Bo' }),
        at(2, 'u', null, { id: 1, name: 'Jo' }),
        at(3, 'd', { id: 1, name: '' }, null),
      ],
      [],
    ],
    'a restarted connector sends changes again': [
      [1, 2]
        .flatMap(() => [at(1, 'c', null, { id: 1, n: 1 }), at(2, 'u', { id: 1, n: 1 }, { id: 1, n: 2 })])
        .concat(at(3, 'd', { id: 1, n: 2 }, null)),
      [],
    ],
    'keys differ only past 2^53': [
      [...[0n, 1n, 3n].map((n) => at(1, 'r', null, { id: BIG + n })), at(2, 'd', { id: BIG }, null)],
      [{ id: BIG + 1n }, { id: BIG + 3n }],
    ],
    'decimals and times are encoded, in the key too': [
      [100n, -25n, 95n].map((id) =>
        typed(
          { id: decimal(1), at: named('int64', 'time.MicroTimestamp') },
          at(1, 'r', null, { id: unscaled(id), at: -1 }),
        ),
      ),
      ['-2.5', '9.5', '10.0'].map((id) => ({ id, at: '1969-12-31T23:59:59.999999' })),
    ],
    'text holds U+0000, and a column is named __proto__': [
      ['a\0', 'a'].map((id) => at(1, 'r', null, { id, ['__proto__']: '\0' })),
      ['a', 'a\0'].map((id) => ({ id, ['__proto__']: '\0' })),
    ],
    'placeholders keep their values, and a null still clears one': [
      [
        at(1, 'c', null, { id: 1, bio: 'long', weights: [4], photo: 'AQ==', note: 'long' }),
        at(2, 'u', null, {
          id: 1,
          bio: UNCHANGED,
          weights: [...Buffer.from(UNCHANGED)],
          photo: Buffer.from(UNCHANGED),
          note: null,
        }),
      ],
      [{ id: 1, bio: 'long', weights: [4], photo: 'AQ==', note: null }],
    ],
    'a row with a placeholder moves twice before its first key is read': [
      [
        firstCreate,
        ...moved(3, 2, 3, [0, 0]),
        at(1, 'c', null, { id: 1, bio: 'long' }, { key: { id: 1 }, partition: 1 }),
        firstDelete,
      ],
      [{ id: 3, bio: 'long' }],
    ],
    'a tombstone follows a delete, or is all that compaction left of it': [
      [
        ...[1, 2, 3].map((id) => at(id, 'c', null, { id }, { key: { id } })),
        at(4, 'd', { id: 1 }, null),
        { value: null },
        { value: null, key: { id: 2 } },
      ],
      [{ id: 3 }],
    ],
    'a truncate overtakes older rows, and is overtaken by newer ones': [
      [
        at(1, 'c', null, { id: 1 }),
        at(4, 'c', null, { id: 4 }, { partition: 1 }),
        at(3, 't', null, null),
        at(2, 'c', null, { id: 2 }, { partition: 2 }),
      ],
      [{ id: 4 }],
    ],
    'the sink is keyed on another column than a key-only delete has': [
      [
        at(1, 'c', null, { id: 1, tag: 'x' }, { key: { id: 1 } }),
        at(2, 'u', null, { id: 1, tag: 'y' }, { key: { id: 1 } }),
        at(3, 'c', null, { id: 2, tag: 'y' }, { key: { id: 2 } }),
        at(4, 'd', { id: 2, tag: '' }, null, { key: { id: 2 } }),
      ],
      [{ id: 1, tag: 'y' }],
      { key: ['tag'] },
    ],
    'unreadable messages lie between good ones': [
      [
        at(1, 'c', null, { id: 1 }),
        { value: '{"after":{"id"' },
        { value: { stray: true } },
        at(2, 'c', null, { id: 2 }),
      ],
      [{ id: 1 }, { id: 2 }],
      { onError: 'dead-letter' },
    ],
  },
  'changelog-json': {
    'a retraction comes after the row that replaces it': [
      [log('+I', '{"id":1,"pen":"a"}'), log('+U', '{"id":1,"pen":"b"}'), log('-U', '{"id":1,"pen":"a"}')],
      [{ id: 1, pen: 'b' }],
    ],
    'a retraction spells its row another way': [
      [
        log('+I', '{"id":500,"kg":1.50,"m":{"a":"é","b":0}}'),
        log('-D', '{"m":{"b":-0.0,"a":"\\u00e9"},"kg":15e-1,"id":5E2}'),
      ],
      [],
    ],
    'a retraction has a recomputed column': [
      [log('+I', '{"id":1,"now":1}'), log('-D', '{"id":1,"now":2}')],
      [],
      { match: 'key' },
    ],
    'one key is deleted and added within a batch': [['+I', '-D', '+I'].map((op) => log(op, '{"id":1}')), [{ id: 1 }]],
    'a replaced row is retracted while another is alive': [
      [
        log('+I', '{"id":1,"of":1}'),
        log('+I', '{"id":1,"of":2}'),
        log('+U', '{"id":1,"of":1,"n":1}'),
        log('-D', '{"id":1,"of":1,"n":1}'),
      ],
      [{ id: 1, of: 2 }],
      { match: ['of'] },
    ],
    'a key is null or missing': [
      ['{"id":null}', '{}', '{"id":"null"}'].map((row) => log('+I', row)),
      [{ id: 'null' }],
      { onError: 'dead-letter' },
    ],
  },
  'canal-json': {
    'old has only what changed, nulls and the key among it': [
      [
        canal('INSERT', [
          { id: '1', note: null },
          { id: '2', note: 'x' },
        ]),
        canal(
          'UPDATE',
          [
            { id: '1', note: 'y' },
            { id: '3', note: 'x' },
          ],
          [{ note: null }, { id: '2' }],
        ),
        canal('DELETE', [{ id: '1', note: 'y' }]),
      ],
      [{ id: '3', note: 'x' }],
      { match: 'row' },
    ],
    'its table is truncated, and then another is': [
      [
        canal('INSERT', [{ id: '1' }]),
        canal('TRUNCATE', null),
        canal('INSERT', [{ id: '2' }]),
        canal('TRUNCATE', null, null, 'sheep'),
      ],
      [{ id: '2' }],
      { key: undefined },
    ],
  },
  'maxwell-json': {
    'a bootstrap repeats rows, DDL comes between, and a key changes': [
      [
        maxwell('insert', { id: 1 }),
        maxwell('bootstrap-start', {}),
        maxwell('bootstrap-insert', { id: 1 }),
        maxwell('bootstrap-complete', {}),
        maxwell('table-alter'),
        maxwell('update', { id: 2 }, { id: 1 }),
      ],
      [{ id: 2 }],
    ],
  },
  'ogg-json': {
    'updates are compressed, of the key too, after a truncate': [
      [
        ogg(1, 'I', undefined, { id: 9 }),
        ogg(2, 'T'),
        ogg(3, 'I', undefined, { id: 1, a: 1, b: 1 }),
        ogg(4, 'U', {}, { id: 1, a: null }),
        ogg(5, 'U', { id: 1 }, { id: 2 }),
      ],
      [{ id: 2, a: null, b: 1 }],
      { key: undefined },
    ],
  },
  'debezium-flat-json': {
    'rows are deleted by a flag and by a tombstone, and keep large values': [
      [
        ...[1, 2, 3].map((id) => ({ key: { id }, value: { id, bio: 'long', __deleted: 'false' } })),
        { key: { id: 1 }, value: { id: 1, bio: null, __deleted: 'true' } },
        { key: { id: 2 }, value: null },
        { key: { id: 3 }, value: { id: 3, bio: UNCHANGED } },
      ],
      [{ id: 3, bio: 'long' }],
      { key: undefined },
    ],
  },
  'upsert-json': {
    'a tombstone follows two writes': [
      [
        { key: { id: 1 }, value: { n: 1 } },
        { key: { id: 1 }, value: { n: 2 } },
        { key: { id: 2 }, value: { n: 3 } },
        { key: { id: 1 }, value: null },
      ],
      [{ id: 2, n: 3 }],
      { key: undefined },
    ],
  },
}

const everyCase = Object.entries(CASES).flatMap(([format, cases]) => Object.keys(cases).map((name) => [format, name]))

test.each(everyCase)('%s: %s', async (format, name) => {
  const [messages, expected, options] = CASES[format][name]
  const table = await openTable(scratchDir({ inMemory: true }), options)
  onTestFinished(() => table.shard.close())
  const spelled = ({ value }: Sent) => (value === null || typeof value === 'string' ? value : stringifyValue(value))
  await feed(table, new MemoryTopic().send(...messages.map((sent) => ({ ...sent, value: spelled(sent) }))), format)
  const rows = (await toArray(new TableReader(table).pages())).flat().map(({ row }) => parseRowObject(row))
  expect(rows).toEqual(expected)
})
