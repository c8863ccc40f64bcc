import type { Cluster } from '../client/cluster.ts'
import { CODE, errorOfCode, isBrokerError, Refusal } from '../client/errors.ts'
import type { Link } from '../client/link.ts'
import { leaderOf, type TopicLayout } from '../client/metadata.ts'
import { onceSettled } from '../client/retry.ts'

const TOPIC_RESOURCE = 2
const CREATION_TIMEOUT_MS = 30_000
const NOT_THERE_YET = [CODE.UNKNOWN_TOPIC_OR_PARTITION, CODE.LEADER_NOT_AVAILABLE]

/** How to create a topic. What is left out takes the cluster's default. */
export interface TopicPlan {
  readonly name: string
  readonly partitions?: number
  readonly replicationFactor?: number
  readonly config: Readonly<Record<string, string | number | boolean>>
}

export interface Topic extends TopicLayout {
  readonly isCompacted: boolean
  /** Whether retention deletes old records, also a key's last one. */
  readonly expires: boolean
  readonly maxBatchBytes: number
  /** How long compaction keeps a tombstone, at least. */
  readonly tombstoneMs: number
}

/** Creates the topic if need be, and describes it once each partition has a leader. */
export async function ensureTopic(cluster: Cluster, plan: TopicPlan): Promise<Topic> {
  const { name } = plan
  const { topics, controller } = await cluster.metadata([name])
  if (!topics.has(name)) await createTopic(controller ? await cluster.link(controller) : await cluster.anyLink(), plan)
  let found = topics.get(name)
  const describe = async (): Promise<Topic> => {
    const layout = found ?? (await cluster.metadata([name])).topics.get(name)
    found = undefined
    if (!layout) throw errorOfCode(CODE.UNKNOWN_TOPIC_OR_PARTITION, `Metadata for the topic ${name}`)
    for (const partition of layout.partitions) leaderOf(partition)
    return { ...layout, ...(await settingsOf(cluster, name)) }
  }
  return onceSettled(NOT_THERE_YET, describe, cluster.signal)
}

async function createTopic(link: Link, { name, partitions, replicationFactor, config }: TopicPlan): Promise<void> {
  const configEntries = Object.entries(config).map(([name, value]) => ({ name, value: String(value) }))
  const topics = [{ topic: name, numPartitions: partitions, replicationFactor, configEntries }]
  try {
    await link.call('CreateTopics', { topics, timeout: CREATION_TIMEOUT_MS }, `the topic ${name}`)
  } catch (error) {
    if (replicationFactor !== undefined && isBrokerError(error, CODE.INVALID_REPLICATION_FACTOR)) {
      throw new Refusal(`${error.message}. Lower replication-factor, or start more brokers.`)
    }
    if (!isBrokerError(error, CODE.TOPIC_ALREADY_EXISTS)) throw error
  }
}

/** Resolves once the topic is gone from the metadata. */
export async function deleteTopic(cluster: Cluster, name: string): Promise<void> {
  const { topics, controller } = await cluster.metadata([name])
  if (!topics.has(name)) return
  const link = await (controller ? cluster.link(controller) : cluster.anyLink())
  await link.call('DeleteTopics', { topics: [name], timeout: CREATION_TIMEOUT_MS }, `the topic ${name}`)
  if ((await cluster.metadata([name])).topics.has(name)) throw new Error(`the topic ${name} is still there`)
}

async function settingsOf(cluster: Cluster, name: string): Promise<Omit<Topic, keyof TopicLayout>> {
  const configNames = ['cleanup.policy', 'retention.ms', 'retention.bytes', 'max.message.bytes', 'delete.retention.ms']
  const resources = [{ type: TOPIC_RESOURCE, name, configNames }]
  const answer = await (await cluster.anyLink()).call('DescribeConfigs', { resources }, `the topic ${name}`)
  const [policy = '', retentionMs = '-1', retentionBytes = '-1', maxBytes = 2 ** 20, tombstoneMs = 0] = configNames.map(
    (wanted) => answer.resources[0].configEntries.find(({ configName }) => configName === wanted)?.configValue,
  )
  // Kafka's tools spell "for ever" as -1, and some users as the largest number.
  const isLimit = (setting: string): boolean => Number(setting) >= 0 && Number(setting) < Number.MAX_SAFE_INTEGER
  return {
    isCompacted: policy.includes('compact'),
    expires: policy.includes('delete') && (isLimit(retentionMs) || isLimit(retentionBytes)),
    maxBatchBytes: Number(maxBytes),
    tombstoneMs: Number(tombstoneMs),
  }
}

/** `role` says what the topic is for. */
export function requireCompacted({ name, isCompacted, expires }: Topic, role: string): void {
  if (isCompacted && !expires) return
  const fault = expires ? 'its retention would delete the last record of a key' : 'it is not compacted'
  const command = `kafka-configs --alter --entity-type topics --entity-name ${name} --add-config cleanup.policy=compact`
  throw new Refusal(`The topic ${name} cannot hold ${role}: ${fault}. Set its cleanup.policy to compact: ${command}`)
}
