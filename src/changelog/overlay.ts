import type { Row } from './row.ts'
import { RowBuilder } from './row-builder.ts'

const builder = new RowBuilder()

/** `base`, with the values of `changed` in place of its own, and then the columns that only `changed` has. */
export function overlay(base: Row, changed: Row): Row {
  builder.begin()
  let replaced = 0
  for (let field = 0; field < base.fieldCount; field++) {
    const other = replaced < changed.fieldCount ? changed.findFieldOf(base, field) : -1
    if (other < 0) builder.fieldFrom(base, field)
    else builder.fieldFrom(changed, other)
    if (other >= 0) replaced++
  }
  for (let field = 0; replaced < changed.fieldCount && field < changed.fieldCount; field++) {
    if (base.findFieldOf(changed, field) < 0) builder.fieldFrom(changed, field)
  }
  return builder.finish()
}
