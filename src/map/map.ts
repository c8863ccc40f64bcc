import type { Observable } from 'rxjs'
import type { Value } from '../changelog/values.ts'
import type { Key } from '../service/key-values.ts'
import type { Where } from './query/predicate.ts'

/** What a map knows of an entry. Times are since 1970; a fact that is not kept is undefined. */
export interface EntryFacts {
  /** About the memory that the entry takes. */
  readonly costBytes: number
  /** 0 when it is added, and one more with each update. */
  readonly version: number
  readonly hits: number | undefined
  readonly creationTimeMs: number | undefined
  readonly lastAccessTimeMs: number | undefined
  readonly lastUpdateTimeMs: number | undefined
  readonly lastStoredTimeMs: number | undefined
  readonly expirationTimeMs: number | undefined
  /** 0 for no limit. */
  readonly ttlMs: number
  readonly maxIdleMs: number
}

export interface EntryView<V = Value, K = Key> extends EntryFacts {
  readonly key: K
  readonly value: V
}

/** This process's share. The counts of operations stay 0 without `statistics-enabled`. */
export interface MapStats {
  /** Those in memory. */
  readonly entries: number
  readonly heapBytes: number
  readonly nativeBytes: number
  readonly indexBytes: number
  readonly hits: number
  readonly misses: number
  readonly puts: number
  readonly removes: number
  readonly evictions: number
  readonly expirations: number
  readonly queries: number
  readonly indexedQueries: number
}

export const NO_STATS: MapStats = {
  entries: 0,
  heapBytes: 0,
  nativeBytes: 0,
  indexBytes: 0,
  hits: 0,
  misses: 0,
  puts: 0,
  removes: 0,
  evictions: 0,
  expirations: 0,
  queries: 0,
  indexedQueries: 0,
}

export const ENTRY_EVENT_TYPES = ['added', 'updated', 'removed', 'evicted', 'expired', 'loaded', 'merged'] as const
export type EntryEventType = (typeof ENTRY_EVENT_TYPES)[number]

export interface EntryEvent<V = Value, K = Key> {
  readonly type: EntryEventType
  readonly map: string
  readonly key: K
  /** Undefined when the entry has gone, and without `includeValue`. */
  readonly value: V | undefined
  /** Undefined when the entry is new, and without `includeValue`. */
  readonly oldValue: V | undefined
}

/** `clear` and `evictAll` send one of these to every listener, and no event for each entry. */
export interface MapWideEvent {
  readonly type: 'cleared' | 'evictedAll'
  readonly map: string
  readonly count: number
}

export type MapEvent<V = Value, K = Key> = EntryEvent<V, K> | MapWideEvent

/** A function for all events, or an object with a method for each type that it wants. */
export type EntryListener<V = Value, K = Key> =
  | ((event: MapEvent<V, K>) => unknown)
  | ({ [Type in EntryEventType]?: (event: EntryEvent<V, K>) => unknown } & {
      [Type in MapWideEvent['type']]?: (event: MapWideEvent) => unknown
    })

export interface ListenOptions<K = Key> {
  readonly key?: K | undefined
  /** Tests the entry's value, or its last one if it has gone. */
  readonly where?: Where | undefined
  /** True by default. */
  readonly includeValue?: boolean | undefined
  /** Only the entries that this process owns. */
  readonly local?: boolean | undefined
}

export interface PartitionLostEvent {
  readonly map: string
  /** Undefined where the engine cannot tell which. */
  readonly partition: number | undefined
}

export type PartitionLostListener = (event: PartitionLostEvent) => unknown

export interface Registration {
  remove(): Promise<void>
}

export interface PageQuery {
  readonly size: number
  readonly where?: Where | undefined
  /** An attribute. The key breaks ties, and is the order if none is given. */
  readonly orderBy?: string | undefined
  readonly descending?: boolean | undefined
  /** The `next` of the page before. */
  readonly after?: string | undefined
}

export interface Page<V = Value, K = Key> {
  readonly entries: [K, V][]
  /** Undefined on the last page. */
  readonly next: string | undefined
}

/**
 * What every map can do: one that a sink feeds, one that stands alone, and the remote client's. A value that it gives is
 * the caller's own copy, or frozen. Keys come back as a bare value, or as an object if the table's key has many columns.
 */
export interface ReadableMap<V = Value, K = Key> extends AsyncIterable<[K, V]> {
  readonly name: string
  get(key: K): Promise<V | undefined>
  /** The entries that exist, in the order of the keys. */
  getAll(keys: Iterable<K>): Promise<[K, V][]>
  containsKey(key: K): Promise<boolean>
  size(): Promise<number>
  isEmpty(): Promise<boolean>
  /** Has each entry that passed the filter throughout, once. A sink's table comes in key order. */
  entries(where?: Where): AsyncIterable<[K, V]>
  keys(where?: Where): AsyncIterable<K>
  values(where?: Where): AsyncIterable<V>
  page(query: PageQuery): Promise<Page<V, K>>
  /** It does not count as a use of the entry. */
  getEntryView(key: K): Promise<EntryView<V, K> | undefined>
  stats(): MapStats
  /** Once it resolves, no later change is missed. A listener that throws is logged, and stays. */
  addEntryListener(listener: EntryListener<V, K>, options?: ListenOptions<K>): Promise<Registration>
  /** Completes when the map closes. */
  events(options?: ListenOptions<K>): Observable<MapEvent<V, K>>
  addPartitionLostListener(listener: PartitionLostListener): Promise<Registration>
}

/** Each replaces the map's own setting for one entry, until its next write. 0 means no limit. */
export interface Expiry {
  readonly ttlMs?: number | undefined
  readonly maxIdleMs?: number | undefined
}

export interface LoadOptions<K = Key> {
  /** By default, all that the store lists. */
  readonly keys?: Iterable<K> | undefined
  /** Entries in memory stay unless it is set. */
  readonly replace?: boolean | undefined
}

export interface ProcessedEntry<V = Value, K = Key> {
  readonly key: K
  /** Undefined if there is none. Only `setValue` changes the map. */
  readonly value: V | undefined
  setValue(value: V, expiry?: Expiry): void
  remove(): void
}

/** Its read and its write are one atomic step, so it may not wait, and may be run again. If it throws, nothing changes. */
export type EntryProcessor<V = Value, K = Key, Result = unknown> = (entry: ProcessedEntry<V, K>) => Result

/** A map that stands alone. Keys and values are any JSON values but null, and are equal by value. */
export interface WritableMap<V = Value, K = Key> extends ReadableMap<V, K> {
  /** Gives the value before. */
  put(key: K, value: V, expiry?: Expiry): Promise<V | undefined>
  set(key: K, value: V, expiry?: Expiry): Promise<void>
  setAll(entries: Iterable<readonly [K, V]>): Promise<void>
  /** Gives the value that is there already, if any. */
  putIfAbsent(key: K, value: V, expiry?: Expiry): Promise<V | undefined>
  /** Writes only if the key has a value, and gives that. */
  replace(key: K, value: V): Promise<V | undefined>
  replaceIfSame(key: K, expected: V, value: V): Promise<boolean>
  /** Gives the value before. */
  remove(key: K): Promise<V | undefined>
  removeIfSame(key: K, expected: V): Promise<boolean>
  /** Counts from now. False if there is no such entry. */
  setTtl(key: K, ttlMs: number): Promise<boolean>
  /** Drops an entry from memory, and leaves it in the map store. */
  evict(key: K): Promise<boolean>
  evictAll(): Promise<void>
  clear(): Promise<void>
  executeOnKey<Result>(key: K, processor: EntryProcessor<V, K, Result>): Promise<Result>
  executeOnKeys<Result>(keys: Iterable<K>, processor: EntryProcessor<V, K, Result>): Promise<[K, Result][]>
  executeOnEntries<Result>(processor: EntryProcessor<V, K, Result>, where?: Where): Promise<[K, Result][]>
  /** Reads entries from the map store. */
  loadAll(options?: LoadOptions<K>): Promise<void>
  /** Resolves once the map store has every write so far. */
  flush(): Promise<void>
}
