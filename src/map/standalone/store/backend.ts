import type { TableShape } from '../../../changelog/columns.ts'

/** Stands for a change's previous row: the store may hold any key already, so no write counts as a plain insert. */
export const SOME_ROW = Buffer.from('{}')

/** An encoded key, and its value as JSON or, for a delete, none. */
export interface EntryChange {
  readonly key: Buffer
  readonly row: Buffer | undefined
}

/** A map store as the engines use it: a user's module, or Postgres. Calls may overlap, but never two writes of one key. */
export interface StoreBackend {
  /** False for a loader, which takes no writes. */
  readonly isWritable: boolean
  /** Each key's value, in the order of the keys. */
  load(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]>
  /** The keys that it has, in no order, if it can list them. The store may be used between pages. */
  keyPages(): AsyncIterable<readonly Buffer[]>
  /** Throws REJECTED for a change that `write` could never take, without asking the store. */
  check(change: EntryChange): void
  /**
   * At most one change a key. REJECTED says that one of them will never be accepted. `shape` is for the keys of a sink's
   * table.
   */
  write(changes: readonly EntryChange[], shape?: TableShape): Promise<void>
  close(): Promise<void>
}

export type StoreWriter = Pick<StoreBackend, 'write'>
