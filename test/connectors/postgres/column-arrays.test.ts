import fc from 'fast-check'
import { expect, it } from 'vitest'
import type { Column } from '../../../connectors/postgres/catalog.ts'
import { ColumnArrays } from '../../../connectors/postgres/column-arrays.ts'
import { inputText } from '../../../connectors/postgres/input-text.ts'
import { NO_TYPES } from '../../../src/changelog/columns.ts'

const SCALARS = ['text', 'int8', 'numeric', 'timestamp', 'jsonb', 'bytea']
const COLUMNS = [...SCALARS, 'list'].map(
  (name) => ({ name, scalar: name === 'list' ? 'text' : name, isArray: name === 'list' }) as Column,
)

const value = fc.oneof(
  fc.json({ maxDepth: 2, stringUnit: 'binary' }),
  fc.string({ unit: fc.constantFrom(...'\\"\0\ud800é\tab1.e') }).map((text) => JSON.stringify(text)),
  fc.constantFrom('1.0', '1E3', '-5', '"+12345-01-01"', '"0000-01-01"', '"2024-01-01"', '"AAE="', '""'),
)
const row = fc
  .shuffledSubarray([...COLUMNS.map(({ name }) => name), 'other'])
  .chain((names) => fc.tuple(...names.map((name) => fc.tuple(fc.constant(name), value))))

function decode(array: Buffer): (string | null)[] {
  expect([0, 4, 8, 16].map((at) => array.readInt32BE(at))).toEqual([1, 0, 25, 1])
  let at = 20
  const items = Array.from({ length: array.readInt32BE(12) }, () => {
    const length = array.readInt32BE(at)
    at += 4 + Math.max(0, length)
    return length < 0 ? null : array.toString('utf8', at - length, at)
  })
  expect(at).toBe(array.length)
  return items
}

it("gives each column's values as inputText would, one by one", () => {
  const property = fc.property(fc.array(row, { minLength: 1 }), (rows) => {
    const arrays = new ColumnArrays(COLUMNS, { key: [], types: NO_TYPES })
    for (const fields of rows) {
      const json = Buffer.from(`{${fields.map(([name, text]) => `"${name}":${text}`)}}`)
      arrays.addRow(json, 0, json.length)
    }
    const expected = COLUMNS.map((column) =>
      rows.map((fields) => inputText(new Map(fields).get(column.name) ?? 'null', column, undefined)),
    )
    expect(arrays.parameters().map(decode)).toEqual(expected)
    expect(arrays.survey().has('other')).toBe(rows.some((fields) => new Map(fields).has('other')))
    arrays.release()
  })
  fc.assert(property, { seed: 1, numRuns: 100 })
})
