import fc from 'fast-check'
import { expect, test } from 'vitest'
import { canonicalJson, ExactNumber, parseValue, stringifyValue } from '../../src/changelog/values.ts'
import { choices, type Model, SEEDED, spell, value } from './json-arbitraries.ts'

const parse = (json: string) => parseValue(Buffer.from(json))

function canonical(model: Model): string {
  if (model === null || typeof model !== 'object') return JSON.stringify(model)
  if (Array.isArray(model)) return `[${model.map(canonical)}]`
  if (model instanceof Map) {
    return `{${[...model.keys()].sort().map((name) => `${JSON.stringify(name)}:${canonical(model.get(name)!)}`)}}`
  }
  return model.digits === 0n ? '0' : `${model.digits}e${model.power}`
}

test('every spelling of a value has its one canonical text, also after it is printed and parsed again', () => {
  fc.assert(
    fc.property(value, choices, (model, choose) => {
      const parsed = parse(spell(model, choose))
      expect(canonicalJson(parsed)).toBe(canonical(model))
      expect(canonicalJson(parse(stringifyValue(parsed)))).toBe(canonical(model))
    }),
    SEEDED,
  )
})

test('values that doubles hold parse as JSON.parse has them', () => {
  fc.assert(
    fc.property(fc.json(), (json) => {
      fc.pre(!/\d{16}/.test(json))
      expect(parse(json)).toEqual(JSON.parse(json))
    }),
    SEEDED,
  )
})

test('no number is rounded', () => {
  expect(parse('[9007199254740993,0.1,0.10000000000000000001,1e400]')).toEqual([
    9007199254740993n,
    0.1,
    new ExactNumber('0.10000000000000000001'),
    new ExactNumber('1e400'),
  ])
})

test('__proto__ is a field like any other', () => {
  const parsed = parse('{"__proto__":{"admin":true}}') as any
  expect([Object.keys(parsed), parsed.admin]).toEqual([['__proto__'], undefined])
})

test('a number that looks like a stand-in stays itself, and so does one in a string', () => {
  const json =
    '{"__proto__":1e400,"a":[1000000000000000,1e15,-1e15,999999999999999],"b":"\\"1e400","a2":9007199254740993}'
  expect(stringifyValue(parse(json))).toBe(json.replaceAll('1e15', '1000000000000000'))
})

test.each([
  ['{"a":}', 'expected a value at byte 6'],
  ['[012345678901234567890]', 'leading zero'],
  ['1e99999999999', 'exponent'],
  ['['.repeat(100_000) + ']'.repeat(100_000), 'nest deeper'],
  ['"\xff"', 'not valid UTF-8'],
  ['', 'expected a value'],
])('a text that is not sound is bad data (%#)', (json, cause) => {
  expect(() => parseValue(Buffer.from(json, 'latin1'))).toThrow(
    expect.objectContaining({ code: 'BAD_DATA', message: expect.stringContaining(cause) }),
  )
})
