import type { Observable } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import type { NetChange } from '../changelog/net-changes.ts'
import type { TableRow } from '../outbox/host.ts'
import type { ScanRange } from '../pipeline/table-reader.ts'

/** One durable commit of one shard. Its bytes are used again afterwards, so copy what must last. */
export interface FeedCommit {
  readonly changes: readonly NetChange[]
  readonly timeMs: number
  /** Whether the shard is served by this process. */
  readonly isLocal: boolean
}

/** The shards of a table that this process serves: all of them, unless it is one of a cluster. */
export interface LocalRows {
  covers(key: Buffer): boolean
  /** Emits as each commit becomes durable, before any read can see it. */
  readonly commits$: Observable<FeedCommit>
  /** Emits when shards have come, gone or failed. Whatever was kept of them before may be stale from then on. */
  readonly moved$: Observable<void>
  /** While the sink is still on the backlog that it started with: resolves once that is through, or has failed. */
  backlogEnd?(): Promise<void> | undefined
  /** The number of rows, once they are durable. */
  size(): Promise<number>
  /** In key order. Each row is as some commit since the start of the scan left it. */
  pages(range?: ScanRange): AsyncIterable<readonly TableRow[]>
}

/** What a fed map needs of its sink. Keys are encoded, and rows are JSON. */
export interface TableFeed {
  /** Undefined until the sink's key is known, and so while the table is empty. */
  shape(): TableShape | undefined
  /** As `shape`, but asks other instances if need be. */
  knownShape(): Promise<TableShape | undefined>
  /** Whether other instances may serve some of the table. */
  readonly isShared: boolean
  readonly local: LocalRows
  /** From whichever instance has the key. */
  get(key: Buffer): Promise<Buffer | undefined>
  size(): Promise<number>
  /**
   * The whole table's rows that pass a text filter, in key order. Each instance answers for its own shards from its own
   * map's `localPages`.
   */
  pages(range: ScanRange, where: string | undefined): AsyncIterable<readonly TableRow[]>
  /** The commits of all instances. The first has no changes, and says that none will be missed from there. */
  readonly commits$: Observable<FeedCommit>
  /** The shards that had to be restored from Kafka alone. */
  readonly lostShards$: Observable<number | undefined>
}
