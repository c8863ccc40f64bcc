import type { Observable } from 'rxjs'
import type { UpsinkError } from '../support/errors.ts'
import type { LocalShard } from './local-shard.ts'
import type { RunningStatus, SinkRunner } from './sink-runner.ts'

/** A sink's shards, wherever they are. Reads and commands find their way by it, and do their own waiting and forwarding. */
export interface Shards {
  readonly count: number
  /** Whether other instances may serve some of them. */
  readonly isShared: boolean
  shardOf(key: Buffer): number

  /**
   * The shard, if this process may answer reads of it at this very moment: as its owner, restored and sure of its
   * lease, or as a standby under read-backup-data. It is asked before and after each read, so it must be cheap.
   * It throws what refuses all reads: a stopped sink, a quorum that is not met.
   */
  readable(shard: number): LocalShard | undefined
  /** Those of the shards that this process owns and runs. */
  readonly runners: readonly SinkRunner[]
  /** The URL of the shard's owner, if that is known and is another instance. */
  ownerUrl(shard: number): string | undefined
  /** What keeps calls from the shard's owner, where that is no move. */
  whyOutOfReach?(shard: number): UpsinkError | undefined
  /** Emits right after the answers of `readable`, `runners` or `ownerUrl` have changed. */
  readonly moved$: Observable<void>
  /** The shards that had to be restored from Kafka alone. */
  readonly lost$: Observable<number>

  /** What has stopped the sink in this process, if anything: the present value at once, then each new one. */
  readonly error$: Observable<UpsinkError | undefined>
  readonly isReady: boolean
  /** Of this process's part, summed. Undefined if no state could be opened. */
  status(): RunningStatus | undefined

  start(options: { readonly isOffline: boolean; readonly skip: readonly string[] }): void
  /** Resolves once every shard, on any instance, has all that the source holds now. */
  caughtUp(): Promise<void>
  /** Reads what the source holds now, and delivers it. */
  drain(): Promise<void>
  close(): Promise<void>
}
