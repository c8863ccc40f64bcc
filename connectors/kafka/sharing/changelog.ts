import type {
  Changelog,
  ChangelogInlet,
  ChangelogOutlet,
  Transaction,
} from '../../../src/cluster/changelog/contracts.ts'
import type { Positions } from '../../../src/pipeline/source.ts'
import { groupBy } from '../client/calls.ts'
import { Cluster } from '../client/cluster.ts'
import { withCode } from '../client/errors.ts'
import { describePartition } from '../client/metadata.ts'
import { Outage } from '../client/retry.ts'
import { positionAt, positionOf } from '../reading/positions.ts'
import { type Allocate, BatchWriter, type Compression, spanOf } from '../records/batch-writer.ts'
import { loadCodec } from '../records/codecs.ts'
import type { Load } from '../writing/send.ts'
import type { Topic } from '../writing/topics.ts'
import { Transactions } from '../writing/transactions.ts'
import { shardReader } from './shard-sources.ts'
import type { ShardTopics, SharedSink } from './shard-topics.ts'

const BATCH_BYTES = 2 ** 20
/** The next owner ends a dead one's transaction long before this. It only has to outlast the largest commit. */
const TRANSACTION_TIMEOUT_MS = 60_000

export function kafkaChangelog(shared: SharedSink, topics: ShardTopics, shard: number): Changelog {
  return {
    topicId: topics.changelog.id,
    tombstoneMs: topics.changelog.tombstoneMs,
    read: (fromOffset, signal) => openInlet(shared, topics.changelog, shard, fromOffset, signal),
    fence: (signal) => openOutlet(shared, topics, shard, signal),
  }
}

function openInlet(
  shared: SharedSink,
  topic: Topic,
  shard: number,
  fromOffset: number,
  signal: AbortSignal,
): ChangelogInlet {
  const placement = topic.partitions[shard]
  const reader = shardReader(shared, topic.name, shard)
  const at = (offset: number): Positions => ({ [describePartition(placement)]: positionAt(offset, -1, topic.id) })
  reader.open(at(fromOffset), signal)
  let nextOffset = fromOffset
  const knownEnd = (): number => reader.lag(at(0)) ?? 0
  return {
    async next() {
      const batch = await reader.next()
      nextOffset = positionOf(batch.positionsAfter(batch.messages.length), placement)?.offset ?? nextOffset
      return { messages: batch.messages, nextOffset }
    },
    findEnd: () => reader.markEnd().then(knownEnd),
    get knownEnd() {
      return knownEnd()
    },
  }
}

async function openOutlet(
  shared: SharedSink,
  topics: ShardTopics,
  shard: number,
  signal: AbortSignal,
): Promise<ChangelogOutlet> {
  const { access, group, settings, log } = shared
  const { changelog, repartition } = topics
  const cluster = new Cluster(access)
  cluster.closeOn(signal)
  const outage = new Outage('write the changelog', log)
  const explain = (error: unknown): Promise<never> =>
    Promise.reject(signal.aborted ? signal.reason : withCode(error, 'SOURCE'))
  const fence = () => Transactions.fence(cluster, `${group}:shard-${shard}`, TRANSACTION_TIMEOUT_MS)
  const transactions = await outage.outlast(fence, signal).catch(explain)
  const compression: Compression = { name: settings.compression, codec: await loadCodec(settings.compression) }
  const batchesFor = ({ maxBatchBytes }: Topic, expectedBytes: number, allocate?: Allocate): BatchWriter =>
    new BatchWriter(Math.min(BATCH_BYTES, maxBatchBytes), compression, expectedBytes, allocate)

  function routedLoads({ routed, allocate }: Transaction): Load[] {
    return Array.from(
      groupBy(routed, (record) => record.shard),
      ([target, records]) => {
        const batches = batchesFor(
          repartition,
          records.reduce((sum, { value }) => sum + value.length + 16, 0),
          allocate,
        )
        for (const { value } of records) batches.add(undefined, spanOf(value))
        return { placement: repartition.partitions[target], batches: batches.finish() }
      },
    )
  }

  return {
    topicId: changelog.id,
    pieceBytes: Math.floor(Math.min(BATCH_BYTES, changelog.maxBatchBytes) / 4),
    newBatches: (expectedBytes, allocate) => batchesFor(changelog, expectedBytes, allocate),
    async commit(transaction) {
      const batches = transaction.changelog
      const loads = [{ placement: changelog.partitions[shard], batches }, ...routedLoads(transaction)]
      await transactions.commitThroughOutages(loads, outage).catch(explain)
      const last = batches[batches.length - 1]
      return transactions.offsetOf(last) + last.count
    },
  }
}
