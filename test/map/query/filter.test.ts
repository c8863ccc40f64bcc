import fc from 'fast-check'
import { expect, it } from 'vitest'
import type { TableShape } from '../../../src/changelog/columns.ts'
import { Indexes } from '../../../src/map/indexes/indexes.ts'
import { wholeKey } from '../../../src/map/indexes/value-index.ts'
import { ANY_KEY, encodeAnyKey, idOf } from '../../../src/map/keys.ts'
import { subjectOf } from '../../../src/map/query/attribute.ts'
import { rowFilter } from '../../../src/map/query/filter.ts'
import { parseWhere } from '../../../src/map/query/parse.ts'
import { printWhere } from '../../../src/map/query/print.ts'
import { encodeKey } from '../../../src/service/key-values.ts'
import { SEEDED } from '../../changelog/json-arbitraries.ts'
import { ATTRIBUTES, passes, predicates, rows } from './model.ts'

const KEY = encodeAnyKey(1)
const json = (row: unknown, indent = 0) => Buffer.from(JSON.stringify(row, null, indent))

it('agrees with the obvious way, as a predicate and as text', () => {
  fc.assert(
    fc.property(predicates, fc.array(rows, { minLength: 8 }), fc.nat(1), (predicate, table, indent) => {
      for (const where of [predicate, printWhere(predicate)]) {
        const filter = rowFilter(where, { shape: ANY_KEY })
        expect(table.map((row) => filter(KEY, json(row, indent)))).toEqual(table.map((row) => passes(predicate, row)))
      }
    }),
    { ...SEEDED, numRuns: 400 },
  )
})

it('has indexes offer every row that passes, and forget what is removed', () => {
  fc.assert(
    fc.property(fc.array(predicates), fc.array(fc.tuple(rows, rows)), fc.boolean(), (queries, versions, ordered) => {
      const indexes = new Indexes(Object.fromEntries(ATTRIBUTES.map((name) => [name, { ordered }])), { shape: ANY_KEY })
      const ids = versions.map((_, i) => idOf(encodeAnyKey(i)))
      const update = (i: number, ...sides: unknown[]) => {
        const [before, after] = sides.map((row) => (row ? subjectOf(KEY, json(row)) : undefined))
        indexes.update(wholeKey(encodeAnyKey(i)), before, after)
      }
      for (const [i, [first]] of versions.entries()) update(i, undefined, first)
      for (const [i, [first, second]] of versions.entries()) update(i, first, second)
      for (const query of queries) {
        const right = ids.filter((_, i) => passes(query, versions[i][1]))
        expect((indexes.candidates(query) ?? ids).filter((id) => right.includes(id))).toEqual(right)
      }
      for (const [i, [, second]] of versions.entries()) update(i, second, undefined)
      indexes.settle()
      expect(indexes.sizeBytes).toBe(0)
    }),
    { ...SEEDED, numRuns: 150 },
  )
})

it('has indexes offer no more than the narrowest part of a query finds', () => {
  const indexes = new Indexes(
    { n: { ordered: true }, name: { ordered: true }, odd: { ordered: false } },
    { shape: ANY_KEY },
  )
  for (let n = 0; n < 3000; n++) {
    indexes.update(wholeKey(encodeAnyKey(n)), undefined, subjectOf(KEY, json({ n, name: `n${n}`, odd: n % 2 })))
  }
  const count = (where: string) => indexes.candidates(parseWhere(where))?.length
  expect(count('odd = 1 AND n >= 1000 AND (n < 1010 AND other = 1)')).toBe(10)
  expect(count("odd = 1 AND (n IN (1, 2) OR name LIKE 'n299%')")).toBe(13)
  expect(count('odd = 1')).toBe(1500)
  expect(['odd > 0', 'n = 1 OR other = 1', 'n != 1', "name LIKE '%9'"].map(count)).toEqual(Array(4).fill(undefined))
})

const TYPED: TableShape = {
  key: ['region', 'id'],
  types: new Map([
    ['price', { kind: 'decimal', scale: 2 }],
    ['prices', { kind: 'array', items: { kind: 'decimal' } }],
    ['at', { kind: 'timestamptz' }],
    ['payload', { kind: 'json' }],
  ]),
}
const ROW = String.raw`{"pr\u0069ce":"10.50","prices":["9.5"],"text":"10.50","big":9007199254740993," other":2,
  "at":"2024-03-01T12:00:00.5+02:00","payload":"{\"a\":[1,{\"b\":\"c\"}]}","long":"${'a'.repeat(20_000)}"}`

it.each([
  ['price = 10.5', true],
  ["price > '9.99'", true],
  ["price LIKE '10.5_'", true],
  ['prices[any] < 10', true],
  ['text = 10.5', false],
  ["text > '9'", false],
  ['big = 9007199254740992', false],
  ['big > 9007199254740992.5', true],
  ['" other" = 2', true],
  ["at > '2024-03-01T10:00:00Z' AND at < '2024-03-01 10:00:01' AND at > '2024-03-01'", true],
  ["at = '2024-03-01T10:00:00.500Z'", true],
  ["payload.a[1].b = 'c'", true],
  ["__key.region = 'eu' AND __key.id = 7", true],
  ["letters = 'u' AND letters[0] = 'e' AND letters != 'x'", true],
  [`long LIKE '${'%a'.repeat(500)}%b'`, false],
])('gives %s the meaning of its types', (where, expected) => {
  const extractors = new Map([['letters', (_: unknown, key: any) => [...key.region]]])
  expect(rowFilter(where, { shape: TYPED, extractors })(encodeKey(TYPED, ['eu', 7], false), Buffer.from(ROW))).toBe(
    expected,
  )
})
