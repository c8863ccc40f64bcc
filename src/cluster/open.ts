import { randomUUID } from 'node:crypto'
import { hostname } from 'node:os'
import { dirname } from 'node:path'
import { findShardTopics, sharedSink } from '../../connectors/kafka/sharing/setup.ts'
import type { DestinationPlan } from '../outbox/plan.ts'
import type { SinkContext } from '../service/sink-context.ts'
import { readJsonFile, writeJsonFile } from '../state/json-file.ts'
import { makeFolder } from '../support/files.ts'
import { ClusterShards } from './cluster-shards.ts'
import { rebuildAsCluster } from './rebuild/to-cluster.ts'

/** Of member.json (state/json-file.ts), which holds `{ id }`. */
const MEMBER_VERSION = 1

/** Waits for Kafka, since nothing can be said of the sink before its number of shards is known. */
export async function openClusterShards(sink: SinkContext, plans: readonly DestinationPlan[]): Promise<ClusterShards> {
  const { config, name, budget, log, signal } = sink
  const shared = sharedSink(config, name, log)
  if (sink.isRebuilding) await rebuildAsCluster(sink, plans)
  const topics = await findShardTopics(shared, signal)
  const shardCount = topics.changelog.partitions.length
  budget.addShards(shardCount - 1)
  const spread = { shardCount, partitioning: config.sinks[name].source['partitioned-by-key'] }
  const url = config.cluster.url ?? reachable(sink.url)
  if (url === undefined) log.warn('there is no server, so other instances cannot read the shards that this one owns')
  return new ClusterShards({ sink, shared, topics, spread }, { id: await memberId(sink), url })
}

async function memberId({ folder, name }: SinkContext): Promise<string> {
  const path = folder.memberFile(name)
  // A new id only costs the wait for the old one's session.
  const stored = await readJsonFile<{ id: string }>(path, MEMBER_VERSION).catch(() => undefined)
  if (stored) return stored.id
  const id = randomUUID()
  await makeFolder(dirname(path))
  await writeJsonFile(path, MEMBER_VERSION, { id })
  return id
}

/** A server that listens on all addresses goes by the machine's name. */
function reachable(url: string | undefined): string | undefined {
  return url?.replace(/\/\/(0\.0\.0\.0|\[::\]):/, () => `//${hostname()}:`)
}
