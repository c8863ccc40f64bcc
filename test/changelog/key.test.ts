import fc from 'fast-check'
import { expect, test } from 'vitest'
import { type ColumnTypes, NO_TYPES } from '../../src/changelog/columns.ts'
import { parseRow } from '../../src/changelog/json-reader.ts'
import { encodeKeyPart, KeyEncoder, keyJson } from '../../src/changelog/key.ts'
import { canonicalJson, parseValue } from '../../src/changelog/values.ts'
import { LIMITS } from '../../src/support/limits.ts'
import { choices, number, SEEDED, spell, value } from './json-arbitraries.ts'

const KEY = ['a', 'b']
const encode = (json: string, types = NO_TYPES) =>
  new KeyEncoder(KEY, 'key', { allowsNull: true }).encode(parseRow(Buffer.from(json)), types)
const canonical = (json: string) => canonicalJson(parseValue(Buffer.from(json)))

test('equal keys have equal bytes, and the bytes give the values back, so that no two keys collide', () => {
  fc.assert(
    fc.property(value, value, choices, (a, b, choose) => {
      const [one, other] = [0, 1].map(() => spell(new Map(Object.entries({ a, b })), choose))
      expect(encode(one)).toEqual(encode(other))
      expect(canonical(keyJson({ key: KEY, types: NO_TYPES }, encode(one)))).toBe(canonical(one))
    }),
    SEEDED,
  )
})

test('numbers and typed decimals sort by value, whatever column follows', () => {
  const types: ColumnTypes = new Map([['a', { kind: 'decimal' }]])
  fc.assert(
    fc.property(number, number, choices, (x, y, choose) => {
      const [left, right] = [x, y].map(({ digits, power }) => digits * 10n ** BigInt(power + 400))
      fc.pre(left !== right)
      const keys = [encode(`{"a":${spell(x, choose)},"b":"z"}`), encode(`{"a":"${spell(y, choose)}","b":0}`, types)]
      expect(keys[0].compare(keys[1])).toBe(left < right ? -1 : 1)
    }),
    SEEDED,
  )
})

test('strings sort by code point, whatever column follows', () => {
  const short = fc.string({ unit: fc.constantFrom('\0', '\x01', 'a', 'é', '\uffff', '😀'), maxLength: 4 })
  fc.assert(
    fc.property(short, short, (x, y) => {
      fc.pre(x !== y)
      const keys = [encode(JSON.stringify({ a: x, b: ['z'] })), encode(JSON.stringify({ a: y, b: null }))]
      expect(keys[0].compare(keys[1])).toBe(Buffer.from(x).compare(Buffer.from(y)))
    }),
    SEEDED,
  )
})

test('a string is not the number that it spells, unless its column is a decimal', () => {
  expect(encodeKeyPart('"1"', false)).not.toEqual(encodeKeyPart('1', false))
  expect(encodeKeyPart('"1.50"', true)).toEqual(encodeKeyPart('1.5', true))
})

test.each([
  ['{"a":null}', /"a" is null/],
  ['{"b":1}', /"a" is missing/],
  [`{"a":"${'x'.repeat(LIMITS.keyBytes)}"}`, /longer than the limit/],
])('refuses a key that is no key (%#)', (json, cause) => {
  expect(() => new KeyEncoder(['a'], 'key').encode(parseRow(Buffer.from(json)), NO_TYPES)).toThrow(cause)
})
