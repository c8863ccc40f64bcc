import avro from 'avsc'
import fc from 'fast-check'
import { afterAll, describe, expect, test } from 'vitest'
import { parseRow } from '../../../src/changelog/json-reader.ts'
import { damaged, SEEDED } from '../../changelog/json-arbitraries.ts'
import { openFormat, SOURCE, STAMP, unscaled } from './harness.ts'
import { startRegistry } from './registry-server.ts'

const registry = await startRegistry()
afterAll(() => registry.close())
const open = (format: string, options = {}) => openFormat(format, { registry: { url: registry.url }, ...options })

const record = (name: string, fields: Record<string, unknown>) => ({
  type: 'record',
  name,
  fields: Object.entries(fields).map(([field, type]) => ({ name: field, type })),
})
const optional = (type: unknown) => ['null', type]
const connect = (type: string, name: string, more = {}) => ({ type, 'connect.name': name, ...more })
const EXACT_LONG = avro.types.LongType.__with({
  fromBuffer: (bytes: Buffer) => bytes.readBigInt64LE(),
  toBuffer: (value: bigint | number) => Buffer.from(new BigInt64Array([BigInt(value)]).buffer),
  isValid: (value: unknown) => typeof value === 'bigint' || Number.isInteger(value),
  fromJSON: BigInt,
  toJSON: Number,
  compare: () => 0,
})

/** Registers a schema, and gives what frames values of it, as avsc encodes them. */
function register(schema: any) {
  const frame = Buffer.from([0, 0, 0, 0, registry.add(schema)])
  const type = avro.Type.forSchema(schema, { registry: { long: EXACT_LONG } })
  return (value: unknown) => Buffer.concat([frame, type.toBuffer(value)])
}

describe('values', async () => {
  const upserts = await open('upsert-avro')
  const write = register(
    record('All', {
      flag: 'boolean',
      int: 'int',
      long: 'long',
      double: 'double',
      text: 'string',
      bytes: 'bytes',
      pair: { type: 'fixed', name: 'Pair', size: 2 },
      suit: { type: 'enum', name: 'Suit', symbols: ['A', 'B'] },
      either: ['null', 'string', 'int'],
      map: { type: 'map', values: { type: 'array', items: optional('int') } },
      chain: optional(record('Link', { next: optional('Link') })),
    }),
  )
  const text = fc.oneof(fc.string({ unit: 'binary' }), fc.string({ unit: 'binary-ascii' }))
  const int = fc.integer()
  const all = fc.record({
    flag: fc.boolean(),
    int,
    long: fc.oneof(
      fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n),
      fc.bigInt(-(2n ** 54n), 2n ** 54n),
      fc.bigInt(-5n, 5n).map((n) => n - 2n ** 53n),
    ),
    double: fc
      .double()
      .filter((value) => !Object.is(value, -0) && !(Math.abs(value) > 2 ** 53 && Math.abs(value) < 1e21)),
    text,
    bytes: fc.uint8Array().map((bytes) => Buffer.from(bytes)),
    pair: fc.constant(Buffer.from([1, 255])),
    suit: fc.constantFrom('A', 'B'),
    either: fc.oneof(fc.constant(null), text, int),
    map: fc.dictionary(fc.stringMatching(/^[a-c"]*$/), fc.array(fc.option(int)), { noNullPrototype: true }),
    chain: fc.constantFrom(null, { next: { next: null } }),
  })

  test('are read as avsc wrote them', async () => {
    await fc.assert(
      fc.asyncProperty(all, async (value) => {
        const [{ row }] = await upserts.fetchAndDecode(write(value))
        const built = upserts.changes(write(value))[0].row!
        expect(built.hash).toBe(parseRow(Buffer.from(String(built))).hash)
        expect({ ...row, long: BigInt(row.long), double: Number(row.double) }).toEqual({
          ...value,
          bytes: value.bytes.toString('base64'),
          pair: 'Af8=',
        })
      }),
      SEEDED,
    )
  })

  test('that are damaged are bad data, or else some row', async () => {
    const frame = write(fc.sample(all, { seed: 1, numRuns: 1 })[0]).subarray(0, 5)
    await fc.assert(
      fc.asyncProperty(damaged(all.map((value) => write(value).subarray(5))), async (body) => {
        const outcome = await upserts.fetchAndDecode(Buffer.concat([frame, body])).catch((error) => error.code)
        if (outcome !== 'BAD_DATA') expect(Object.keys(outcome[0].row)).toHaveLength(11)
      }),
      SEEDED,
    )
  })

  test('that nest or repeat without end are refused', async () => {
    const endless = async (schema: object, body: number[]) =>
      upserts.fetchAndDecode(Buffer.from([0, 0, 0, 0, registry.add(schema), ...body]))
    await expect(endless(record('Loop', { next: 'Loop' }), [])).rejects.toThrow(/nest deeper/)
    const nulls = record('Many', { items: { type: 'array', items: 'null' } })
    await expect(endless(nulls, [0xfe, 0xff, 0xff, 0xff, 0xff, 0x7f])).rejects.toThrow(/items/)
  })

  test.each<[unknown, unknown, unknown]>([
    ['float', 0.1, 0.1],
    ['float', Number.NEGATIVE_INFINITY, '-Infinity'],
    [{ type: 'bytes', logicalType: 'decimal', precision: 9, scale: 2 }, unscaled(-505n), '-5.05'],
    [{ type: 'fixed', name: 'D', size: 2, logicalType: 'decimal', precision: 4 }, Buffer.from([1, 0]), '256'],
    [
      record('io.debezium.data.VariableScaleDecimal', { scale: 'int', value: 'bytes' }),
      { scale: 3, value: unscaled(125n) },
      '0.125',
    ],
    [{ type: 'array', items: { type: 'int', logicalType: 'date' } }, [1], ['1970-01-02']],
    [{ type: 'long', logicalType: 'timestamp-micros' }, 1, '1970-01-01T00:00:00.000001Z'],
    [{ type: 'long', logicalType: 'local-timestamp-millis' }, 1, '1970-01-01T00:00:00.001'],
    [
      connect('long', 'org.apache.kafka.connect.data.Timestamp', { logicalType: 'timestamp-millis' }),
      0,
      '1970-01-01T00:00:00',
    ],
    [connect('long', 'io.debezium.time.NanoTimestamp'), -1, '1969-12-31T23:59:59.999999999'],
    [connect('string', 'io.debezium.time.IsoTime'), '01:02:03Z', '01:02:03'],
  ])('of %j are spelled as their type has it', async (type, value, expected) => {
    const [{ row }] = await upserts.fetchAndDecode(register(record('One', { value: optional(type) }))({ value }))
    expect(row.value).toEqual(expected)
  })
})

describe('debezium-avro', async () => {
  const { fetchAndDecode } = await open('debezium-avro', { types: { price: 'decimal(6,2)' } })
  const day = connect('int', 'io.debezium.time.Date')
  const images = {
    before: optional(record('Value', { day, price: 'string', days: optional({ type: 'array', items: day }) })),
    after: optional('Value'),
  }
  const source = record('Source', {
    connector: 'string',
    db: 'string',
    schema: optional('string'),
    table: 'string',
    lsn: optional('long'),
    ts_ms: 'long',
  })
  const write = register(
    record('Envelope', { ...images, source, op: 'string', transaction: optional(record('Block', { id: 'string' })) }),
  )
  const key = register(record('Key', { day }))
  const event = (op: string, before: object | null, after: object | null) =>
    write({ op, before, after, source: SOURCE, transaction: { id: '1' } })
  const [wire, row] = [
    { day: 0, price: '1.5', days: null },
    { day: '1970-01-01', price: '1.50', days: null },
  ]

  test('gives what the same events give in JSON', async () => {
    const facts = { ...STAMP, key: ['day'] }
    expect(await fetchAndDecode(event('u', wire, wire), key(wire))).toEqual([
      { op: 'update', before: row, row, ...facts },
    ])
    expect(await fetchAndDecode(event('d', wire, null), key(wire), { '__debezium.newkey': '{"day":1}' })).toEqual([
      { op: '-D', row, otherKey: { day: '1970-01-02' }, ...facts },
    ])
    expect(await fetchAndDecode(event('t', null, null))).toEqual([{ op: 'truncate', ...STAMP }])
    expect(await fetchAndDecode(null, key(wire))).toEqual([{ op: 'tombstone', row: { day: row.day }, key: ['day'] }])
    expect(await fetchAndDecode(register(record('Heartbeat', { ts_ms: 'long' }))({ ts_ms: 1 }))).toEqual([])
  })

  test('lists placeholders', async () => {
    const text = '__debezium_unavailable_value'
    const [change] = await fetchAndDecode(event('u', null, { day: 0, price: text, days: [...Buffer.from(text)] }))
    expect(change.unavailable).toEqual(['price', 'days'])
  })

  test("reads Flink's envelope, and keys in JSON", async () => {
    const flink = register(record('Flink', { ...images, op: optional('string') }))
    expect(await fetchAndDecode(flink({ before: wire, after: null, op: 'd' }))).toEqual([
      { op: '-D', row, mayPrecedeAdd: true },
    ])
    expect((await fetchAndDecode(event('c', null, wire), { day: 0 }))[0].key).toEqual(['day'])
  })

  test('and the other Avro formats name each other', async () => {
    const flat = register(record('Flat', { id: 'int', __deleted: optional('string') }))({ id: 1, __deleted: 'true' })
    const [flats, upserts] = [await open('debezium-flat-avro'), await open('upsert-avro')]
    expect(await flats.fetchAndDecode(flat)).toEqual([{ op: '-D', row: { id: 1 } }])
    await expect(fetchAndDecode(flat)).rejects.toThrow(/seems to be debezium-flat-avro/)
    await expect(fetchAndDecode({ op: 'c', after: {} })).rejects.toThrow(/seems to be debezium-json/)
    await expect(upserts.fetchAndDecode(flat)).rejects.toThrow(/debezium-flat-avro/)
    await expect(flats.fetchAndDecode(event('c', null, wire))).rejects.toThrow(/of debezium-avro/)
  })
})

test('a damaged key is refused, also where only its names are needed', async () => {
  const { fetchAndDecode } = await open('upsert-avro')
  const row = register(record('Goat', { name: 'string' }))({ name: 'Nanny' })
  expect(await fetchAndDecode(row, row)).toEqual([{ op: 'update', row: { name: 'Nanny' }, key: ['name'] }])
  await expect(fetchAndDecode(row, row.subarray(0, -1))).rejects.toThrow("in the message's key, not valid Avro")
  await expect(fetchAndDecode(row, Buffer.concat([row, row]))).rejects.toThrow('bytes are left')
})

test('a plain Avro key deletes once its column is named', async () => {
  const { fetchAndDecode } = await open('upsert-avro', { 'key-column': 'id' })
  expect(await fetchAndDecode(null, register(optional('long'))(7))).toEqual([
    { op: 'tombstone', row: { id: 7 }, key: ['id'] },
  ])
})
