import { equalBytes } from '../support/bytes.ts'
import { LIMITS } from '../support/limits.ts'
import type { Row } from './row.ts'

const BUCKETS = 4096

/** Finds the fields of one row at a time by the names of another's, in constant time whatever their order. */
export class FieldIndex {
  /** Fields are noted as their number plus `#base`, which rises with each row, so that nothing has to be cleared. */
  readonly #lastInBucket = new Int32Array(BUCKETS)
  /** By field: the one before it in its bucket. */
  readonly #earlier = new Int32Array(LIMITS.columns)
  #base = 1
  #row: Row | undefined

  of(row: Row): this {
    this.#base += this.#row?.fieldCount ?? 0
    if (this.#base > 2 ** 30) {
      this.#lastInBucket.fill(0)
      this.#base = 1
    }
    this.#row = row
    for (let field = 0; field < row.fieldCount; field++) {
      const bucket = row.nameHash(field) & (BUCKETS - 1)
      this.#earlier[field] = this.#lastInBucket[bucket]
      this.#lastInBucket[bucket] = this.#base + field
    }
    return this
  }

  /** The last field with the same name as another row's, or -1. */
  find(other: Row, otherField: number): number {
    const row = this.#row as Row
    const hash = other.nameHash(otherField)
    let field = this.#lastInBucket[hash & (BUCKETS - 1)] - this.#base
    for (; field >= 0; field = this.#earlier[field] - this.#base) {
      if (row.nameHash(field) === hash && haveOneName(row, field, other, otherField)) return field
    }
    return -1
  }
}

function haveOneName(a: Row, aField: number, b: Row, bField: number): boolean {
  if (a === b && aField === bField) return true
  const aStart = a.nameStart(aField)
  const bStart = b.nameStart(bField)
  const length = a.nameEnd(aField) - aStart
  const isSpelledAlike = b.nameEnd(bField) - bStart === length && equalBytes(a.view, aStart, b.view, bStart, length)
  return isSpelledAlike || a.name(aField) === b.name(bField)
}
