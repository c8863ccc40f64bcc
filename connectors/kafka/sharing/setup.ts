import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from 'pino'
import { reportIn } from '../../../src/cluster/group/reports.ts'
import type { ParsedConfig } from '../../../src/config/schema.ts'
import { rebuildAdvice, UpsinkError } from '../../../src/support/errors.ts'
import { Cluster } from '../client/cluster.ts'
import { CODE, isBrokerError, withCode } from '../client/errors.ts'
import { Access } from '../client/link.ts'
import { isOtherTopic } from '../client/metadata.ts'
import { Outage } from '../client/retry.ts'
import { refuseCutTopics } from '../reading/cut-topics.ts'
import { GroupSession } from '../reading/group-session.ts'
import { SOLE_OWNER_TAG, soleOwnerSessionMs } from '../reading/membership.ts'
import {
  deleteShardTopics,
  ensureShardTopics,
  type ShardTopics,
  type SharedSink,
  shardTopicNames,
} from './shard-topics.ts'

const LOOK_EVERY_MS = 250
const EXPIRY_MARGIN_MS = 2000
const STOP_ALL_ADVICE = 'Stop every instance, run one with --rebuild, and then start the others without it.'

export function sharedSink(config: ParsedConfig, sink: string, log: Logger): SharedSink {
  const { source } = config.sinks[sink]
  const topics = [...new Set(source.topics)]
  return {
    access: new Access(config.kafka),
    settings: config.cluster,
    group: `${config.kafka.group}.${sink}`,
    sink,
    topics,
    longestSessionMs: Math.max(config.cluster['session-timeout'], soleOwnerSessionMs(Object.keys(config.sinks).length)),
    hasOneReader: needsOneReader(source),
    log,
  }
}

/**
 * These formats send a key change as one update, on another partition than the old key's last row. Canal's and Maxwell's
 * rows are whole, so they can do without it where the source's key is the sink's.
 */
function needsOneReader({ format, ...source }: ParsedConfig['sinks'][string]['source']): boolean {
  return format === 'ogg-json' || (['canal-json', 'maxwell-json'].includes(format) && !source['partitioned-by-key'])
}

/** Connections for a job that comes before the instance is a member. */
interface Visit {
  readonly cluster: Cluster
  readonly group: GroupSession
  outlast<T>(attempt: () => Promise<T>): Promise<T>
}

async function visit<T>(
  shared: SharedSink,
  signal: AbortSignal | undefined,
  job: (visit: Visit) => Promise<T>,
): Promise<T> {
  const cluster = new Cluster(shared.access)
  if (signal) cluster.closeOn(signal)
  const outage = new Outage("prepare the cluster's topics", shared.log)
  try {
    const group = new GroupSession(cluster, shared.group, '')
    return await job({ cluster, group, outlast: (attempt) => outage.outlast(attempt, cluster.signal) })
  } catch (error) {
    throw withCode(error, 'SOURCE')
  } finally {
    cluster.close()
  }
}

/** Creates them for a new sink. Refuses where the group shows that the sink has had a state that they do not hold. */
export function findShardTopics(shared: SharedSink, signal?: AbortSignal): Promise<ShardTopics> {
  const { sink, topics } = shared
  const { changelog } = shardTopicNames(shared.group)
  return visit(shared, signal, async ({ cluster, group, outlast }) => {
    const traces = (await outlast(() => group.offsets())).filter(({ topic }) => topics.includes(topic))
    if (traces.some(({ metadata }) => metadata.startsWith(SOLE_OWNER_TAG))) {
      const cause = `The sink ${sink} has run as a lone instance, as its consumer group ${shared.group} shows`
      throw new UpsinkError(
        'CONFIG',
        `${cause}, and cluster.enabled is now true. Put it back, or: ${rebuildAdvice(sink)}`,
      )
    }
    if (traces.length > 0 && (await outlast(() => cluster.partitions([changelog]))).length === 0) {
      const guess = traces.some(reportIn) ? 'the topic was deleted' : 'the group belongs to something else'
      const cause = `The consumer group ${shared.group} has offsets, but there is no topic ${changelog}: ${guess}`
      throw new UpsinkError('STATE_LOST', `${cause}. ${rebuildAdvice(sink)}`)
    }
    const found = await outlast(() => ensureShardTopics(cluster, shared))
    if (traces.map(reportIn).some((report) => report && isOtherTopic(report.changelog, found.changelog.id))) {
      const cause = `The consumer group ${shared.group} has the offsets of an earlier topic ${changelog}: a rebuild was cut short, or the topic was deleted`
      throw new UpsinkError('STATE_LOST', `${cause}. ${rebuildAdvice(sink)}`)
    }
    return found
  })
}

/** Refuses while any instance runs, and a source that retention has cut. */
export function checkSharedRebuild(shared: SharedSink, acceptCutSource: boolean, signal: AbortSignal): Promise<void> {
  return visit(shared, signal, async ({ cluster, group, outlast }) => {
    // Only the end of its session tells a dead member from a living one.
    const deadlineMs = performance.now() + shared.longestSessionMs + EXPIRY_MARGIN_MS
    while (await outlast(() => group.hasMembers())) {
      if (performance.now() > deadlineMs) throw inUse(shared)
      await sleep(LOOK_EVERY_MS, undefined, { signal })
    }
    if (!acceptCutSource) await refuseCutTopics(cluster, shared)
  })
}

function inUse({ group }: SharedSink): UpsinkError {
  return new UpsinkError('CONFLICT', `The consumer group ${group} is in use by a running instance. ${STOP_ALL_ADVICE}`)
}

/** Those that a rebuild is about to replace, if there are any. */
export function findOldShardTopics(shared: SharedSink, signal?: AbortSignal): Promise<ShardTopics | undefined> {
  const ofAnySize = { ...shared, settings: { ...shared.settings, shards: undefined } }
  return visit(shared, signal, async ({ cluster, outlast }) => {
    const partitions = await outlast(() => cluster.partitions([shardTopicNames(shared.group).changelog]))
    return partitions.length === 0 ? undefined : outlast(() => ensureShardTopics(cluster, ofAnySize))
  })
}

/** Replaces the topics by empty ones, for `begin` to write to. The group goes last, so that a crash leaves a refusal. */
export function resetShardTopics(
  shared: SharedSink,
  begin: (topics: ShardTopics, signal: AbortSignal) => Promise<void>,
  signal?: AbortSignal,
): Promise<void> {
  return visit(shared, signal, async ({ cluster, group, outlast }) => {
    if (await outlast(() => group.hasMembers())) throw inUse(shared)
    await outlast(() => deleteShardTopics(cluster, shared.group))
    await begin(await outlast(() => ensureShardTopics(cluster, shared)), cluster.signal)
    await outlast(() =>
      group
        .deleteGroup()
        .catch((error) => Promise.reject(isBrokerError(error, CODE.NON_EMPTY_GROUP) ? inUse(shared) : error)),
    )
  })
}
