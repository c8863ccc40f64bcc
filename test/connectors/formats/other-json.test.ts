import { describe, expect, test } from 'vitest'
import { openFormat } from './harness.ts'

describe('canal-json', async () => {
  const { decode, changes, warnings } = await openFormat('canal-json')
  const base = { database: 'farm', table: 'goats', pkNames: ['id'], es: 5000, isDdl: false }
  const facts = { table: 'farm.goats', key: ['id'], sourceTimeMs: 5000 }

  test("rebuilds each row's old image, where null is not absent", () => {
    const data = [
      { id: '1', name: 'Bo', age: '2' },
      { id: '3', name: null, age: '4' },
    ]
    expect(decode({ old: [{ name: null }, { id: '2' }], data, ...base, type: 'UPDATE' })).toEqual([
      { op: 'update', row: data[0], before: { id: '1', name: null, age: '2' }, ...facts },
      { op: 'update', row: data[1], before: { id: '2', name: null, age: '4' }, ...facts },
    ])
  })

  test('truncates, passes over other DDL, and warns of a drop', () => {
    const ddl = (type: string) => decode({ ...base, data: null, pkNames: null, isDdl: true, type, sql: '...' })
    expect(ddl('TRUNCATE')).toEqual([{ op: 'truncate', table: 'farm.goats', sourceTimeMs: 5000 }])
    expect([...['ALTER', 'QUERY', 'SOMETHING_NEW', 'ERASE'].flatMap(ddl), warnings.length]).toEqual([1])
  })

  test('types only the columns whose strings spell their type', () => {
    const mysqlType = { id: 'int(11)', price: 'decimal(8,2) unsigned', name: 'VARCHAR(9)', born: 'date' }
    const [change] = changes({ ...base, mysqlType, type: 'INSERT', data: [{ id: '1', price: '1.5' }] })
    expect(String(change.row)).toBe('{"id":"1","price":"1.5"}')
    expect(Object.fromEntries(change.table.types)).toEqual({
      price: { kind: 'decimal', precision: 8, scale: 2 },
      name: { kind: 'string' },
    })
  })

  test.each([
    [{ type: 'INSERT', data: null }, /no list of rows/],
    [{ type: 'UPDATE', data: [{}, {}], old: [{}] }, /"old" has 1/],
    [{ type: 'UPSERT', data: [{}] }, /"type" is "UPSERT"/],
  ])('refuses %j', (value, cause) => expect(() => decode({ ...base, ...value })).toThrow(cause))
})

describe('maxwell-json', async () => {
  const { decode } = await openFormat('maxwell-json')
  const base = { database: 'farm', table: 'goats', ts: 5 }

  test('rebuilds the old image, and reads the position', () => {
    const update = { ...base, type: 'update', position: 'bin.000007:120', data: { id: 2, v: 'b' }, old: { id: 1 } }
    expect(decode({ ...update, primary_key_columns: ['id'] })).toEqual([
      {
        op: 'update',
        row: update.data,
        before: { id: 1, v: 'b' },
        table: 'farm.goats',
        key: ['id'],
        position: [7, 120],
        sourceTimeMs: 5000,
      },
    ])
  })

  test("finds the key's columns in the message's key", () => {
    const insert = { ...base, type: 'bootstrap-insert', data: { GoatId: 1, v: 'a' } }
    expect(decode(insert, { database: 'farm', table: 'goats', 'pk.goatid': 1 })[0].key).toEqual(['GoatId'])
    expect(decode(insert, { database: 'farm', table: 'goats', _uuid: 'x' })[0].key).toBeUndefined()
  })

  test.each(['bootstrap-start', 'bootstrap-complete', 'table-create', 'table-drop', 'database-alter'])(
    'passes over %s',
    (type) => {
      expect(decode({ ...base, type, data: {}, old: { columns: [] } })).toEqual([])
    },
  )
})

describe('ogg-json', async () => {
  const { decode } = await openFormat('ogg-json')
  const base = {
    table: 'FARM.GOATS',
    primary_keys: ['ID'],
    pos: '00000000030000001444',
    op_ts: '1970-01-01 00:00:05.000361',
  }
  const facts = { table: 'FARM.GOATS', key: ['ID'], position: [3, 1444], sourceTimeMs: 5000 }

  test('takes an update for partial, with what the old image adds', () => {
    expect(decode({ ...base, op_type: 'U', before: {}, after: { ID: 1, AGE: null } })).toEqual([
      { op: 'update', row: { ID: 1, AGE: null }, isPartial: true, ...facts },
    ])
    expect(decode({ ...base, op_type: 'U', before: { ID: 1, AGE: 2 }, after: { ID: 9 } })[0]).toMatchObject({
      row: { ID: 9, AGE: 2 },
      before: { ID: 1, AGE: 2 },
    })
  })

  test('truncates', () => expect(decode({ ...base, op_type: 'T' })).toEqual([{ op: 'truncate', ...facts }]))

  test('refuses a delete of nothing', () =>
    expect(() => decode({ ...base, op_type: 'D' })).toThrow(/"before" holds no row/))
})

describe('upsert-json', async () => {
  const { decode } = await openFormat('upsert-json')

  test("upserts and deletes by the message's key, and adds its columns where the value lacks them", () => {
    expect(decode({ v: 'a' }, { id: 1 })).toEqual([{ op: 'update', row: { id: 1, v: 'a' }, key: ['id'] }])
    expect(decode(null, { id: 1 })).toEqual([{ op: 'tombstone', row: { id: 1 }, key: ['id'] }])
    expect(() => decode(null)).toThrow(/no key/)
  })

  test.each([
    { schema: { type: 'sports' }, payload: { a: 1 } },
    { payload: { a: 1 }, schema: null, id: 1 },
    { id: 1, type: 'click', data: { x: 1 }, source: 'web' },
    { id: 1, op: 'c', before: 3, after: 4 },
  ])('keeps a row that only resembles an envelope: %j', (row) => expect(decode(row)[0].row).toEqual(row))
})
