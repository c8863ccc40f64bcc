import type { Logger } from 'pino'
import type { ParsedConfig } from '../config/schema.ts'
import type { Coordination } from '../coordination/coordination.ts'
import type { TableRow } from '../outbox/host.ts'
import type { MemoryBudget } from '../state/memory-budget.ts'
import type { StateFolder } from '../state/state-folder.ts'
import type { Clock } from '../support/clock.ts'
import type { ShardFeatures } from './local-shard.ts'
import type { SinkParts } from './sink-runner.ts'

/** What the service gives each sink to open its shards with. */
export interface SinkContext {
  readonly config: ParsedConfig
  readonly name: string
  readonly folder: StateFolder
  readonly budget: MemoryBudget
  readonly clock: Clock
  readonly log: Logger
  /** For each `LocalShard`. */
  readonly features: ShardFeatures
  /** Where this instance's server listens, if it has one. */
  readonly url: string | undefined
  /** Whether this start is a rebuild of the sink, which has passed the source's check. */
  readonly isRebuilding: boolean
  readonly coordination: Coordination
  /** Gives up the start. */
  readonly signal: AbortSignal | undefined
  /** The rows of a shard, on whichever instance it is. */
  rowsOf(shard: number, signal: AbortSignal): AsyncIterable<readonly TableRow[]>
  /** Makes the sink's connectors anew. */
  connectors(): Promise<SinkParts>
}
