import type { SegmentCacheSettings, SegmentSettings } from '../segments/config.ts'
import type { SegmentCaches } from '../segments/index.ts'
import type { MemoryBudget } from '../state/memory-budget.ts'
import type { ShardFeatures } from './local-shard.ts'

/** What the shards of all sinks in a process share, made when the first needs it. */
export class SharedFeatures {
  segmentCaches: SegmentCaches | undefined
  readonly #budget: MemoryBudget
  readonly #cacheSettings: SegmentCacheSettings

  constructor(budget: MemoryBudget, cacheSettings: SegmentCacheSettings) {
    this.#budget = budget
    this.#cacheSettings = cacheSettings
  }

  for({ segments }: { readonly segments?: SegmentSettings | undefined }): ShardFeatures {
    if (!segments) return {}
    return {
      openSegments: async (host) => {
        const { SegmentCaches, Segments } = await import('../segments/index.ts')
        this.segmentCaches ??= new SegmentCaches(this.#budget, this.#cacheSettings)
        return Segments.open(host, segments, this.segmentCaches)
      },
    }
  }
}
