// upsink keeps up to three tables in the schema of the tables that it writes. A later layout takes other names.
//
//   upsink_marks    a row for each lane of each table. `fence` rises with each connection. `mark` is the outbox's, and
//                   counts only while `relation` is still the table of that name, or null if there was none yet.
//   upsink_columns  a row for each column that upsink writes. If upsink made the column, `made_as` is the type that it
//                   gave it, or "undecided" for one that has held only nulls.
//   upsink_fences   a row for each table whose writer is elected by a lock, with the highest fence that has come to it.

import { crc32 } from 'node:zlib'
import type { Writer } from '../../src/outbox/destination.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import type { Place } from './catalog.ts'
import { quoteName } from './names.ts'
import type { Session } from './sessions.ts'

/** The timeout frees the locks of a session whose client vanished without a word. */
export const BEGIN = `BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'`

/** Guards a table's layout until the transaction ends: writers share it, and whoever changes the layout has it alone. */
export function layoutLock(qualifiedName: string, mode: 'shared' | 'alone'): string {
  return `SELECT pg_advisory_xact_lock${mode === 'shared' ? '_shared' : ''}(${crc32('upsink') | 0}, ${crc32(qualifiedName) | 0})`
}

const LAYOUTS = {
  columns: 'relation regclass, column_name text, made_as text, PRIMARY KEY (relation, column_name)',
  marks: `table_name text, shard integer, lane integer, fence bigint NOT NULL, relation regclass, mark text,
    PRIMARY KEY (table_name, shard, lane)`,
  fences: 'table_name text PRIMARY KEY, fence bigint NOT NULL',
}

export type Book = keyof typeof LAYOUTS

/** Creates only what is missing, so that a role which may not create anything can use what was made for it. */
export async function prepareBookkeeping(session: Session, place: Place, books: readonly Book[]): Promise<void> {
  const missing = async (): Promise<Book[]> => {
    const found = await session.rows<{ book: Book }>(
      'SELECT book FROM unnest($1::text[], $2::text[]) AS b (book, name) WHERE to_regclass(name) IS NULL',
      [books, books.map((book) => place[book])],
    )
    return found.map(({ book }) => book)
  }
  if ((await missing()).length === 0) return
  // An advisory lock does not refresh the session's cache of the catalog, as reading the catalog does.
  await session.rows(`${layoutLock(place.schema, 'alone')}; SELECT FROM pg_catalog.pg_tables LIMIT 0`)
  const schema = quoteName(place.schema)
  const [{ exists }] = await session.rows<{ exists: boolean }>('SELECT to_regnamespace($1) IS NOT NULL AS exists', [
    schema,
  ])
  if (!exists) await session.rows(`CREATE SCHEMA ${schema}`)
  for (const book of await missing()) await session.rows(`CREATE TABLE ${place[book]} (${LAYOUTS[book]})`)
}

/**
 * Notes a lock's fence in the caller's transaction, unless a higher one has come to the table. The row stays locked
 * until the transaction ends, so a later holder's first statement comes wholly before or after it.
 */
export async function passLockFence(
  session: Session,
  { fences, table, qualified }: Place,
  fence: bigint,
): Promise<void> {
  const noted = await session.rows(
    `INSERT INTO ${fences} AS f (table_name, fence) VALUES ($1, $2)
     ON CONFLICT (table_name) DO UPDATE SET fence = excluded.fence WHERE f.fence <= excluded.fence RETURNING 1`,
    [table, String(fence)],
  )
  if (noted.length > 0) return
  throw new UpsinkError('CONFLICT', `A later holder of the lock than ${fence} has taken over the table ${qualified}.`)
}

const IS_LANE = 'table_name = $1 AND shard = $2 AND lane = $3'
const IS_SAME_TABLE = 'm.relation IS NULL OR m.relation = to_regclass($4)'

/** The right to write one lane of a table, until another connection takes it. */
export class Fence {
  /** The last mark known to be committed. */
  mark: string | undefined
  readonly #place: Place
  readonly #lane: unknown[]
  readonly #number: string

  private constructor(place: Place, lane: unknown[], number: string, mark: string | undefined) {
    this.#place = place
    this.#lane = lane
    this.#number = number
    this.mark = mark
  }

  /** Updating the lane's row waits for the outcome of any write that is under way, so the mark is final. */
  static async take(session: Session, place: Place, { shard, lane }: Pick<Writer, 'shard' | 'lane'>): Promise<Fence> {
    const key = [place.table, shard, lane]
    await session.rows(BEGIN)
    // The server may not notice for hours that a predecessor died in mid-transaction.
    await session.rows(
      `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
       WHERE usename = current_user AND backend_xid = (SELECT xmax FROM ${place.marks} WHERE ${IS_LANE})`,
      key,
    )
    const [{ fence, mark }] = await session.rows<{ fence: string; mark: string | null }>(
      `INSERT INTO ${place.marks} AS m (table_name, shard, lane, fence) VALUES ($1, $2, $3, 1)
       ON CONFLICT (table_name, shard, lane) DO UPDATE SET fence = m.fence + 1,
         mark = CASE WHEN ${IS_SAME_TABLE} THEN m.mark END, relation = CASE WHEN ${IS_SAME_TABLE} THEN m.relation END
       RETURNING fence, mark`,
      [...key, place.qualified],
    )
    return new Fence(place, key, fence, mark ?? undefined)
  }

  /** Stores the mark in the caller's transaction, before any row, if all is still as this connection left it. */
  async pass(session: Session, mark: string): Promise<void> {
    const { marks, qualified } = this.#place
    const updated = await session.rows(
      `UPDATE ${marks} AS m SET mark = $5, relation = to_regclass($4)
       WHERE ${IS_LANE} AND (${IS_SAME_TABLE}) AND fence = $6 AND mark IS NOT DISTINCT FROM $7 RETURNING 1`,
      [...this.#lane, qualified, mark, this.#number, this.mark],
    )
    if (updated.length > 0) return
    const newer = await session.rows(`SELECT 1 FROM ${marks} WHERE ${IS_LANE} AND fence > $4`, [
      ...this.#lane,
      this.#number,
    ])
    if (newer.length > 0) throw new UpsinkError('CONFLICT', `Another writer has taken over the table ${qualified}.`)
    throw new Error(`the table ${qualified} has been dropped or restored`)
  }
}
