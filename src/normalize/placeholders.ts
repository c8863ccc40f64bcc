import { Name, type Row } from '../changelog/row.ts'
import { RowBuilder } from '../changelog/row-builder.ts'

const builder = new RowBuilder()

/** What stands for the columns that an old image does not have. No large value is one of these. */
const FILLERS = new Set(['null', '""', '[]', '{}'])

/** The row with each placeholder replaced from the stored row, or else an old image; undefined if none has the value. */
export function fillPlaceholders(
  row: Row,
  columns: readonly string[],
  stored: Row | undefined,
  oldImages: readonly (Row | undefined)[],
): Row | undefined {
  const sources = new Map<number, readonly [Row, number]>()
  for (const name of columns.map((column) => new Name(column))) {
    const field = row.find(name)
    if (field < 0) continue
    const source =
      stored && stored.find(name) >= 0
        ? stored
        : oldImages.find((image) => image && hasRealValue(image, image.find(name), row, field))
    if (!source) return undefined
    sources.set(field, [source, source.find(name)])
  }
  builder.begin()
  for (let field = 0; field < row.fieldCount; field++) {
    builder.nameFrom(row, field).valueFrom(...(sources.get(field) ?? [row, field]))
  }
  return builder.finishDistinct()
}

/** An old image may hold the placeholder too. */
function hasRealValue(image: Row, imageField: number, row: Row, field: number): boolean {
  if (imageField < 0) return false
  const value = image.valueJson(imageField)
  return !FILLERS.has(value) && value !== row.valueJson(field)
}
