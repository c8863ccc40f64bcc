import { setImmediate } from 'node:timers/promises'
import type { NetChange } from '../../src/changelog/net-changes.ts'
import type { Batch, Connection } from '../../src/outbox/destination.ts'
import { SortedKeys } from '../../src/state/sorted-keys.ts'
import { BEGIN, type Fence, layoutLock, passLockFence } from './bookkeeping.ts'
import { type Column, keyColumns, type Place, readLayout, requireUniqueIndex } from './catalog.ts'
import { ColumnArrays } from './column-arrays.ts'
import { CopyText } from './copy-text.ts'
import { afterWrite } from './errors.ts'
import { migrate, planMigration, type Survey } from './migration.ts'
import { type Cells, RowEncoder } from './row-encoder.ts'
import type { Database, Session } from './sessions.ts'
import { copyStatement, deleteStatement, upsertStatement } from './statements.ts'

const STATEMENT_BYTES = 4 * 2 ** 20
const COPY_CHUNK_BYTES = 2 ** 19
/** Fewer new keys than this are not worth a statement of their own. */
const FEWEST_PLAIN_INSERTS = 500
/** A key that is there after all, and a table that takes no COPY, as under row-level security. */
const NEEDS_UPSERT = ['23505', '0A000']
const SETTINGS = [
  // A time without a zone is UTC.
  "SET LOCAL TimeZone = 'UTC'; SET LOCAL DateStyle = 'ISO, YMD'",
  // Compiling a statement takes longer than running it, and sorting on disk does too.
  "SET LOCAL jit = off; SET LOCAL work_mem = '32MB'",
  // Only the whole batch has to make sense, since its rows are in no order.
  'SET CONSTRAINTS ALL DEFERRED',
].join('; ')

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
    const { deletes, upserts, inserts } = sortOut(changes, this.#trustsNewKeys)
    if (!layout) {
      // With no table there is nothing to delete, and the first rows say how to make it.
      const rows = changes.filter(({ isDelete }) => !isDelete)
      if (rows.length === 0) return
      const encoder = new RowEncoder([], table)
      encoder.encode(rows, 0, new ColumnArrays(0), STATEMENT_BYTES)
      throw new NeedsMigration(encoder.survey())
    }
    requireUniqueIndex(layout, place, table)
    const key = keyColumns(layout, table)
    const written = layout.columns.filter(({ isWritten }) => isWritten)
    function* encoded<Part extends Cells>(
      rows: readonly NetChange[],
      columns: readonly Column[],
      mostBytes: number,
      begin: (width: number) => Part,
    ): Generator<[Part, rowCount: number]> {
      if (rows.length === 0) return
      const encoder = new RowEncoder(columns, table)
      for (let first = 0; first < rows.length; ) {
        const part = begin(encoder.width)
        const next = encoder.encode(rows, first, part, mostBytes)
        const survey = encoder.survey()
        if (planMigration(layout, survey, table).length > 0) throw new NeedsMigration(survey)
        yield [part, next - first]
        first = next
      }
    }
    const arrays = (width: number): ColumnArrays => new ColumnArrays(width)
    // Deletes come first, so that they free the values of any other unique index.
    await runForEach(session, deleteStatement(place, key), encoded(deletes, key, STATEMENT_BYTES, arrays))
    const upserting = runForEach(
      session,
      upsertStatement(place, written, key),
      encoded(upserts, written, STATEMENT_BYTES, arrays),
    )
    // The sort runs while Postgres is at the upserts.
    const [sorted] = await Promise.all([setImmediate().then(() => inKeyOrder(inserts)), upserting])
    if (sorted.length === 0) return
    const texts = encoded(sorted, written, COPY_CHUNK_BYTES, (width) => new CopyText(width, COPY_CHUNK_BYTES))
    await session.copy(copyStatement(place, written), bytesOf(texts))
  }
}

/** `inserts` are the rows whose keys are taken to be new. */
function sortOut(
  changes: readonly NetChange[],
  trustsNewKeys: boolean,
): Record<'deletes' | 'upserts' | 'inserts', NetChange[]> {
  const [deletes, upserts, inserts]: NetChange[][] = [[], [], []]
  for (const change of changes) {
    if (change.isDelete) deletes.push(change)
    else if (trustsNewKeys && change.previousStart === change.rowStart) inserts.push(change)
    else upserts.push(change)
  }
  return inserts.length < FEWEST_PLAIN_INSERTS
    ? { deletes, upserts: upserts.concat(inserts), inserts: [] }
    : { deletes, upserts, inserts }
}

function inKeyOrder(changes: readonly NetChange[]): NetChange[] {
  const keys = new SortedKeys()
  for (const { view, keyStart, keyEnd } of changes) keys.add(view, keyStart, keyEnd)
  return changes.map((_, rank) => changes[keys.indexAt(rank)])
}

/** Each statement is made while Postgres runs the one before. */
async function runForEach(session: Session, statement: string, parts: Iterable<[ColumnArrays, number]>): Promise<void> {
  let running: Promise<unknown> = Promise.resolve()
  try {
    for (const [arrays, rowCount] of parts) {
      await running
      running = session.rows(statement, arrays.parameters(rowCount)).then(() => arrays.release())
    }
  } finally {
    await running
  }
}

function* bytesOf(texts: Iterable<[CopyText, number]>): Generator<Buffer> {
  for (const [text] of texts) yield text.written()
}
