import type { SimpleEntryView } from 'hazelcast-client'
import type { EntryFacts } from '../map.ts'

interface Long {
  toNumber(): number
}

/** Members give 0 or less for a time that they do not keep, and the largest long for no limit. */
function knownMs(given: Long | undefined): number | undefined {
  const value = given?.toNumber() ?? 0
  return value > 0 && value <= Number.MAX_SAFE_INTEGER ? value : undefined
}

export function factsOf(view: SimpleEntryView<unknown, unknown>, hasStatistics: boolean): EntryFacts {
  const counted = (given: Long): number | undefined => (hasStatistics ? knownMs(given) : undefined)
  return {
    costBytes: Math.max(0, view.cost.toNumber()),
    version: view.version.toNumber(),
    hits: hasStatistics && view.hits.toNumber() >= 0 ? view.hits.toNumber() : undefined,
    creationTimeMs: counted(view.creationTime),
    lastAccessTimeMs: counted(view.lastAccessTime),
    lastUpdateTimeMs: counted(view.lastUpdateTime),
    lastStoredTimeMs: counted(view.lastStoredTime),
    expirationTimeMs: knownMs(view.expirationTime),
    ttlMs: knownMs(view.ttl) ?? 0,
    maxIdleMs: knownMs(view.maxIdle) ?? 0,
  }
}
