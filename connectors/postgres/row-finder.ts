import pg from 'pg'
import type { TableShape } from '../../src/changelog/columns.ts'
import { encodeKeyPart } from '../../src/changelog/key.ts'
import { type Column, keyColumns, type Place, requireUniqueIndex } from './catalog.ts'
import { hasUnstorableText, inputText } from './input-text.ts'
import { quoteName, type TableName } from './names.ts'
import type { Database } from './sessions.ts'
import { BEGIN_READING, inspect, valuesOf } from './table-reader.ts'

/** The values of a row's key columns, as JSON. */
type KeyColumns = readonly string[]

interface Target {
  readonly place: Place
  readonly key: readonly Column[]
  /** The same columns, as their index has them. */
  readonly order: readonly Column[]
}

const PAGE_KEYS = 1000

function isBadValue(error: unknown): boolean {
  return error instanceof pg.DatabaseError && error.code?.startsWith('22') === true
}

/** Reads rows by key. It looks at the table's layout again only when a query fails. */
export class RowFinder {
  readonly #database: Database
  readonly #name: TableName
  readonly #shape: TableShape
  #target: Target | undefined

  constructor(database: Database, name: TableName, shape: TableShape) {
    this.#database = database
    this.#name = name
    this.#shape = shape
  }

  /** In the order of the keys. */
  async find(keys: readonly (KeyColumns | undefined)[]): Promise<(Buffer | undefined)[]> {
    const storable = keys.map((key) => (key?.some(hasUnstorableText) ? undefined : key))
    try {
      if (this.#target) return await this.#query(this.#target, storable)
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error
    }
    const target = await this.#inspect()
    this.#target = target
    return target ? this.#sift(target, storable) : keys.map(() => undefined)
  }

  /**
   * Every row's key, as an object. No session is held between pages: the caller reads and writes meanwhile, and would wait
   * for the pool, or for its own lock if a write adds a column.
   */
  async *keyPages(): AsyncIterable<Buffer[]> {
    const target = await this.#inspect()
    if (!target) return
    const columns = target.order.map(({ name }) => `k.${quoteName(name)}`)
    const bound = target.order.map(({ baseType }, i) => `$${i + 1}::text::${baseType}`)
    for (let last: string[] | undefined; ; ) {
      const statement = `SELECT row_to_json(k.*)::text AS key, ARRAY[${columns.map((column) => `${column}::text`)}] AS texts
        FROM (SELECT ${columns} FROM ${target.place.qualified} k
          WHERE (${columns}) IS NOT NULL ${last ? `AND (${columns}) > (${bound})` : ''}
          ORDER BY ${columns} LIMIT ${PAGE_KEYS}) k
        ORDER BY ${columns}`
      const page = await this.#read<{ key: string; texts: string[] }>(statement, last)
      if (page.length > 0) yield page.map(({ key }) => Buffer.from(key))
      if (page.length < PAGE_KEYS) return
      last = page[page.length - 1].texts
    }
  }

  #read<Row>(statement: string, values: unknown[] | undefined): Promise<Row[]> {
    return this.#database.transaction(async (session) => {
      await session.rows(BEGIN_READING)
      return session.rows<Row>(statement, values)
    })
  }

  #inspect(): Promise<Target | undefined> {
    return this.#database.transaction(async (session) => {
      await session.rows(BEGIN_READING)
      const { place, layout } = await inspect(session, this.#name, this.#shape, '')
      if (!layout) return undefined
      const order = keyColumns(layout, { key: requireUniqueIndex(layout, place, this.#shape) })
      return { place, key: keyColumns(layout, this.#shape), order }
    })
  }

  /** A key that its column's type cannot hold has no row, and must not fail the keys beside it. */
  async #sift(target: Target, keys: readonly (KeyColumns | undefined)[]): Promise<(Buffer | undefined)[]> {
    try {
      return await this.#query(target, keys)
    } catch (error) {
      if (!isBadValue(error)) throw error
      if (keys.length === 1) return [undefined]
      const half = keys.length >> 1
      return [...(await this.#sift(target, keys.slice(0, half))), ...(await this.#sift(target, keys.slice(half)))]
    }
  }

  async #query({ place, key }: Target, keys: readonly (KeyColumns | undefined)[]): Promise<(Buffer | undefined)[]> {
    const arrays = key.map((column, index) =>
      keys.map((one) => (one ? inputText(one[index], column, undefined) : null)),
    )
    const statement = `SELECT k.place::integer, row_to_json(t.*)::text AS row
      FROM unnest(${key.map((_, i) => `$${i + 1}::text[]`)}) WITH ORDINALITY AS k (${key.map((_, i) => `c${i}`)}, place)
      JOIN ${place.qualified} t ON ${key.map(({ name, baseType }, i) => `t.${quoteName(name)} = k.c${i}::${baseType}`).join(' AND ')}`
    const found = await this.#read<{ place: number; row: string }>(statement, arrays)
    const rows: (Buffer | undefined)[] = keys.map(() => undefined)
    for (const { place, row } of found) {
      const json = Buffer.from(row)
      if (hasKey(json, key, keys[place - 1] as KeyColumns)) rows[place - 1] = json
    }
    return rows
  }
}

/** A cast takes "1" for 1. In a column that upsink made those are two keys; another's column has its own rules. */
function hasKey(row: Buffer, columns: readonly Column[], key: KeyColumns): boolean {
  const values = valuesOf(row)
  return columns.every(
    ({ name, madeAs }, index) =>
      madeAs === null || encodeKeyPart(values.get(name) as string, false).equals(encodeKeyPart(key[index], false)),
  )
}
