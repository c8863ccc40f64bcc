import type { TableShape } from '../../src/changelog/columns.ts'
import { keyJson } from '../../src/changelog/key.ts'
import type { NetChange } from '../../src/changelog/net-changes.ts'
import type { Batch, Connection } from '../../src/outbox/destination.ts'
import { type KeyPlaces, roughlySorted } from '../../src/support/rough-sort.ts'
import { BEGIN, type Fence, layoutLock, passLockFence } from './bookkeeping.ts'
import { type Column, keyColumns, type Layout, type Place, readLayout, requireUniqueIndex } from './catalog.ts'
import { ColumnArrays } from './column-arrays.ts'
import { afterWrite } from './errors.ts'
import { migrate, planMigration, type Survey } from './migration.ts'
import type { Database, Session } from './sessions.ts'
import { copyStatement, deleteStatement, upsertStatement } from './statements.ts'

const STATEMENT_BYTES = 4 * 2 ** 20
const COPY_CHUNK_BYTES = 2 ** 19
/** Fewer new keys than this are not worth a statement of their own. */
const FEWEST_PLAIN_INSERTS = 500
/** A key that is there after all, and a table that takes no COPY, as under row-level security. */
const NEEDS_UPSERT = ['23505', '0A000']
const KEYS: KeyPlaces<NetChange> = {
  view: ({ view }) => view,
  start: ({ keyStart }) => keyStart,
  length: ({ keyStart, keyEnd }) => keyEnd - keyStart,
}
/** A time without a zone is UTC. Compiling a statement takes longer than running it, and sorting on disk does too. */
const SETTINGS = `SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'; SET LOCAL jit = off; SET LOCAL work_mem = '32MB'`

type Rows = Pick<Batch, 'changes' | 'table' | 'mark'>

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
  readonly #lockFence: bigint | undefined
  /** COPY in key order costs far less than an upsert, and serves for new keys until one turns out to be there. */
  #trustsNewKeys = true

  constructor(database: Database, place: Place, fence: Fence | undefined, lockFence: bigint | undefined) {
    this.mark = fence?.mark
    this.#database = database
    this.#place = place
    this.#fence = fence
    this.#lockFence = lockFence
  }

  async write(batch: Rows): Promise<void> {
    for (;;) {
      try {
        await this.#database.transaction((session) => this.#apply(session, batch))
        if (this.#fence) this.#fence.mark = batch.mark
        return
      } catch (error) {
        if (error instanceof NeedsMigration) {
          await this.#database.transaction((session) => migrate(session, this.#place, error.survey, batch.table))
        } else if (this.#trustsNewKeys && NEEDS_UPSERT.includes((error as { code: string }).code)) {
          this.#trustsNewKeys = false
        } else throw afterWrite(error)
      }
    }
  }

  async close(): Promise<void> {
    this.#database.close()
  }

  async #apply(session: Session, { changes, table, mark }: Rows): Promise<void> {
    const place = this.#place
    await session.rows(`${BEGIN}; ${SETTINGS}; ${layoutLock(place.qualified, 'shared')}`)
    if (this.#lockFence !== undefined) await passLockFence(session, place, this.#lockFence)
    await this.#fence?.pass(session, mark)
    const layout = await readLayout(session, place)
    const rows = changes.filter(({ isDelete }) => !isDelete)
    if (!layout) {
      // With no table there is nothing to delete, and the first rows say how to make it.
      if (rows.length === 0) return
      throw new NeedsMigration(gather(rows, 0, [], table, STATEMENT_BYTES).survey())
    }
    requireUniqueIndex(layout, place, table)
    const key = keyColumns(layout, table)
    const written = layout.columns.filter(({ isWritten }) => isWritten)
    const isNew = (change: NetChange): boolean => change.previousStart === change.rowStart
    const inserts = this.#trustsNewKeys ? rows.filter(isNew) : []
    const hasInserts = inserts.length >= FEWEST_PLAIN_INSERTS
    function* gathered(part: readonly NetChange[], columns: Column[], mostBytes: number): Generator<ColumnArrays> {
      for (let done = 0; done < part.length; ) {
        const arrays = gather(part, done, columns, table, mostBytes)
        const survey = arrays.survey()
        if (planMigration(layout as Layout, survey, table).length > 0) throw new NeedsMigration(survey)
        done += arrays.rowCount
        yield arrays
      }
    }
    // Deletes come first, so that they free the values of any other unique index.
    const deletes = changes.filter(({ isDelete }) => isDelete)
    await runForEach(session, deleteStatement(place, key), gathered(deletes, key, STATEMENT_BYTES))
    const upserts = hasInserts ? rows.filter((row) => !isNew(row)) : rows
    await runForEach(session, upsertStatement(place, written, key), gathered(upserts, written, STATEMENT_BYTES))
    if (!hasInserts) return
    await session.copy(
      copyStatement(place, written),
      asCopyText(gathered(roughlySorted(inserts, KEYS), written, COPY_CHUNK_BYTES)),
    )
  }
}

/** Each statement is made while Postgres runs the one before. */
async function runForEach(session: Session, statement: string, all: Iterable<ColumnArrays>): Promise<void> {
  let running: Promise<unknown> = Promise.resolve()
  try {
    for (const arrays of all) {
      await running
      running = session.rows(statement, arrays.parameters()).then(() => arrays.release())
    }
  } finally {
    await running
  }
}

function* asCopyText(all: Iterable<ColumnArrays>): Generator<Buffer> {
  for (const arrays of all) {
    const text = arrays.copyText()
    arrays.release()
    yield text
  }
}

/** As many rows from `first` on as fit. A delete's row is its key. */
function gather(
  changes: readonly NetChange[],
  first: number,
  columns: Column[],
  table: TableShape,
  mostBytes: number,
): ColumnArrays {
  const arrays = new ColumnArrays(columns, table)
  for (let next = first; next < changes.length && arrays.bytes < mostBytes; next++) {
    const { bytes, keyStart, keyEnd, rowStart, end, isDelete } = changes[next]
    const key = isDelete ? Buffer.from(keyJson(table, bytes, keyStart, keyEnd)) : undefined
    if (key) arrays.addRow(key, 0, key.length)
    else arrays.addRow(bytes, rowStart, end)
  }
  return arrays
}
