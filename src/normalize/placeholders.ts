import { Name, type Row } from '../changelog/row.ts'
import { RowBuilder } from '../changelog/row-builder.ts'

const builder = new RowBuilder()

/** The row with each placeholder replaced from the first earlier row that has a real value there; undefined if none has. */
export function fillPlaceholders(
  row: Row,
  columns: readonly string[],
  earlier: readonly (Row | undefined)[],
): Row | undefined {
  const fillers = new Map<number, readonly [Row, number]>()
  for (const name of columns.map((column) => new Name(column))) {
    const field = row.find(name)
    if (field < 0) continue
    const source = earlier.find((other) => other && hasOtherValue(other, other.find(name), row, field))
    if (!source) return undefined
    fillers.set(field, [source, source.find(name)])
  }
  builder.begin()
  for (let field = 0; field < row.fieldCount; field++) {
    builder.nameFrom(row, field).valueFrom(...(fillers.get(field) ?? [row, field]))
  }
  return builder.finish()
}

/** An old image may hold the placeholder too. */
function hasOtherValue(other: Row, otherField: number, row: Row, field: number): boolean {
  if (otherField < 0) return false
  return other.valueHash(otherField) !== row.valueHash(field) || other.valueJson(otherField) !== row.valueJson(field)
}
