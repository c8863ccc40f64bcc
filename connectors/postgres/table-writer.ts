import type { TableShape } from '../../src/changelog/columns.ts'
import { keyJson } from '../../src/changelog/key.ts'
import type { NetChange } from '../../src/changelog/net-changes.ts'
import type { Batch, Connection } from '../../src/outbox/destination.ts'
import { BEGIN, type Fence, layoutLock } from './bookkeeping.ts'
import { type Column, keyColumns, type Place, readLayout, requireUniqueIndex } from './catalog.ts'
import { ColumnArrays } from './column-arrays.ts'
import { afterWrite } from './errors.ts'
import { migrate, planMigration, type Survey } from './migration.ts'
import type { Database, Session } from './sessions.ts'
import { deleteStatement, insertStatement, upsertStatement } from './statements.ts'

const STATEMENT_BYTES = 4 * 2 ** 20
/** Fewer new keys than this are not worth a statement of their own. */
const FEWEST_PLAIN_INSERTS = 500
const UNIQUE_VIOLATION = '23505'
/** A time without a zone is UTC. Compiling a statement takes longer than running it, and sorting on disk does too. */
const SETTINGS = `SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL jit = off; SET LOCAL work_mem = '32MB'`

/** Ends a transaction whose rows the table cannot take as it is. */
class NeedsMigration extends Error {
  readonly survey: Survey

  constructor(survey: Survey) {
    super('the table needs other columns')
    this.survey = survey
  }
}

/** Writes each batch in one transaction. The layout is read in each, since other lanes and people may change it. */
export class TableWriter implements Connection {
  readonly mark: string | undefined
  readonly #database: Database
  readonly #place: Place
  readonly #fence: Fence | undefined
  /** A plain INSERT costs far less than an upsert, and serves for new keys until one turns out to be there. */
  #trustsNewKeys = true

  constructor(database: Database, place: Place, fence: Fence | undefined) {
    this.mark = fence?.mark
    this.#database = database
    this.#place = place
    this.#fence = fence
  }

  async write(batch: Batch): Promise<void> {
    for (;;) {
      try {
        await this.#database.transaction((session) => this.#apply(session, batch))
        if (this.#fence) this.#fence.mark = batch.mark
        return
      } catch (error) {
        if (error instanceof NeedsMigration) {
          await this.#database.transaction((session) => migrate(session, this.#place, error.survey, batch.table))
        } else if (this.#trustsNewKeys && (error as { code?: string }).code === UNIQUE_VIOLATION) {
          this.#trustsNewKeys = false
        } else throw afterWrite(error)
      }
    }
  }

  async close(): Promise<void> {
    this.#database.close()
  }

  async #apply(session: Session, { changes, table, mark }: Batch): Promise<void> {
    const place = this.#place
    await session.rows(`${BEGIN}; ${SETTINGS}; ${layoutLock(place.qualified, 'shared')}`)
    await this.#fence?.pass(session, mark)
    const layout = await readLayout(session, place)
    const rows = changes.filter(({ isDelete }) => !isDelete)
    if (!layout) {
      // With no table there is nothing to delete, and the first rows say how to make it.
      if (rows.length === 0) return
      throw new NeedsMigration(gather(rows, 0, [], table).survey())
    }
    requireUniqueIndex(layout, place, table)
    const key = keyColumns(layout, table)
    const written = layout.columns.filter(({ isWritten }) => isWritten)
    const isNew = (change: NetChange): boolean => change.previousStart === change.rowStart
    const inserts = this.#trustsNewKeys ? rows.filter(isNew) : []
    const hasInserts = inserts.length >= FEWEST_PLAIN_INSERTS
    // Deletes come first, so that they free the values of any other unique index.
    const parts: [string, NetChange[], Column[]][] = [
      [deleteStatement(place, key), changes.filter(({ isDelete }) => isDelete), key],
      [upsertStatement(place, written, key), hasInserts ? rows.filter((row) => !isNew(row)) : rows, written],
      [insertStatement(place, written, key), hasInserts ? inserts : [], written],
    ]
    // Each statement is made while Postgres runs the one before.
    let running: Promise<unknown> = Promise.resolve()
    try {
      for (const [statement, part, columns] of parts) {
        for (let done = 0; done < part.length; ) {
          const arrays = gather(part, done, columns, table)
          const survey = arrays.survey()
          if (planMigration(layout, survey, table).length > 0) throw new NeedsMigration(survey)
          await running
          running = session.rows(statement, arrays.parameters()).then(() => arrays.release())
          done += arrays.rowCount
        }
      }
    } finally {
      await running
    }
  }
}

/** As many rows from `first` on as one statement takes. A delete's row is its key. */
function gather(changes: NetChange[], first: number, columns: Column[], table: TableShape): ColumnArrays {
  const arrays = new ColumnArrays(columns, table)
  for (let next = first; next < changes.length && arrays.bytes < STATEMENT_BYTES; next++) {
    const { bytes, keyStart, keyEnd, rowStart, end, isDelete } = changes[next]
    const key = isDelete ? Buffer.from(keyJson(table, bytes, keyStart, keyEnd)) : undefined
    if (key) arrays.addRow(key, 0, key.length)
    else arrays.addRow(bytes, rowStart, end)
  }
  return arrays
}
