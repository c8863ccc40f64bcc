import type { Logger } from 'pino'
import type { TableShape } from '../changelog/columns.ts'
import type { NetChange } from '../changelog/net-changes.ts'

/** Who is writing. A lane is one ordered stream of batches; no key is in flight on two lanes at once. */
export interface Writer {
  readonly sink: string
  readonly destination: string
  readonly shard: number
  readonly lane: number
  /** Rises each time the shard is opened. */
  readonly epoch: number
  /** Goes before the name of the destination's topic or table. */
  readonly prefix: string
  /** One of the destination's `endpoints`, if it has any. */
  readonly endpoint: string | undefined
  /** Whether the connection must fence earlier writers and store marks. */
  readonly isExactlyOnce: boolean
  /** Whether this lane has left a mark there, so that to find none is to find a loss. */
  readonly expectsMark?: boolean
  /** The sink's table, if its key is known yet, for checks that need not wait for a batch. */
  readonly table?: TableShape | undefined
  readonly log: Logger
}

/** The last commit that some changes cover. The time tells it from a commit that took its sequence later. */
export interface CommitStamp {
  readonly sequence: number
  readonly timeMs: number
}

export interface StateCommit extends CommitStamp {
  /** Sequences start again in each state. */
  readonly stateId: string
}

/** Net changes to apply, at most one a key. There may be none, to move the mark alone. */
export interface Batch {
  /** Their bytes are used again once the write has ended, so copy what must last. */
  readonly changes: readonly NetChange[]
  readonly table: TableShape
  /** The last commit that the changes may come from. */
  readonly commit: StateCommit
  /** JSON text that says how far this batch brings the lane. The connector stores it unread. */
  readonly mark: string
  /** With `sequence`, lets a receiver drop repeats: a batch sent again has the same pair, and the same changes. */
  readonly conversation: string
  readonly sequence: number
}

/** A row that a destination holds: its key columns and the row, each as a JSON object. */
export interface HeldRow {
  readonly key: Buffer
  readonly row: Buffer
}

/**
 * After any error but REJECTED the outbox closes the connection, makes a new one, and goes on from that one's mark.
 * It takes every error for an outage, except UpsinkErrors: REJECTED says that some row of the batch will never be
 * accepted and that nothing was applied; any other code stops the destination.
 */
export interface Connection {
  /** The last mark stored for this lane, read after earlier writers were fenced. */
  readonly mark: string | undefined
  /** True if the destination is known to differ from what was written, whatever the mark says. It is brought level. */
  readonly isOutOfStep?: boolean
  /** Aborts, with the cause, when a new connection is needed although no write has failed. */
  readonly broken?: AbortSignal
  /** Applies the whole batch with its mark, or, for an exactly-once writer, nothing. One call at a time. */
  write(batch: Batch): Promise<void>
  /** Ends promptly, even in an outage or in the middle of a write. */
  close(): Promise<void>
}

/** A connector only connects, writes and closes: retry, order, expiry and merging belong to the outbox. */
export interface Destination {
  /** The best that it can give. */
  readonly guarantee: 'exactly-once' | 'at-least-once'
  /** For one that is not exactly-once, but stores a batch's mark after the batch and gives it back. */
  readonly keepsMarks?: boolean
  /** Addresses that lanes can be spread over. For an exactly-once writer, all must lead to the same rows and marks. */
  readonly endpoints?: readonly string[]
  /** If true, a change's previous row may be given as `{}`, and more changes fit in memory. */
  readonly ignoresPreviousRows?: boolean
  /** Makes one attempt, which ends once the signal aborts. */
  connect(writer: Writer, signal: AbortSignal): Promise<Connection>
  /** Lists what it holds, each key once, in pages, without fencing anyone. For `verify`, and to find stale keys. */
  rows?(table: TableShape, prefix: string, signal: AbortSignal): AsyncIterable<readonly HeldRow[]>
  /** Whether a held row is what writing this row would have left. By default they must be equal by value. */
  isSameRow?(row: Buffer, held: Buffer, table: TableShape): boolean
  /** For one whose rows come through a view: the table's row that such a row stands for, if any. */
  plainRow?(row: Buffer): Buffer | undefined
  /** For one that respells keys: text that is the same for a row and for what `rows` lists after writing it. */
  identify?(row: Buffer, table: TableShape): string
}

/** An outage in which the other side has said how long to stay away. */
export class RetryLater extends Error {
  readonly delayMs: number

  constructor(message: string, delayMs: number) {
    super(message)
    this.delayMs = delayMs
  }
}

/** An outage in which none of the batch has left this process, so that even an at-most-once batch may be sent later. */
export class Unreachable extends RetryLater {
  constructor(message: string) {
    super(message, 0)
  }
}
