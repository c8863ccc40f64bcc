import type { Logger } from 'pino'
import type { ClusterSettings } from '../../../src/cluster/config.ts'
import { rebuildAdvice, UpsinkError } from '../../../src/support/errors.ts'
import type { Cluster } from '../client/cluster.ts'
import { Refusal } from '../client/errors.ts'
import type { Access } from '../client/link.ts'
import { deleteTopic, ensureTopic, requireCompacted, type Topic } from '../writing/topics.ts'

const MIB = 2 ** 20
const HOUR_MS = 3_600_000
/** Each shard costs a database and some connections, also while one instance has them all. */
const MOST_DEFAULT_SHARDS = 32
const SHARDS_WITHOUT_SOURCE = 6
const DEFAULT_REPLICAS = 3

const CHANGELOG_CONFIG = {
  'cleanup.policy': 'compact',
  // Only closed segments are compacted, so small ones keep a restore short.
  'segment.bytes': 64 * MIB,
  'segment.ms': 24 * HOUR_MS,
  // A standby that is no further behind than this sees every commit whole, and so keeps its history.
  'min.compaction.lag.ms': 60_000,
  'delete.retention.ms': 24 * HOUR_MS,
}

const REPARTITION_CONFIG = {
  'cleanup.policy': 'delete',
  'retention.ms': -1,
  'retention.bytes': -1,
  'segment.bytes': 64 * MIB,
  // A row travels whole.
  'max.message.bytes': 32 * MIB,
}

/** All that names one sink of a cluster in Kafka. */
export interface SharedSink {
  readonly access: Access
  readonly settings: ClusterSettings
  /** The sink's consumer group, whose name its topics and transactional ids start with. */
  readonly group: string
  readonly sink: string
  /** The source's. */
  readonly topics: readonly string[]
  /** Of any member that the group may have, in a cluster or alone. */
  readonly longestSessionMs: number
  /** Whether one shard reads them all, since a message may need the last row of a key on another partition. */
  readonly hasOneReader: boolean
  readonly log: Logger
}

/** Each has a partition for each shard. */
export interface ShardTopics {
  readonly changelog: Topic
  readonly repartition: Topic
}

export function shardTopicNames(group: string): Record<keyof ShardTopics, string> {
  return { changelog: `${group}.changelog`, repartition: `${group}.repartition` }
}

/** One attempt. Whoever creates the changelog settles the number of shards. */
export async function ensureShardTopics(cluster: Cluster, shared: SharedSink): Promise<ShardTopics> {
  const { settings, group, sink } = shared
  const names = shardTopicNames(group)
  const { brokers, topics } = await cluster.metadata(shared.topics)
  const mostPartitions = Math.max(0, ...Array.from(topics.values(), ({ partitions }) => partitions.length))
  const replicationFactor = settings['replication-factor'] ?? Math.min(DEFAULT_REPLICAS, brokers.length)
  const ensure = (name: string, partitions: number, config: (typeof settings)['topic-config']): Promise<Topic> => {
    // With one replica in sync, an acknowledged commit would have but one copy.
    const quorum = { 'min.insync.replicas': replicationFactor > 2 ? 2 : 1 }
    return ensureTopic(cluster, {
      name,
      partitions,
      replicationFactor,
      config: { ...quorum, ...config, ...settings['topic-config'] },
    })
  }
  const wanted = settings.shards ?? (Math.min(mostPartitions, MOST_DEFAULT_SHARDS) || SHARDS_WITHOUT_SOURCE)
  const changelog = await ensure(names.changelog, wanted, CHANGELOG_CONFIG)
  requireCompacted(changelog, 'a changelog')
  const count = changelog.partitions.length
  if (settings.shards !== undefined && settings.shards !== count) {
    const cause = `The sink ${sink} has ${count} shards, and cluster.shards is now ${settings.shards}`
    throw new UpsinkError('CONFIG', `${cause}. Put it back, or: ${rebuildAdvice(sink)}`)
  }
  const repartition = await ensure(names.repartition, count, REPARTITION_CONFIG)
  if (repartition.partitions.length !== count) {
    const cause = `The topic ${names.repartition} has ${repartition.partitions.length} partitions, and ${names.changelog} has ${count}`
    throw new Refusal(`${cause}. ${rebuildAdvice(sink)}`)
  }
  if (repartition.expires || repartition.isCompacted) {
    const cause = `The topic ${names.repartition} could lose rows before their shard has read them`
    throw new Refusal(`${cause}. Set its cleanup.policy to delete, and its retention.ms and retention.bytes to -1.`)
  }
  return { changelog, repartition }
}

/** One attempt. */
export async function deleteShardTopics(cluster: Cluster, group: string): Promise<void> {
  for (const name of Object.values(shardTopicNames(group))) await deleteTopic(cluster, name)
}
