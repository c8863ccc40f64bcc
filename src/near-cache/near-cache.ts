import { parseValue, type Value } from '../changelog/values.ts'
import type { NearCacheConfig } from '../map/config/near-cache.ts'
import { idOf } from '../map/keys.ts'
import { loadComparator } from '../map/load.ts'
import type { MapStats } from '../map/map.ts'
import { EntryStore, type StoreHost } from '../map/store/entry-store.ts'
import { nearCacheSettings } from '../map/store/settings.ts'
import type { MemoryBudget, MemoryUser } from '../state/memory-budget.ts'

export interface NearCacheStats extends MapStats {
  readonly name: string
  readonly invalidations: number
  /** False while changes could be missed, and every read goes to the map. */
  readonly isInUse: boolean
}

export interface NearCacheHost extends StoreHost {
  /** In a service, it is one of the caches that share this. */
  readonly budget?: MemoryBudget | undefined
}

/**
 * Copies of entries that lie elsewhere. With `invalidate-on-change` it holds entries only while its owner is sure to hear
 * of every change, and never keeps what was fetched across word of a change to that key.
 */
export class NearCache implements MemoryUser {
  readonly config: NearCacheConfig
  readonly #store: EntryStore
  readonly #budget: MemoryBudget | undefined
  /** A fetch may be kept only if it is still listed here when it ends. */
  readonly #fetches = new Map<string, Promise<Buffer | undefined>>()
  #isInUse: boolean
  #invalidations = 0

  private constructor(config: NearCacheConfig, store: EntryStore, budget: MemoryBudget | undefined) {
    this.config = config
    this.#store = store
    this.#budget = budget
    budget?.join(this)
    this.#isInUse = !config['invalidate-on-change']
  }

  static async open(config: NearCacheConfig, host: NearCacheHost, baseDir: string): Promise<NearCache> {
    const named = config.eviction?.['comparator-class-name']
    const comparator = named === undefined ? undefined : await loadComparator(named, baseDir)
    return new NearCache(config, new EntryStore(nearCacheSettings(config, comparator), host), host.budget)
  }

  /** `key` is encoded, and `fetch` gives its value as JSON. */
  async read(key: Buffer, fetch: () => Promise<Buffer | undefined>): Promise<Value | undefined> {
    const id = idOf(key)
    const entry = this.#store.use(id)
    if (entry) return this.#store.valueOf(entry)
    const json = await (this.#isInUse ? this.#fetchAndKeep(id, fetch) : fetch())
    return json && parseValue(json)
  }

  /** Fetches are not shared: one that began before the caller's own write would hide that write. */
  async #fetchAndKeep(id: string, fetch: () => Promise<Buffer | undefined>): Promise<Buffer | undefined> {
    const fetching = fetch()
    this.#fetches.set(id, fetching)
    try {
      const json = await fetching
      if (json && this.#fetches.get(id) === fetching) this.#store.put(id, json)
      if (this.#budget && this.#budget.roomBytes < 0) void this.#budget.makeRoom()
      return json
    } finally {
      if (this.#fetches.get(id) === fetching) this.#fetches.delete(id)
    }
  }

  invalidate(key: Buffer): void {
    const id = idOf(key)
    this.#fetches.delete(id)
    if (this.#store.remove(id)) this.#invalidations++
  }

  /** Forgets everything, and says whether every change will be heard of from now on. */
  restart(isHearing: boolean): void {
    this.#fetches.clear()
    this.#store.clear()
    this.#isInUse = isHearing
  }

  get sizeBytes(): number {
    return this.#store.sizeBytes
  }

  async shrink(bytes: number): Promise<void> {
    this.#store.shrinkTo(this.sizeBytes - bytes)
  }

  stats(): NearCacheStats {
    return {
      ...this.#store.stats(),
      name: this.config.name,
      invalidations: this.#invalidations,
      isInUse: this.#isInUse,
    }
  }
}
