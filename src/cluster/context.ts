import type { Logger } from 'pino'
import type { Member } from '../../connectors/kafka/sharing/member.ts'
import type { ShardTopics, SharedSink } from '../../connectors/kafka/sharing/shard-topics.ts'
import type { SinkContext } from '../service/sink-context.ts'
import type { ShardOptions } from '../state/shard.ts'
import type { Changelog } from './changelog/contracts.ts'
import type { Spread } from './routing/sharding.ts'

/** What all of a sink's shards on this instance have in common. */
export interface ClusterContext {
  readonly sink: SinkContext
  readonly shared: SharedSink
  readonly topics: ShardTopics
  readonly spread: Spread
  readonly member: Member
  /** Tells this run of the instance from every other. */
  readonly incarnation: string
  /** Resolves once every shard has caught up for the first time since the instance started. */
  firstCaughtUp(): Promise<void>
}

export interface ShardContext extends ClusterContext {
  readonly index: number
  readonly options: ShardOptions
  readonly changelog: Changelog
  readonly log: Logger
}
