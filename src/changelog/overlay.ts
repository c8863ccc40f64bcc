import { FieldIndex } from './field-index.ts'
import type { Row } from './row.ts'
import { RowBuilder } from './row-builder.ts'

const builder = new RowBuilder()
const index = new FieldIndex()

/** `base`, with the values of `changed` in place of its own, and then the columns that only `changed` has. */
export function overlay(base: Row, changed: Row): Row {
  builder.begin()
  index.of(changed)
  let replaced = 0
  // Neighbours in one row are copied in one piece.
  let run = base
  let first = 0
  let end = 0
  for (let field = 0; field < base.fieldCount; field++) {
    const other = index.find(base, field)
    const row = other < 0 ? base : changed
    const taken = other < 0 ? field : other
    if (other >= 0) replaced++
    if (row !== run || taken !== end) {
      builder.fieldsFrom(run, first, end)
      run = row
      first = taken
    }
    end = taken + 1
  }
  builder.fieldsFrom(run, first, end)
  if (replaced < changed.fieldCount) {
    index.of(base)
    for (let field = 0; field < changed.fieldCount; field++)
      if (index.find(changed, field) < 0) builder.fieldFrom(changed, field)
  }
  return builder.finishDistinct()
}

/** Whether `row` has each column of `other`. */
export function hasColumnsOf(row: Row, other: Row): boolean {
  index.of(other)
  let missing = other.fieldCount
  for (let field = 0; missing > 0 && field < row.fieldCount; field++) if (index.find(row, field) >= 0) missing--
  return missing === 0
}
