import fc from 'fast-check'
import { expect, test } from 'vitest'
import { parseRow } from '../../src/changelog/json-reader.ts'
import { Literal } from '../../src/changelog/literal.ts'
import { hasColumnsOf, overlay } from '../../src/changelog/overlay.ts'
import { RowBuilder } from '../../src/changelog/row-builder.ts'
import { viewOf } from '../../src/support/bytes.ts'
import { SEEDED } from './json-arbitraries.ts'

const fields = fc.uniqueArray(fc.tuple(fc.constantFrom(...'abcdefg'), fc.integer()), { selector: ([name]) => name })
const rowOf = (entries: [string, number][], separator = ',', spell = (name: string) => name) =>
  parseRow(Buffer.from(`{${entries.map(([name, value]) => `"${spell(name)}":${value}`).join(separator)}}`))
const escaped = (name: string) => `\\u00${name.charCodeAt(0).toString(16)}`

test('overlay and hasColumnsOf agree with objects, in any order and spelling of the columns', () => {
  fc.assert(
    fc.property(fields, fields, fc.boolean(), (base, changed, isEscaped) => {
      const rows = [rowOf(base, ' , '), rowOf(changed, ',', isEscaped ? escaped : undefined)] as const
      const expected = [...new Map([...base, ...changed])]
      const row = overlay(...rows)
      expect(Object.entries(JSON.parse(String(row)))).toEqual(expected)
      expect(row.names().map((name, field) => [name, Number(row.valueJson(field))])).toEqual(expected)
      expect(row.hash).toBe(rowOf(expected).hash)
      expect(hasColumnsOf(...rows)).toBe(expected.length === base.length)
    }),
    SEEDED,
  )
})

test('overlay looks at each name a few times, also in the widest rows with their columns reversed', () => {
  const entries = Array.from({ length: 10_000 }, (_, i): [string, number] => [`column${i}`, i])
  const [base, changed] = [rowOf(entries), rowOf(entries.toReversed())]
  let looks = 0
  const nameHash = changed.nameHash.bind(changed)
  changed.nameHash = (field) => ++looks && nameHash(field)
  expect(String(overlay(base, changed))).toBe(String(base))
  expect(looks).toBeLessThan(100_000)
})

test('a subset has the fields that were kept', () => {
  fc.assert(
    fc.property(fields, (entries) => {
      const row = new RowBuilder().subset(rowOf(entries), (_, field) => entries[field][1] % 2 === 0)
      const expected = rowOf(entries.filter(([, value]) => value % 2 === 0))
      expect([String(row), row.hash]).toEqual([String(expected), expected.hash])
    }),
    SEEDED,
  )
})

test('a literal of any length notices a change of any byte', () => {
  for (let length = 1; length < 40; length++) {
    const text = Buffer.alloc(length, 'some text ')
    const literal = new Literal(viewOf(text))
    expect(literal.isAt(viewOf(text), 0, length)).toBe(true)
    for (const at of text.keys()) expect(literal.isAt(viewOf(text.with(at, 0x21)), 0, length)).toBe(false)
  }
})
