import { isUtf8 } from 'node:buffer'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { isJson, JsonReader, OTHER_FIELD, parseRow, Vocabulary } from '../../src/changelog/json-reader.ts'
import { Literal } from '../../src/changelog/literal.ts'
import { Name, type Row } from '../../src/changelog/row.ts'
import { RowBuilder } from '../../src/changelog/row-builder.ts'
import { viewOf } from '../../src/support/bytes.ts'
import { LIMITS } from '../../src/support/limits.ts'
import { choices, damaged, row, SEEDED, scalar, spell, text, value } from './json-arbitraries.ts'

const BAD_DATA = expect.objectContaining({ code: 'BAD_DATA' })
const hashOf = (json: string) => new JsonReader().reset(Buffer.from(json)).skipValue()
const rowOf = (json: string) => parseRow(Buffer.from(json))

function isValid(bytes: Buffer) {
  try {
    JSON.parse(bytes.toString())
    return isUtf8(bytes)
  } catch {
    return false
  }
}

function factsOf(found: Row) {
  const fields = found.names().map((name, i) => [name, found.nameHash(i), found.valueJson(i), found.valueHash(i)])
  return { hash: found.hash, fields }
}

describe('the scanner', () => {
  test('accepts exactly what JSON.parse does, and reads nothing outside its range', () => {
    const spelled = fc.tuple(value, choices).map(([model, choose]) => spell(model, choose))
    const around = fc.constantFrom('', '"', '1234', 'ull}', '"}]')
    fc.assert(
      fc.property(damaged(spelled), around, (bytes, noise) => {
        fc.pre(!/[eE][+-]?\d{10}/.test(bytes.toString()))
        const padded = Buffer.concat([Buffer.from(noise), bytes, Buffer.from(noise)])
        expect(isJson(padded, noise.length, noise.length + bytes.length)).toBe(isValid(bytes))
      }),
      { ...SEEDED, numRuns: 5000 },
    )
  })

  test('passes over values and reads numbers just where it accepts them', () => {
    const spelled = fc.tuple(scalar, choices).map(([model, choose]) => spell(model, choose))
    const whole = fc.bigInt(0n, 10n ** 17n).map(String)
    const attempt = (bytes: Buffer, take: (json: JsonReader) => unknown) => {
      const json = new JsonReader().reset(Buffer.concat([bytes, Buffer.from('1"')]), 0, bytes.length)
      try {
        return [take(json), json.finish()].slice(0, 1)
      } catch {
        return undefined
      }
    }
    fc.assert(
      fc.property(damaged(fc.oneof(spelled, whole)), (bytes) => {
        const parsed = isJson(bytes) ? JSON.parse(bytes.toString()) : undefined
        expect(attempt(bytes, (json) => json.passValue()) !== undefined).toBe(isJson(bytes))
        expect(attempt(bytes, (json) => json.readNumber())).toEqual(typeof parsed === 'number' ? [parsed] : undefined)
      }),
      { ...SEEDED, numRuns: 4000 },
    )
  })

  test('hashes every spelling of a value alike', () => {
    fc.assert(
      fc.property(
        value,
        choices,
        choices,
        (model, one, other) => hashOf(spell(model, one)) === hashOf(spell(model, other)),
      ),
      SEEDED,
    )
  })

  test('tells near values apart', () => {
    const near =
      '1 "1" -1 10 0.1 0 null "" [] {} [1,2] [2,1] {"a":1,"b":2} {"a":2,"b":1} 9007199254740993 9007199254740992'
    expect(new Set(near.split(' ').map(hashOf)).size).toBe(near.split(' ').length)
  })

  test('holds to its limits', () => {
    const nested = (depth: number) => '['.repeat(depth) + ']'.repeat(depth)
    const wide = (count: number) => `{${Array.from({ length: count }, (_, i) => `"c${i}":0`)}}`
    expect(isJson(Buffer.from(nested(LIMITS.nestingDepth)))).toBe(true)
    expect(() => hashOf(nested(100_000))).toThrow(/nest deeper/)
    expect(() => hashOf('1e99999999999')).toThrow(/exponent/)
    expect(rowOf(wide(LIMITS.columns)).name(LIMITS.columns - 1)).toBe(`c${LIMITS.columns - 1}`)
    for (const count of [LIMITS.columns + 1, 5 * LIMITS.columns])
      expect(() => rowOf(wide(count))).toThrow(/more columns/)
  })
})

describe('the reader', () => {
  test('finds each field of a row, whatever rows it has read before', () => {
    fc.assert(
      fc.property(row, choices, (model, choose) => {
        const json = spell(model, choose)
        for (const found of [rowOf(json), rowOf(json)]) {
          expect(found.toString()).not.toMatch(/[\r\n]/)
          expect(found.hash).toBe(hashOf(json))
          expect(found.names().toSorted()).toEqual([...model.keys()].sort())
          for (const [name, expected] of Object.entries(JSON.parse(json))) {
            expect(JSON.stringify(JSON.parse(found.valueJson(found.find(new Name(name)))))).toBe(
              JSON.stringify(expected),
            )
          }
        }
      }),
      SEEDED,
    )
  })

  test('refuses a damaged row just after a sound one of the same columns', () => {
    const sound = '{"id":1, "name":"a","a long column name":[true],"nothing":null}'
    fc.assert(
      fc.property(damaged(fc.constant(sound)), (bytes) => {
        rowOf(sound)
        if (isValid(bytes)) expect(JSON.parse(parseRow(bytes).toString())).toEqual(JSON.parse(bytes.toString()))
        else expect(() => parseRow(bytes)).toThrow(BAD_DATA)
      }),
      { ...SEEDED, numRuns: 3000 },
    )
  })

  test('refuses a column that comes twice, however it is spelled and however often', () => {
    for (const json of ['{"a":1,"b":2,"\\u0061":3}', '{"a":1,"b":2,"b":3}', '{"a":1,"b":2,"b":3}']) {
      expect(() => rowOf(json)).toThrow(/twice/)
    }
  })

  test("names an envelope's fields from its vocabulary", () => {
    const known = ['id', '__proto__', '', 'a']
    const words = new Vocabulary(known)
    const json = new JsonReader()
    fc.assert(
      fc.property(row, choices, (model, choose) => {
        const found = []
        json.reset(Buffer.from(spell(model, choose))).enterObject()
        for (let field = json.nextField(words); field !== undefined; field = json.nextField(words)) {
          found.push(field)
          json.skipValue()
        }
        json.finish()
        expect(found.sort()).toEqual(
          [...model.keys()].map((name) => (known.includes(name) ? name : OTHER_FIELD)).sort(),
        )
      }),
      SEEDED,
    )
  })
})

test('a built row is just as its text would be read', () => {
  const builder = new RowBuilder()
  fc.assert(
    fc.property(row, choices, (model, choose) => {
      const source = rowOf(spell(model, choose))
      builder.begin().name('left unfinished')
      builder.begin()
      for (const [field, name] of source.names().entries()) {
        if (choose(3) === 0) {
          builder.fieldFrom(source, field)
          continue
        }
        if (choose(2)) builder.name(name)
        else builder.nameFrom(source, field)
        if (choose(2)) builder.valueFrom(source, field)
        else builder.json(` ${spell(model.get(name)!, choose)} `)
      }
      const built = builder.finish()
      expect(built.hash).toBe(source.hash)
      expect(built.toString()).not.toMatch(/[\r\n]/)
      expect(factsOf(built)).toEqual(factsOf(rowOf(built.toString())))
      expect(factsOf(builder.copy(source.view, source.start, source.end))).toEqual(factsOf(source))
    }),
    SEEDED,
  )
  expect(() => builder.begin().name('a').json('1 2').finish()).toThrow(BAD_DATA)
  expect(() => builder.begin().name('a').json('1').name('a').json('2').finish()).toThrow(/twice/)
})

test('a literal is found exactly where its bytes are', () => {
  const json = fc.array(text, { maxLength: 3 }).map((parts) => JSON.stringify(parts.join('')).slice(1))
  fc.assert(
    fc.property(
      json.chain((own) => fc.tuple(fc.constant(Buffer.from(own)), damaged(fc.constant(own)))),
      ([own, other]) =>
        new Literal(viewOf(own)).isAt(viewOf(other), 0, other.length) === other.subarray(0, own.length).equals(own),
    ),
    SEEDED,
  )
})
