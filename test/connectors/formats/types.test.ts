import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { parseColumnType } from '../../../connectors/formats/index.ts'
import { decodeBase64 } from '../../../connectors/formats/types/base64.ts'
import { damaged, SEEDED } from '../../changelog/json-arbitraries.ts'
import { decimal, envelopeSchema, named, openFormat, SOURCE, struct, unscaled } from './harness.ts'

const { decode } = await openFormat('debezium-json')
const create = (value: unknown) => ({ op: 'c', source: SOURCE, after: { value } })
const bySchema = (schema: object, value: unknown) =>
  decode({ schema: envelopeSchema({ value: schema }), payload: create(value) })[0].row.value
const connect = (type: string, name: string) => ({ type, name: `org.apache.kafka.connect.data.${name}` })
const VARIABLE = named('struct', 'data.VariableScaleDecimal')

function decimalText(digits: bigint, scale: number) {
  if (scale <= 0) return String(digits * 10n ** BigInt(-scale))
  const [size, unit] = [digits < 0n ? -digits : digits, 10n ** BigInt(scale)]
  return `${digits < 0n ? '-' : ''}${size / unit}.${String(size % unit).padStart(scale, '0')}`
}

describe('by the schema', () => {
  test('decimals are exact, in each form that they travel in', () => {
    const digits = fc.oneof(fc.bigInt(-300n, 300n), fc.bigInt(-(2n ** 56n), 2n ** 56n), fc.bigInt())
    fc.assert(
      fc.property(digits, fc.integer({ min: -3, max: 20 }), (value, scale) => {
        const expected = decimalText(value, scale)
        expect(bySchema(decimal(scale), unscaled(value))).toBe(expected)
        expect(bySchema(VARIABLE, { value: unscaled(value), scale })).toBe(expected)
        const asNumber = JSON.stringify({ schema: envelopeSchema({ value: decimal(scale) }), payload: create('#') })
        expect(decode(asNumber.replace('"#"', `${value}E${-scale}`))[0].row.value).toBe(expected)
      }),
      SEEDED,
    )
  })

  test('dates and timestamps agree with Date', () => {
    fc.assert(
      fc.property(
        fc.date({ noInvalidDate: true }),
        fc.date({ min: new Date(-9e12), max: new Date(9e12), noInvalidDate: true }),
        fc.nat(999_999),
        (any, near, nanos) => {
          const trimmed = (iso: string) => iso.replace(/\.?0*$/, '')
          expect(bySchema(named('int32', 'time.Date'), Math.floor(+any / 86_400_000))).toBe(
            any.toISOString().split('T')[0],
          )
          expect(bySchema(named('int64', 'time.Timestamp'), +any)).toBe(trimmed(any.toISOString().slice(0, -1)))
          expect(bySchema(named('int64', 'time.NanoTimestamp'), BigInt(+near) * 1_000_000n + BigInt(nanos))).toBe(
            trimmed(near.toISOString().slice(0, -1) + String(nanos).padStart(6, '0')),
          )
        },
      ),
      SEEDED,
    )
  })

  test.each<[object, unknown, unknown]>([
    [named('int64', 'time.MicroTimestamp'), -1, '1969-12-31T23:59:59.999999'],
    [named('int64', 'time.MicroTimestamp'), 9223372036825200000n, 'infinity'],
    [named('int64', 'time.Timestamp'), -9223372036832400000n, '-infinity'],
    [named('int32', 'time.Date'), 2_146_033_979, 'infinity'],
    [named('int32', 'time.Time'), 86_400_000, '24:00:00'],
    [named('int64', 'time.MicroTime'), -3_020_399_500_000, '-838:59:59.5'],
    [named('int64', 'time.NanoTime'), 1, '00:00:00.000000001'],
    [named('int64', 'time.MicroDuration'), 93_784_500_000, 'PT26H3M4.5S'],
    [named('int64', 'time.MicroDuration'), -3_600_000_000, 'PT-1H'],
    [named('int64', 'time.NanoDuration'), 0, 'PT0S'],
    [named('string', 'time.ZonedTimestamp'), '2024-05-06T07:08:09.100000Z', '2024-05-06T07:08:09.100000Z'],
    [named('string', 'time.IsoTimestamp'), '2024-05-06T07:08:09.1Z', '2024-05-06T07:08:09.1'],
    [named('string', 'time.IsoDate'), '2024-05-06Z', '2024-05-06'],
    [connect('int32', 'Date'), 59, '1970-03-01'],
    [connect('int32', 'Time'), 61_001, '00:01:01.001'],
    [connect('int64', 'Timestamp'), 1000, '1970-01-01T00:00:01'],
    [{ type: 'double' }, 'NaN', 'NaN'],
    [{ type: 'array', items: decimal(1) }, [[unscaled(5n)], null], [['0.5'], null]],
    [struct({ on: connect('int32', 'Date'), n: { type: 'int32' } }), { n: 0, on: 0 }, { n: 0, on: '1970-01-01' }],
    [{ type: 'map', keys: { type: 'string' }, values: decimal(1) }, { a: unscaled(5n) }, { a: '0.5' }],
    [{ type: 'map', keys: connect('int32', 'Date'), values: { type: 'int32' } }, [[0, 0]], [['1970-01-01', 0]]],
  ])('%j', (schema, wire, expected) => expect(bySchema(schema, wire)).toEqual(expected))

  test.each<[object, unknown]>([
    [decimal(2), 'not base64!'],
    [decimal(2), ''],
    [VARIABLE, { scale: 2_000_000_000, value: 'AQ==' }],
    [VARIABLE, { scale: 1 }],
    [named('int32', 'time.Date'), 1.5],
    [named('int32', 'time.Date'), true],
  ])('a value that its type cannot hold is bad data, by its column: %j %j', (schema, wire) => {
    expect(() => bySchema(schema, wire)).toThrow(/^column "value": /)
  })
})

describe('declared', () => {
  const declared = async (type: string, value: unknown, format = 'debezium-json') => {
    const opened = await openFormat(format, { types: { value: type } })
    return opened.decode(format === 'debezium-json' ? create(value) : { value })[0].row.value
  }

  test.each<[string, unknown, unknown]>([
    ['decimal(12,2)', 'B88=', '19.99'],
    ['NUMERIC(12, 2)', 7, '7.00'],
    ['decimal(12,2)', '1.23450', '1.2345'],
    ['decimal', '1234', '1234'],
    ['decimal', 'NEGATIVE_INFINITY', '-Infinity'],
    ['date[]', [0, '2024-01-02'], ['1970-01-01', '2024-01-02']],
    ['timestamp(us)', 1_500_000, '1970-01-01T00:00:01.5'],
    ['timestamp(3)', 1500, '1970-01-01T00:00:01.5'],
    ['timestamptz(s)', 60, '1970-01-01T00:01:00Z'],
    ['timestamp', '2024-01-02 03:04:00.500', '2024-01-02T03:04:00.5'],
    ['timestamptz', '2024-01-02 03:04:10+02', '2024-01-02T03:04:10+02:00'],
    ['bigint', '009007199254740993', 9007199254740993n],
    ['double', '1.5', 1.5],
    ['boolean', 1, true],
    ['json', { a: 1 }, '{"a":1}'],
  ])('%s reads %j', async (type, wire, expected) => expect(await declared(type, wire)).toEqual(expected))

  test('only Connect sends base64', async () => {
    expect(await declared('decimal(6,0)', '1234', 'upsert-json')).toBe('1234')
  })

  test.each<[string, unknown, RegExp]>([
    ['timestamp', 1_700_000_000, /Declare its unit/],
    ['timestamptz', '2024-01-02 03:04:05', /needs a zone/],
    ['decimal(6,0)', '123', /"decimal" alone/],
    ['int', '1.5', /is no int32/],
  ])('%s does not guess at %j', (type, wire, cause) => expect(declared(type, wire)).rejects.toThrow(cause))

  test("fill in where a schema's type is plain, and only there", async () => {
    const opened = await openFormat('debezium-json', { types: { a: 'decimal', b: 'decimal' } })
    const schema = envelopeSchema({ a: { type: 'string' }, b: decimal(2) })
    const [change] = opened.changes({ schema, payload: { op: 'c', after: { a: '1e2', b: 'B88=' } } })
    expect([String(change.row), change.table.types.get('a')?.kind]).toEqual(['{"a":"100","b":"19.99"}', 'decimal'])
  })

  test.each(['money', 'decimal(0)', 'decimal(a)', 'date(3)', 'timestamp(days)', '', '[]'])('%j is no type', (text) => {
    expect(() => parseColumnType(text)).toThrow(expect.objectContaining({ code: 'CONFIG' }))
  })
})

test('base64 is read as Node reads it, where it is base64', () => {
  fc.assert(
    fc.property(damaged(fc.base64String()), (text) => {
      const isSound = /^(?:[A-Za-z\d+/]{4})*(?:[A-Za-z\d+/]{2}==|[A-Za-z\d+/]{3}=)?$/.test(text.toString())
      expect(decodeBase64(text, 0, text.length)?.copy()).toEqual(
        isSound ? Buffer.from(text.toString(), 'base64') : undefined,
      )
    }),
    SEEDED,
  )
})
