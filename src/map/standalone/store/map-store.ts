import type { Value } from '../../../changelog/values.ts'
import type { Key } from '../../../service/key-values.ts'

type Awaitable<T> = T | Promise<T>
type Many<T> = Iterable<T> | AsyncIterable<T>

/** Where a map finds the entries that it does not have in memory. Calls may overlap. */
export interface MapLoader<V = Value, K = Key> {
  /** Called before all else. If it throws, a standalone map does not open. */
  init?(properties: Readonly<Record<string, unknown>>, mapName: string): unknown
  /** Undefined or null if there is no such entry. */
  load(key: K): Awaitable<V | undefined | null>
  /** The entries that exist, in any order. Without it, `load` is called for each key. */
  loadAll?(keys: K[]): Awaitable<Many<readonly [K, V | undefined | null]>>
  /** Each key once: for the initial load, and for the queries, `size` and `clear` that memory alone cannot serve. */
  loadAllKeys?(): Awaitable<Many<K> | undefined | null>
  /** Called as the map closes. A sink also calls it after a failed write, and then `init` again. */
  destroy?(): unknown
}

/**
 * A loader that also takes the map's writes, never two of one key at once. Behind the map, a call that throws is made
 * again, and so may one that a crash cut short; throw `UpsinkError('REJECTED', cause)` for an entry that can never be stored.
 */
export interface MapStore<V = Value, K = Key> extends MapLoader<V, K> {
  store(key: K, value: V): unknown
  delete(key: K): unknown
  /** Without it, `store` is called for each entry in turn. */
  storeAll?(entries: [K, V][]): unknown
  /** Without it, `delete` is called for each key in turn. */
  deleteAll?(keys: K[]): unknown
}
