import type { Logger } from 'pino'
import type { Observable } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import type { ByteWriter } from '../support/bytes.ts'
import type { Clock } from '../support/clock.ts'
import type { LedgerStore } from './ledger.ts'

/** One durable commit, as the outbox sees it. */
export interface OutboxEntry {
  readonly sequence: number
  readonly timeMs: number
  /** For `readNetChanges`; often empty. */
  readonly changes: Buffer
}

/** An encoded key and its visible row as JSON. */
export interface TableRow {
  readonly key: Buffer
  readonly row: Buffer
}

/** The table at exactly one commit. */
export interface FrozenTable {
  readonly sequence: number
  readonly timeMs: number
  /** In key order. */
  pages(): AsyncIterable<readonly TableRow[]>
}

/** What a shard has in a cluster, where it can move and other shards write to the same destinations. */
export interface Share {
  /** Keeps the progress where the shard's next owner finds it. `dir` holds the destination's spools. */
  ledger(destination: string, dir: string): LedgerStore
  /** Resolves once this process is sure that it still owns the shard. */
  whenSure(signal: AbortSignal): Promise<void>
  owns(key: Buffer): boolean
  /** The rows of the sink's other shards. */
  otherRows(signal: AbortSignal): AsyncIterable<readonly TableRow[]>
}

/** What the outbox needs of the shard whose commits it delivers. */
export interface OutboxHost {
  /** For messages: a standalone map has an outbox too. */
  readonly kind?: 'sink' | 'map'
  readonly sink: string
  readonly shard: number
  readonly stateId: string
  readonly epoch: number
  /** Whether this state replaced another on purpose, so that a mark with another id calls for levelling. */
  readonly isRebuilt: boolean
  /** The outbox's own folder inside the shard's. A rebuild removes it. */
  readonly dir: string
  readonly log: Logger
  readonly clock: Clock
  readonly share?: Share | undefined

  /** Undefined until the sink's key is known, and so while the table is empty. */
  table(): TableShape | undefined

  /** The last durable commit's sequence: the current one at once, then each new one. The first commit is 1. */
  readonly durable$: Observable<number>
  /**
   * Consecutive durable entries after `sequence`: at least one if there is any, and no more once past `maxBytes`. They may
   * lie in `into`, over what it held.
   */
  read(sequence: number, maxBytes: number, into?: ByteWriter): Promise<OutboxEntry[]>
  /** The disk that the commits after `sequence` take. */
  bytesAfter(sequence: number): number
  /** Lets the entries up to `sequence` be trimmed. Nothing is trimmed before the first call. */
  release(sequence: number): void

  /** Runs `work` while the sink takes no messages. It must do local work only, never wait for a destination. */
  freeze<T>(work: (table: FrozenTable) => Promise<T>): Promise<T>
  /** Stops the source until the returned function is called. The reason shows in the sink's status. */
  holdIntake(reason: string): () => void
  /** Resolves once the table covers all that the source held when the sink started. */
  caughtUp(): Promise<void>
  /** Stores a dead letter durably. Rejects with BAD_DATA when there is a flood of them. */
  deadLetter(letter: { destination: string; key: Buffer; value: Buffer | undefined; cause: string }): Promise<void>
}

export function ownerOf({ kind = 'sink', sink }: OutboxHost): string {
  return `${kind} ${sink}`
}
