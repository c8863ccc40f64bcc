import type { Pipeline } from '../pipeline/pipeline.ts'
import type { Table } from '../pipeline/table.ts'
import type { SegmentCacheSettings, SegmentSettings } from '../segments/config.ts'
import { LocalShard } from '../service/local-shard.ts'
import { SharedFeatures } from '../service/shard-features.ts'

export interface ReplaySegments {
  readonly segments: SegmentSettings
  readonly caches: SegmentCacheSettings
}

/** Has a replay keep its sink's segments, as a service would. Close the result before the table. */
export async function keepSegments(
  table: Table,
  pipeline: Pipeline,
  settings: ReplaySegments,
): Promise<LocalShard['segments']> {
  const shard = new LocalShard(0, table, {
    whileStill: (work) => pipeline.whileStill(work),
    holdIntake: (reason) => pipeline.intake.hold(reason),
    caughtUp: () => pipeline.caughtUp(),
  })
  await shard.open(new SharedFeatures(table.options.budget, settings.caches).for(settings))
  shard.release('outbox', Number.POSITIVE_INFINITY)
  return shard.segments
}
