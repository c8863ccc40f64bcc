import fc from 'fast-check'
import { expect, it } from 'vitest'
import { ExactNumber } from '../../../src/changelog/values.ts'
import { parseWhere } from '../../../src/map/query/parse.ts'
import { parsePath, printPath } from '../../../src/map/query/path.ts'
import { Predicates as P } from '../../../src/map/query/predicate.ts'
import { printWhere } from '../../../src/map/query/print.ts'
import { toPredicate } from '../../../src/map/query/where.ts'
import { SEEDED } from '../../changelog/json-arbitraries.ts'
import { predicates } from './model.ts'

it.each([
  ["status = 'paid' AND amount BETWEEN 1 AND 9", P.and(P.equal('status', 'paid'), P.between('amount', 1, 9))],
  ['a = 1 or b <> 2 And NOT c', P.or(P.equal('a', 1), P.and(P.notEqual('b', 2), P.not(P.equal('c', true))))],
  ['\ufeff(a==1\r\n\tOR b>=-2)and c<.5', P.and(P.or(P.equal('a', 1), P.greaterEqual('b', -2)), P.lessThan('c', 0.5))],
  ["a NOT IN (+007, 'it''s', null, TRUE, 1e3, 5.)", P.not(P.in('a', [7, "it's", null, true, 1000, 5]))],
  ['a IS NULL OR a is not null', P.or(P.isNull('a'), P.notEqual('a', null))],
  ['"order by".größe[any]."and" not ilike \'%x\'', P.not(P.ilike('"order by".größe[any]."and"', '%x'))],
  ['id = 9007199254740993', P.equal('id', 9007199254740993n)],
  ['x > 0.1000000000000000000001', P.greaterThan('x', new ExactNumber('0.1000000000000000000001'))],
])('reads %j', (text, predicate) => {
  expect(parseWhere(text)).toEqual(predicate)
})

it.each([
  ['', "1: expected a column's name, but it ends"],
  ['a = ', '5: expected a number'],
  ['status = "paid"', '10: expected a number, TRUE, FALSE, NULL or text in single quotes, but found "paid"'],
  ["a = 'open", "5: this ' is never closed"],
  ['(a = 1', '7: expected ")"'],
  ['a = 1 b = 2', '7: expected AND, OR or the end, but found b'],
  ['a = 1; drop', '6: ";" has no meaning here'],
  ['a between 1 or 2', '13: expected AND'],
  ['a in (1,)', '9: expected a number'],
  ['a like 5', '8: expected a pattern'],
  ['a[x] = 1', '1: expected a path'],
  ['a. = 1', "3: expected a field's name"],
  ['a 5', '3: expected a comparison'],
  ['a = 1e99999999999', '5: '],
])('names the place and the cause in %j', (text, message) => {
  expect(() => parseWhere(text)).toThrow(`at character ${message}`)
})

it('refuses what is past its limits, and takes what is within them', () => {
  expect(() => parseWhere('('.repeat(100_000))).toThrow('nested deeper')
  expect(() => parseWhere('not '.repeat(100_000))).toThrow('nested deeper')
  expect(() => parseWhere(Array(10_001).fill('a').join(' or '))).toThrow('10000 conditions')
  expect(() => parseWhere(' '.repeat(2 ** 20 + 1))).toThrow('longer than')
  expect(() => parseWhere(`a like '${'_'.repeat(5000)}'`)).toThrow('pattern is longer')
  expect(parseWhere(`a in (${Array(20_000).fill(1)})`)).toMatchObject({ values: { length: 20_000 } })
  expect(parseWhere(`a = '${"''".repeat(200_000)}'`)).toEqual(P.equal('a', "'".repeat(200_000)))
})

it('refuses a predicate that untyped code got wrong', () => {
  const loop: any = { op: 'not' }
  loop.predicate = loop
  const wrong: any[] = [null, 5, () => true, {}, { op: 'and' }, { op: 'in', attribute: 'a' }, loop, P.equal('a..b', 1)]
  wrong.push(...[undefined, Number.NaN, new Date(0), [1], new ExactNumber('1 or b')].map((v: any) => P.equal('a', v)))
  for (const given of wrong) expect(() => toPredicate(given)).toThrow(expect.objectContaining({ code: 'CONFIG' }))
})

it('reads back what it prints', () => {
  fc.assert(
    fc.property(predicates, (predicate) => {
      const once = parseWhere(printWhere(predicate))
      expect(parseWhere(printWhere(once))).toEqual(once)
    }),
    { ...SEEDED, numRuns: 200 },
  )
  const name = fc.oneof(fc.string(), fc.constantFrom('and', 'this', '__key', 'a.b', '"', 'é'))
  fc.assert(
    fc.property(fc.array(fc.oneof(name, fc.integer({ min: -1, max: 3 })), { maxLength: 3 }), (steps) => {
      const { attribute } = parseWhere(`${printPath({ root: 'this', steps })} = 1`) as any
      expect(parsePath(attribute)).toEqual({ root: 'this', steps })
    }),
    { ...SEEDED, numRuns: 300 },
  )
})
