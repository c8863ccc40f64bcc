import fc from 'fast-check'
import { expect, it } from 'vitest'
import type { Column } from '../../../connectors/postgres/catalog.ts'
import { ColumnArrays } from '../../../connectors/postgres/column-arrays.ts'
import { CopyText } from '../../../connectors/postgres/copy-text.ts'
import { inputText } from '../../../connectors/postgres/input-text.ts'
import { RowEncoder } from '../../../connectors/postgres/row-encoder.ts'
import { NO_TYPES } from '../../../src/changelog/columns.ts'
import { readNetChanges, writeNetChange } from '../../../src/changelog/net-changes.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'

const SCALARS = ['text', 'int8', 'numeric', 'timestamp', 'jsonb', 'bytea']
const COLUMNS = [...SCALARS, 'list'].map(
  (name) => ({ name, scalar: name === 'list' ? 'text' : name, isArray: name === 'list' }) as Column,
)

const value = fc.oneof(
  fc.json({ maxDepth: 2, stringUnit: 'binary' }),
  fc.string({ unit: fc.constantFrom(...'\\"\0\ud800é\tab1.e') }).map((text) => JSON.stringify(text)),
  fc.constantFrom('[1,\t2]', '1.0', '1E3', '-5', '"+12345-01-01"', '"0000-01-01"', '"2024-01-01"', '"AAE="', '""'),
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

const UNESCAPED: Record<string, string> = { t: '\t', n: '\n', r: '\r', '\\': '\\' }

function decodeCopy(text: Buffer): (string | null)[][] {
  const unescaped = (cell: string) => (cell === '\\N' ? null : cell.replace(/\\(.)/g, (_, letter) => UNESCAPED[letter]))
  const lines = text.toString().split('\n').slice(0, -1)
  return lines.map((line) => line.split('\t').map(unescaped))
}

it("gives each column's values as inputText would, one by one, as arrays and as COPY's text", () => {
  const property = fc.property(fc.array(row, { minLength: 1 }), (rows) => {
    const out = new ByteWriter()
    for (const fields of rows)
      writeNetChange(
        out,
        Buffer.of(1),
        undefined,
        Buffer.from(`{${fields.map(([name, text]) => `"${name}":${text}`)}}`),
      )
    const encoder = new RowEncoder(COLUMNS, { key: [], types: NO_TYPES })
    const [arrays, text] = [new ColumnArrays(encoder.width), new CopyText(encoder.width, 16)]
    for (const cells of [arrays, text])
      expect(encoder.encode(readNetChanges(out.written()), 0, cells, 2 ** 20)).toBe(rows.length)
    const expected = rows.map((fields) =>
      COLUMNS.map((column) => inputText(new Map(fields).get(column.name) ?? 'null', column, undefined)),
    )
    expect(arrays.parameters(rows.length).map(decode)).toEqual(COLUMNS.map((_, i) => expected.map((cells) => cells[i])))
    expect(decodeCopy(text.written())).toEqual(expected)
    expect(encoder.survey().has('other')).toBe(rows.some((fields) => new Map(fields).has('other')))
    arrays.release()
  })
  fc.assert(property, { seed: 1, numRuns: 100 })
})
