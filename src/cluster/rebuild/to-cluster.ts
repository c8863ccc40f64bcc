import { describePartition } from '../../../connectors/kafka/client/metadata.ts'
import { listPositions } from '../../../connectors/kafka/reading/positions.ts'
import { kafkaChangelog } from '../../../connectors/kafka/sharing/changelog.ts'
import { resetShardTopics, sharedSink } from '../../../connectors/kafka/sharing/setup.ts'
import { readerOf } from '../../../connectors/kafka/sharing/shard-sources.ts'
import type { ShardTopics } from '../../../connectors/kafka/sharing/shard-topics.ts'
import type { DestinationPlan } from '../../outbox/plan.ts'
import type { Positions } from '../../pipeline/source.ts'
import { writeFirstCommits } from './first-commits.ts'
import { gatherLeftRows, type RebuildContext } from './left-rows.ts'

/** Replaces any state of the sink by a cluster's empty one, which reads on from the positions, or from the start. */
export async function rebuildAsCluster(
  sink: RebuildContext,
  plans: readonly DestinationPlan[],
  positions: Positions = {},
): Promise<void> {
  const shared = sharedSink(sink.config, sink.name, sink.log)
  const left = await gatherLeftRows(sink, plans)
  const listed = listPositions(positions, shared.topics)
  const begin = (topics: ShardTopics, signal: AbortSignal): Promise<void> => {
    const starts = topics.changelog.partitions.map((_, shard, { length }) => {
      const names = listed
        .filter(({ partition }) => readerOf(shared, partition, length) === shard)
        .map(describePartition)
      return {
        changelog: kafkaChangelog(shared, topics, shard),
        positions: Object.fromEntries(names.map((name) => [name, positions[name]])),
      }
    })
    return writeFirstCommits(sink, starts, plans, left, signal)
  }
  await resetShardTopics(shared, begin, sink.signal)
  await sink.folder.removeSink(sink.name)
}
