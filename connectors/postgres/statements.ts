import type { Column, Place } from './catalog.ts'
import { quoteName } from './names.ts'

const namesOf = (columns: readonly Column[]): string => columns.map(({ name }) => quoteName(name)).join(', ')

/** The rows of one text[] parameter a column. In key order they touch each page of the index once. */
function rowsOf(columns: readonly Column[], key: readonly Column[]): string {
  const values = columns.map(({ baseType }, index) => `unnest($${index + 1}::text[])::${baseType}`)
  return `SELECT ${values.join(', ')} ORDER BY ${key.map((column) => columns.indexOf(column) + 1).join(', ')}`
}

export function deleteStatement(place: Place, key: readonly Column[]): string {
  return `DELETE FROM ${place.qualified} WHERE (${namesOf(key)}) IN (${rowsOf(key, key)})`
}

export function copyStatement(place: Place, written: readonly Column[]): string {
  return `COPY ${place.qualified} (${namesOf(written.filter(({ isGenerated }) => !isGenerated))}) FROM STDIN (ENCODING 'UTF8')`
}

function insertStatement(place: Place, written: readonly Column[], key: readonly Column[]): string {
  const columns = written.filter(({ isGenerated }) => !isGenerated)
  return `INSERT INTO ${place.qualified} (${namesOf(columns)}) OVERRIDING SYSTEM VALUE ${rowsOf(columns, key)}`
}

export function upsertStatement(place: Place, written: readonly Column[], key: readonly Column[]): string {
  const assignments = written
    .filter((column) => !column.isGenerated && !key.includes(column))
    .map(({ name }) => `${quoteName(name)} = excluded.${quoteName(name)}`)
  const action = assignments.length > 0 ? `UPDATE SET ${assignments.join(', ')}` : 'NOTHING'
  return `${insertStatement(place, written, key)} ON CONFLICT (${namesOf(key)}) DO ${action}`
}
