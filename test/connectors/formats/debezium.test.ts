import { describe, expect, test } from 'vitest'
import { decimal, envelopeSchema, named, openFormat, SOURCE, STAMP, struct, unscaled } from './harness.ts'

const { decode, changes } = await openFormat('debezium-json')
const event = (op: string, before: object | null, after: object | null, source: object = SOURCE) => ({
  before,
  after,
  source,
  op,
})
const PLACEHOLDER = '__debezium_unavailable_value'
const PLACEHOLDER_BYTES = [...Buffer.from(PLACEHOLDER)]

describe('the envelope', () => {
  test('gives each op its meaning, with the table, the key and the position', () => {
    const [old, row] = [
      { id: 1, v: 'a' },
      { id: 1, v: 'b' },
    ]
    const facts = { ...STAMP, key: ['id'] }
    expect(decode(event('c', null, row), { id: 1 })).toEqual([{ op: '+I', row, ...facts }])
    expect(decode(event('r', null, row), { id: 1 })).toEqual([{ op: '+I', row, ...facts }])
    expect(decode(event('u', old, row), { id: 1 })).toEqual([{ op: 'update', before: old, row, ...facts }])
    expect(decode(event('d', old, null), { id: 1 })).toEqual([{ op: '-D', row: old, ...facts }])
    expect(decode(event('d', null, null), { id: 1 })).toEqual([{ op: '-D', row: { id: 1 }, ...facts }])
    expect(decode(event('t', null, null))).toEqual([{ op: 'truncate', ...STAMP }])
  })

  test('without a source it is a stream of retractions, whose keys are not read', () => {
    const [change] = changes({ before: { id: 1 }, after: null, op: 'd' }, '{not JSON')
    expect(change).toMatchObject({ op: '-D', mayPrecedeAdd: true, table: { style: 'retract', key: undefined } })
  })

  test.each([null, '', 'null', '{"schema":null,"payload":null}'])('takes %j for a tombstone', (value) => {
    expect(decode(value, { id: 1 })).toEqual([{ op: 'tombstone', row: { id: 1 }, key: ['id'] }])
    expect(decode(value)).toEqual([])
  })

  test.each([
    { ts_ms: 1 },
    { schema: struct({ ts_ms: { type: 'int64' } }), payload: { ts_ms: 1 } },
    { status: 'BEGIN', id: '5:6' },
    { status: 'END', id: '5:6', ts_ms: 1, event_count: 2, data_collections: [] },
    { source: SOURCE, databaseName: 'farm', ddl: 'ALTER TABLE goats ADD age int', tableChanges: [] },
    { op: 'm', source: SOURCE, message: { prefix: 'audit', content: 'AA==' } },
  ])('passes over a notice: %j', (value) => expect(decode(value, { serverName: 'farm' })).toEqual([]))

  test.each([
    [{}, /has no "op"/],
    [{ id: 1, status: 'END', total: 3 }, /has no "op"/],
    [event('x', null, { id: 1 }), /"op" is "x"/],
    [event('u', { id: 1 }, null), /"after" holds no row/],
    [event('d', null, null), /neither a "before" nor a key/],
    [`${JSON.stringify(event('c', null, { id: 1 }))}{}`, /the end of the message/],
    [{ schema: struct({}), payload: event('c', null, { id: 1 }), more: 1 }, /other fields/],
  ])('refuses %j', (value, cause) => expect(() => decode(value)).toThrow(cause))

  test.each([
    [{ connector: 'mysql', file: 'binlog.1000000', pos: 4, row: 2 }, [1_000_000, 4, 2]],
    [{ connector: 'mysql', file: '', pos: 0, row: 0 }, undefined],
    [
      { commit_lsn: '0000002a:00000010:0003', change_lsn: '0000002a:0000000f:0002', event_serial_no: 2 },
      [42, 16, 3, 42, 15, 2, 2],
    ],
    [{ connector: 'oracle', scn: '2868546', commit_scn: '2868550' }, [2868546]],
    [{ connector: 'postgresql', lsn: null, snapshot: 'incremental' }, undefined],
    [{ connector: 'db2', commit_lsn: '00000000:00001aa0:000000000004d2b1' }, undefined],
  ])('reads the position of %j', (source, position) => {
    expect(decode(event('c', null, { id: 1 }, source))[0].position).toEqual(position)
  })

  test("leaves Flink CDC's and the topic router's additions out of the key", () => {
    const create = event('c', null, { id: 1 }, { db: 'farm', table: 'goats' })
    expect(decode(create, { TableId: 'farm.goats', id: 1 })).toEqual([
      { op: '+I', row: { id: 1 }, table: 'farm.goats', key: ['id'] },
    ])
    expect(decode(null, { id: 1, __dbz__physicalTableIdentifier: 'a.b' })[0].row).toEqual({ id: 1 })
    expect(decode(create, 'Struct{id=1}')[0].key).toBeUndefined()
  })
})

describe('the schema wrapper', () => {
  test('serves interleaved tables in either field order, with one object for each', () => {
    const tables = [0, 1, 2].map((scale) => ({
      schema: envelopeSchema({ n: decimal(scale) }),
      payload: event('c', null, { n: unscaled(125n) }, { ...SOURCE, table: `t${scale}` }),
    }))
    const first = tables.map((value) => changes(value)[0])
    const again = tables.map(({ schema, payload }) => changes({ payload, schema })[0])
    expect(again.map(({ row }) => String(row))).toEqual(['{"n":"125"}', '{"n":"12.5"}', '{"n":"1.25"}'])
    for (const [i, { table }] of again.entries()) expect(table).toBe(first[i].table)
    expect(first[2].table.types.get('n')).toEqual({ kind: 'decimal', precision: 12, scale: 2 })
  })

  test('decodes keys, and the other key of a key change', () => {
    const columns = { day: named('int32', 'time.Date'), amount: decimal(2) }
    const wire = { day: 1, amount: unscaled(150n) }
    const key = { schema: struct(columns), payload: wire }
    const wrapped = (payload: object) => ({ schema: envelopeSchema(columns), payload })
    const other = { day: '1970-01-03', amount: '2.50' }
    expect(decode(null, key)[0].row).toEqual({ day: '1970-01-02', amount: '1.50' })
    expect(
      decode(wrapped(event('d', wire, null)), key, { '__debezium.newkey': '{"day":2,"amount":2.5}' })[0].otherKey,
    ).toEqual(other)
    const header = { schema: struct(columns), payload: { day: 2, amount: unscaled(250n) } }
    expect(decode(wrapped(event('c', null, wire)), key, { '__debezium.oldkey': header })[0].otherKey).toEqual(other)
  })
})

describe('placeholders', () => {
  test.each<[string, object, unknown]>([
    ['text', { type: 'string' }, PLACEHOLDER],
    ['bytea', { type: 'bytes' }, Buffer.from(PLACEHOLDER)],
    ['bytea as hex', { type: 'string' }, Buffer.from(PLACEHOLDER).toString('hex')],
    ['numeric', decimal(2), Buffer.from(PLACEHOLDER)],
    ['hstore', named('string', 'data.Json'), JSON.stringify({ [PLACEHOLDER]: PLACEHOLDER })],
    [
      'hstore as a map',
      { type: 'map', keys: { type: 'string' }, values: { type: 'string' } },
      { [PLACEHOLDER]: PLACEHOLDER },
    ],
    ['text[]', { type: 'array', items: { type: 'string' } }, [PLACEHOLDER]],
    ['bytea[]', { type: 'array', items: { type: 'bytes' } }, [Buffer.from(PLACEHOLDER)]],
    ['uuid[]', { type: 'array', items: named('string', 'data.Uuid') }, ['b68a35a7-17ad-35b3-af2a-ae46edb4545a']],
    ['date[]', { type: 'array', items: named('int32', 'time.Date') }, PLACEHOLDER_BYTES],
    [
      'numeric[]',
      { type: 'array', items: decimal(3) },
      PLACEHOLDER_BYTES.map((byte) => unscaled(1000n * BigInt(byte))),
    ],
  ])('are listed in a column of %s, with or without a schema', (_, schema, value) => {
    const payload = event('u', null, { id: 1, large: value })
    expect(decode(payload)[0].unavailable).toEqual(['large'])
    expect(decode({ schema: envelopeSchema({ large: schema }), payload })[0].unavailable).toEqual(['large'])
  })

  test('are not seen in values that only resemble them, nor in a snapshot', () => {
    const row = { a: `${PLACEHOLDER} `, b: [PLACEHOLDER, 'x'], c: PLACEHOLDER_BYTES.slice(1) }
    expect(decode(event('u', null, row))[0].unavailable).toBeUndefined()
    expect(decode(event('r', null, { a: PLACEHOLDER }))[0].unavailable).toBeUndefined()
  })

  test.each(['n/a', 'hex:6e2f61'])('follow the setting %s', async (placeholder) => {
    const own = await openFormat('debezium-json', { placeholder })
    expect(own.decode(event('u', null, { a: 'n/a', b: PLACEHOLDER, c: 'bi9h' }))[0].unavailable).toEqual(['a', 'c'])
  })
})

describe('flattened', async () => {
  const flat = await openFormat('debezium-flat-json')

  test("takes the added fields for facts, and keeps the table's own columns", () => {
    const added = '"__op":"u","__deleted":"false","__table":"goats","__lsn":70,"__source_ts_ms":5000,"__ts_ms":9'
    const [change] = flat.changes(`{"id":1,"__proto__":2,"__mine":"${PLACEHOLDER}",${added}}`, { id: 1 })
    expect(change.row?.names()).toEqual(['id', '__proto__', '__mine'])
    expect(change).toMatchObject({ op: 'update', position: [70], sourceTimeMs: 5000, unavailable: ['__mine'] })
    expect(change.table).toMatchObject({ name: 'goats', key: ['id'], style: 'cdc' })
  })

  test.each([{ __deleted: 'true' }, { __deleted: true }, { __op: 'd' }])('deletes on %j', (mark) => {
    expect(flat.decode({ id: 1, ...mark })).toEqual([{ op: '-D', row: { id: 1 } }])
  })

  test('deletes on a tombstone, and says so where it cannot', async () => {
    expect(flat.decode(null, { id: 1 })).toEqual([{ op: 'tombstone', row: { id: 1 }, key: ['id'] }])
    expect([flat.decode(null), flat.decode(null), flat.warnings.length]).toEqual([[], [], 1])
    expect(() => flat.decode(null, '7')).toThrow(/key-column/)
    const keyed = await openFormat('debezium-flat-json', { 'key-column': 'id' })
    expect(['7', 'G7', '"7"'].map((key) => keyed.decode(null, key)[0].row.id)).toEqual([7, 'G7', '7'])
  })

  test('decodes by the schema', () => {
    const schema = struct({ born: named('int32', 'time.Date'), __deleted: { type: 'string' } })
    const [change] = flat.changes({ schema, payload: { born: 365, __deleted: 'false' } })
    expect([String(change.row), [...change.table.types.keys()]]).toEqual(['{"born":"1971-01-01"}', ['born']])
  })
})
