import type { Logger } from 'pino'
import { UpsinkError } from '../../../src/support/errors.ts'
import type { Cluster } from '../client/cluster.ts'
import { describePartition } from '../client/metadata.ts'
import { Outage } from '../client/retry.ts'
import { ACCEPT_CUT_ADVICE } from './fetcher.ts'

/** Refuses a rebuild from topics that have lost their start. Compaction never moves it; retention and DeleteRecords do. */
export async function refuseCutTopics(
  cluster: Cluster,
  { sink, topics, log }: { readonly sink: string; readonly topics: readonly string[]; readonly log: Logger },
): Promise<void> {
  const cuts = await new Outage("find the source's start", log).outlast(async () => {
    const partitions = await cluster.partitions(topics)
    const starts = await cluster.offsets(partitions, 'start')
    return partitions.flatMap((one, i) =>
      starts[i] > 0 ? `${describePartition(one)} starts at offset ${starts[i]}` : [],
    )
  }, cluster.signal)
  if (cuts.length === 0) return
  const listed = cuts.slice(0, 3).join(', ') + (cuts.length > 3 ? `, and ${cuts.length - 3} more` : '')
  const cause = `A rebuild of ${sink} could lose rows, since its source has lost its oldest messages (${listed})`
  throw new UpsinkError('SOURCE', `${cause}. ${ACCEPT_CUT_ADVICE}`)
}
