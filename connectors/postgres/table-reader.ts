import type { TableShape } from '../../src/changelog/columns.ts'
import { parseRow } from '../../src/changelog/json-reader.ts'
import type { HeldRow } from '../../src/outbox/destination.ts'
import { type Column, findPlace, type Layout, type Place, readLayout, requireUniqueIndex } from './catalog.ts'
import { quoteName, type TableName } from './names.ts'
import type { Session } from './sessions.ts'
import { storedValue } from './stored-value.ts'

const PAGE_BYTES = 2 ** 20
const MOST_PAGE_ROWS = 5000
export const BEGIN_READING = `BEGIN READ ONLY; SET LOCAL TimeZone = 'UTC'; SET LOCAL IntervalStyle = iso_8601; SET LOCAL bytea_output = hex;
  SET LOCAL extra_float_digits = 1; SET LOCAL statement_timeout = 0`

/** Finds a table and its layout, if it exists, without making anything. */
export async function inspect(
  session: Session,
  name: TableName,
  table: TableShape,
  prefix: string,
): Promise<{ place: Place; layout: Layout | undefined }> {
  const place = await findPlace(session, name, prefix)
  const [{ records }] = await session.rows<{ records: string | null }>('SELECT to_regclass($1) AS records', [
    place.columns,
  ])
  const layout = await readLayout(session, place, records !== null)
  if (layout) requireUniqueIndex(layout, place, table)
  return { place, layout }
}

/** Lists a table's rows, and compares them with ours by the types that the columns had in the last listing. */
export class TableReader {
  readonly #name: TableName
  #columns = new Map<string, Column>()

  constructor(name: TableName) {
    this.#name = name
  }

  /** As of one moment. Leaves the session in its transaction. */
  async *rows(session: Session, table: TableShape, prefix: string): AsyncIterable<HeldRow[]> {
    await session.rows(BEGIN_READING)
    const { place, layout } = await inspect(session, this.#name, table, prefix)
    this.#columns = new Map(layout?.columns.map((column) => [column.name, column]))
    if (!layout) return
    const key = table.key.map((name) => `t.${quoteName(name)}`).join(', ')
    await session.rows(`DECLARE held NO SCROLL CURSOR FOR
      SELECT (SELECT row_to_json(k.*)::text FROM (SELECT ${key}) k) AS key, row_to_json(t.*)::text AS row
      FROM ${place.qualified} t`)
    for (let count = 8; ; ) {
      const page = await session.rows<{ key: string; row: string }>(`FETCH ${count} FROM held`)
      if (page.length === 0) return
      yield page.map(({ key, row }) => ({ key: Buffer.from(key), row: Buffer.from(row) }))
      const rowBytes = page.reduce((sum, { row }) => sum + row.length, 0) / page.length
      count = Math.min(4 * count, MOST_PAGE_ROWS, Math.ceil(PAGE_BYTES / rowBytes))
    }
  }

  /** Columns that upsink does not write count only where the row has them, and generated ones never. */
  isSameRow(row: Buffer, held: Buffer, { types }: TableShape): boolean {
    if (row.equals(held)) return true
    const [ours, theirs] = [valuesOf(row), valuesOf(held)]
    for (const name of ours.keys()) if (!this.#columns.has(name) && ours.get(name) !== 'null') return false
    return [...this.#columns.values()].every((column) => {
      const { name, isGenerated, isWritten } = column
      if (isGenerated || !(isWritten || ours.has(name))) return true
      const [own = 'null', their = 'null'] = [ours.get(name), theirs.get(name)]
      return storedValue(own, column, types.get(name)) === storedValue(their, column, undefined)
    })
  }

  identify(row: Buffer, { key, types }: TableShape): string {
    const values = valuesOf(row)
    return JSON.stringify(
      key.map((name) => {
        const [json = 'null', column] = [values.get(name), this.#columns.get(name)]
        return column ? storedValue(json, column, types.get(name)) : json
      }),
    )
  }
}

/** Each column's value as JSON. */
export function valuesOf(json: Buffer): Map<string, string> {
  const row = parseRow(json)
  return new Map(row.names().map((name, field) => [name, row.valueJson(field)]))
}
