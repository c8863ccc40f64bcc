import { type ColumnTypes, NO_TYPES } from '../changelog/columns.ts'
import { FieldIndex } from '../changelog/field-index.ts'
import { parseRow } from '../changelog/json-reader.ts'
import { fieldHash, QUOTE } from '../changelog/json-scanner.ts'
import { Name, type Row, type RowText } from '../changelog/row.ts'
import { canonicalJson, canonicalNumber, parseValue } from '../changelog/values.ts'
import { equalBytes, sliceOf } from '../support/bytes.ts'

const index = new FieldIndex()

/** Equality of whole rows by value, leaving some columns out, and reading typed decimals as the numbers they are. */
export class RowEquality {
  readonly #unmatched: readonly Name[]
  readonly #decimals: readonly Name[]

  constructor(unmatched: readonly string[] = [], types: ColumnTypes = NO_TYPES) {
    this.#unmatched = unmatched.map((column) => new Name(column))
    const decimals = [...types].filter(([column, { kind }]) => kind === 'decimal' && !unmatched.includes(column))
    this.#decimals = decimals.map(([column]) => new Name(column))
  }

  /** The row's own hash, less what the special columns put in. */
  hash(row: Row): number {
    let { hash } = row
    for (const name of this.#unmatched) {
      const field = row.find(name)
      if (field >= 0) hash = (hash - fieldHash(name.hash, row.valueHash(field))) | 0
    }
    for (const name of this.#decimals) {
      const field = row.find(name)
      if (field < 0) continue
      hash = (hash - fieldHash(name.hash, row.valueHash(field)) + fieldHash(name.hash, digitsHash(row, field))) | 0
    }
    return hash
  }

  equals(row: RowText, stored: DataView, start: number, end: number): boolean {
    if (end - start === row.end - row.start && equalBytes(row.view, row.start, stored, start, end - start)) return true
    const own = parseRow(sliceOf(row.view, row.start, row.end))
    return this.differences(own, parseRow(sliceOf(stored, start, end))).length === 0
  }

  /** The columns that count and differ, or that only one row has. */
  differences(a: Row, b: Row): string[] {
    const columns: string[] = []
    index.of(b)
    for (let field = 0; field < a.fieldCount; field++) {
      const same = index.find(a, field)
      if (same < 0 || !this.#hasEqualValues(a, field, b, same)) columns.push(a.name(field))
    }
    index.of(a)
    for (let field = 0; field < b.fieldCount; field++) if (index.find(b, field) < 0) columns.push(b.name(field))
    return columns.filter((column) => !this.#unmatched.some(({ text }) => text === column))
  }

  #hasEqualValues(a: Row, ofA: number, b: Row, ofB: number): boolean {
    const length = a.valueEnd(ofA) - a.valueStart(ofA)
    const hasLength = b.valueEnd(ofB) - b.valueStart(ofB) === length
    if (hasLength && equalBytes(a.view, a.valueStart(ofA), b.view, b.valueStart(ofB), length)) return true
    const isDecimal = this.#decimals.some((name) => a.find(name) === ofA)
    if (!isDecimal && a.valueHash(ofA) !== b.valueHash(ofB)) return false
    const canonical = (row: Row, field: number): string =>
      (isDecimal ? decimalIn(row, field) : undefined) ??
      canonicalJson(parseValue(row.bytes, row.valueStart(field), row.valueEnd(field)))
    return canonical(a, ofA) === canonical(b, ofB)
  }
}

/** Of the digits from 1 to 9 before any exponent, which every spelling of a number has alike. */
function digitsHash(row: Row, field: number): number {
  const { bytes } = row
  let hash = 0
  for (let at = row.valueStart(field), end = row.valueEnd(field); at < end && (bytes[at] | 0x20) !== 0x65; at++) {
    if (bytes[at] > 0x30 && bytes[at] <= 0x39) hash = (Math.imul(hash, 11) + bytes[at]) | 0
  }
  return hash
}

function decimalIn(row: Row, field: number): string | undefined {
  const start = row.valueStart(field)
  if (row.bytes[start] !== QUOTE) return undefined
  return canonicalNumber(row.bytes.toString('latin1', start + 1, row.valueEnd(field) - 1))
}
