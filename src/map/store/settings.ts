import type { Value } from '../../changelog/values.ts'
import type { NearCacheConfig } from '../config/near-cache.ts'
import type { MapConfig } from '../config/schema.ts'
import type { EntryView } from '../map.ts'

export type SizePolicy = MapConfig['max-size']['policy']

export interface SizeLimit {
  readonly policy: SizePolicy
  /** Entries, megabytes or a percentage. */
  readonly size: number
}

/** Negative if the first should be evicted before the second. */
export type EvictionComparator<V = Value, K = Value> = (a: EntryView<V, K>, b: EntryView<V, K>) => number

export interface StoreSettings {
  readonly format: MapConfig['in-memory-format']
  readonly keepsParsed: NonNullable<MapConfig['cache-deserialized-values']>
  readonly makesMetadata: boolean
  readonly hasStatistics: boolean
  /** 0 for no limit. */
  readonly ttlMs: number
  readonly maxIdleMs: number
  readonly order: 'LRU' | 'LFU' | EvictionComparator
  /** All of them hold. */
  readonly limits: readonly SizeLimit[]
  readonly evictionPercentage: number
  /** Undefined checks each limit as often as is cheap. */
  readonly checkIntervalMs: number | undefined
}

/** For a near cache that is given no size. Values may be of any size, so it counts memory and not entries. */
const NEAR_CACHE_LIMITS: readonly SizeLimit[] = [
  { policy: 'USED_HEAP_SIZE', size: 64 },
  { policy: 'USED_NATIVE_MEMORY_SIZE', size: 64 },
]

export function parsedValueCaching(map: MapConfig): StoreSettings['keepsParsed'] {
  return map['cache-deserialized-values'] ?? (map['optimize-queries'] ? 'ALWAYS' : 'INDEX-ONLY')
}

/** Hazelcast lets an explicit NONE switch a limit off. */
export function limitWarning(name: string, map: MapConfig): string | undefined {
  const evicts = map['eviction-policy'] !== 'NONE' || map['map-eviction-policy-class-name'] !== undefined
  if (evicts || map['max-size']['max-size'] === 0) return undefined
  return `The max-size of the map ${name} is off, since its eviction-policy is NONE. It needs LRU or LFU.`
}

/** `comparator` is what `map-eviction-policy-class-name` names. */
export function mapStoreSettings(map: MapConfig, comparator?: EvictionComparator): StoreSettings {
  const { policy, 'max-size': size } = map['max-size']
  const evicts = comparator !== undefined || map['eviction-policy'] !== 'NONE'
  return {
    format: map['in-memory-format'],
    keepsParsed: parsedValueCaching(map),
    makesMetadata: map['metadata-policy'] === 'CREATE_ON_UPDATE',
    hasStatistics: map['statistics-enabled'],
    ttlMs: 1000 * map['time-to-live-seconds'],
    maxIdleMs: 1000 * map['max-idle-seconds'],
    order: comparator ?? (map['eviction-policy'] === 'LFU' ? 'LFU' : 'LRU'),
    limits: evicts && size > 0 ? [{ policy, size }] : [],
    evictionPercentage: map['eviction-percentage'],
    checkIntervalMs: map['min-eviction-check-millis'],
  }
}

/** `comparator` is what `eviction.comparator-class-name` names. */
export function nearCacheSettings(cache: NearCacheConfig, comparator?: EvictionComparator): StoreSettings {
  const { eviction } = cache
  const policy = eviction?.['max-size-policy'] ?? 'ENTRY_COUNT'
  const given: SizeLimit[] = [
    { policy: 'PER_NODE', size: cache['max-size'] },
    { policy: policy === 'ENTRY_COUNT' ? 'PER_NODE' : policy, size: eviction?.size ?? 0 },
  ]
  const limits = given.filter(({ size }) => size > 0)
  return {
    format: cache['in-memory-format'],
    keepsParsed: 'NEVER',
    makesMetadata: true,
    hasStatistics: true,
    ttlMs: 1000 * cache['time-to-live-seconds'],
    maxIdleMs: 1000 * cache['max-idle-seconds'],
    order: comparator ?? ((eviction?.['eviction-policy'] ?? cache['eviction-policy']) === 'LFU' ? 'LFU' : 'LRU'),
    limits: limits.length > 0 ? limits : NEAR_CACHE_LIMITS,
    evictionPercentage: 0,
    checkIntervalMs: undefined,
  }
}
