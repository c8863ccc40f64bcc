import type { Destination, Writer } from '../../src/outbox/destination.ts'
import { endpointsOf } from '../endpoints.ts'
import { BEGIN, type Book, Fence, passLockFence, prepareBookkeeping } from './bookkeeping.ts'
import { findPlace, readLayout, requireUniqueIndex } from './catalog.ts'
import { afterFirstConnect } from './errors.ts'
import type { TableName } from './names.ts'
import { Database } from './sessions.ts'
import { TableReader } from './table-reader.ts'
import { TableWriter } from './table-writer.ts'

export interface PostgresSettings extends TableName {
  /** All lead to one database. */
  readonly urls: readonly string[]
  /** Of the lock that elected this writer. Once a higher one has connected, this one is refused with CONFLICT. */
  readonly lockFence?: bigint | undefined
}

export function createPostgresDestination(settings: PostgresSettings): Destination {
  const endpoints = endpointsOf(settings.urls)
  const reader = new TableReader(settings)
  let hasConnected = false
  return {
    guarantee: 'exactly-once',
    endpoints: [...endpoints.keys()],
    ignoresPreviousRows: true,

    async connect(writer, signal) {
      signal.throwIfAborted()
      const database = new Database(endpoints.get(writer.endpoint ?? '') ?? settings.urls[0])
      const abort = (): void => database.close()
      signal.addEventListener('abort', abort)
      try {
        const connection = await openWriter(database, settings, writer)
        hasConnected = true
        return connection
      } catch (error) {
        database.close()
        throw hasConnected ? error : afterFirstConnect(error)
      } finally {
        signal.removeEventListener('abort', abort)
      }
    },

    async *rows(table, prefix, signal) {
      let outage: unknown
      for (const url of settings.urls) {
        signal.throwIfAborted()
        const database = new Database(url)
        const abort = (): void => database.close()
        signal.addEventListener('abort', abort)
        try {
          const session = await database.session().catch((error: unknown) => {
            outage ??= error
          })
          if (session) return yield* reader.rows(session, table, prefix)
        } finally {
          signal.removeEventListener('abort', abort)
          database.close()
        }
      }
      throw outage
    },

    isSameRow: (row, held, table) => reader.isSameRow(row, held, table),
    identify: (row, table) => reader.identify(row, table),
  }
}

export async function openWriter(
  database: Database,
  settings: PostgresSettings,
  writer: Pick<Writer, 'prefix' | 'shard' | 'lane' | 'isExactlyOnce' | 'table'>,
): Promise<TableWriter> {
  const { lockFence } = settings
  const books: Book[] = ['columns']
  if (writer.isExactlyOnce) books.push('marks')
  if (lockFence !== undefined) books.push('fences')
  const place = await database.transaction(async (session) => {
    await session.rows(BEGIN)
    const place = await findPlace(session, settings, writer.prefix)
    await prepareBookkeeping(session, place, books)
    if (lockFence !== undefined) await passLockFence(session, place, lockFence)
    const layout = await readLayout(session, place)
    if (layout && writer.table) requireUniqueIndex(layout, place, writer.table)
    return place
  })
  const fence = writer.isExactlyOnce
    ? await database.transaction((session) => Fence.take(session, place, writer))
    : undefined
  return new TableWriter(database, place, fence, lockFence)
}
