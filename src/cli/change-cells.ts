import { type Cells, fieldsOf } from './text-table.ts'

/** For a line of a diff or of the stream of changes. An update shows only the columns that changed. */
export function changeCells(json: string): Cells {
  const { key, previous = 'null', row = 'null', timeMs } = Object.fromEntries(fieldsOf(json))
  const [change, text] =
    row === 'null' ? ['delete', previous] : previous === 'null' ? ['insert', row] : ['update', updateOf(previous, row)]
  const time: Cells = timeMs === undefined ? [] : [['TIME', new Date(Number(timeMs)).toISOString()]]
  return [...time, ['CHANGE', change], ['KEY', key], ['ROW', text]]
}

function updateOf(previous: string, row: string): string {
  // A standalone map's values need not be objects.
  if (!previous.startsWith('{') || !row.startsWith('{')) return `${previous} -> ${row}`
  const [before, after] = [new Map(fieldsOf(previous)), new Map(fieldsOf(row))]
  return [...new Set([...after.keys(), ...before.keys()])]
    .filter((column) => before.get(column) !== after.get(column))
    .map((column) => `${column}: ${before.get(column) ?? 'missing'} -> ${after.get(column) ?? 'missing'}`)
    .join(', ')
}
