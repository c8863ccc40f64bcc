import type { ColumnTypes } from './columns.ts'
import type { Message } from './message.ts'
import type { Row } from './row.ts'

export type Op = '+I' | '+U' | '-U' | '-D'

/** Where changes come from. A format hands out the same object for as long as nothing in it changes. */
export interface SourceTable {
  /** As `database.schema.table`, with the parts that the messages name; empty if they name none. */
  readonly name: string
  /**
   * `retract`: every old row is retracted whole, so `match` defaults to `row`.
   * `cdc`: old images may be absent or partial, so it defaults to the source's key, if any.
   * `upsert`: there are no old images, so it defaults to `key`.
   */
  readonly style: 'retract' | 'cdc' | 'upsert'
  /** The source's own key, where the messages name it. */
  readonly key: readonly string[] | undefined
  readonly types: ColumnTypes
  /** Set where no change is ever partial or holds a placeholder. */
  readonly hasWholeRows?: boolean
}

/** A place in the source database's log: non-negative safe integers, compared one by one. */
export type LogPosition = readonly number[]

/** One thing that a message says. A format sets the optional facts that it knows. */
export class Change {
  /**
   * `update` carries both images, or the new one alone. `tombstone` carries the message's key as its row, and deletes
   * by the source's key without counting a miss. `truncate` carries no row.
   */
  readonly op: Op | 'update' | 'tombstone' | 'truncate'
  readonly row: Row | undefined
  readonly table: SourceTable
  readonly message: Message
  /** An update's old image. */
  before: Row | undefined = undefined
  position: LogPosition | undefined = undefined
  /** When the source database made the change. */
  sourceTimeMs: number | undefined = undefined
  /** Columns of `row` that hold a placeholder for an unchanged value. */
  unavailable: readonly string[] | undefined = undefined
  /** Whether columns that `row` lacks keep their stored values. */
  isPartial = false
  /** On either half of a key change that came as a delete and a create: the other half's source key. */
  otherKey: Row | undefined = undefined
  /** On a `-D` that the producer also uses for the first half of an update. */
  mayPrecedeAdd = false

  constructor(op: Change['op'], row: Row | undefined, table: SourceTable, message: Message) {
    this.op = op
    this.row = row
    this.table = table
    this.message = message
  }
}
