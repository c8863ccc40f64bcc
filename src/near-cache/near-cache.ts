import { parseValue, type Value } from '../changelog/values.ts'
import type { NearCacheConfig } from '../map/config/near-cache.ts'
import { idOf } from '../map/keys.ts'
import { loadComparator } from '../map/load.ts'
import type { MapStats } from '../map/map.ts'
import { EntryStore, type StoreHost } from '../map/store/entry-store.ts'
import { nearCacheSettings } from '../map/store/settings.ts'

export interface NearCacheStats extends MapStats {
  readonly name: string
  readonly invalidations: number
  /** False while changes could be missed, and every read goes to the map. */
  readonly isInUse: boolean
}

/**
 * Copies of entries that lie elsewhere. With `invalidate-on-change` it holds entries only while its owner is sure to hear
 * of every change, and never keeps what was fetched across word of a change to that key.
 */
export class NearCache {
  readonly config: NearCacheConfig
  readonly #store: EntryStore
  /** A fetch may be kept only if it is still listed here when it ends. */
  readonly #fetches = new Map<string, Promise<Buffer | undefined>>()
  #isInUse: boolean
  #invalidations = 0

  private constructor(config: NearCacheConfig, store: EntryStore) {
    this.config = config
    this.#store = store
    this.#isInUse = !config['invalidate-on-change']
  }

  static async open(config: NearCacheConfig, host: StoreHost, baseDir: string): Promise<NearCache> {
    const named = config.eviction?.['comparator-class-name']
    const comparator = named === undefined ? undefined : await loadComparator(named, baseDir)
    return new NearCache(config, new EntryStore(nearCacheSettings(config, comparator), host))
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

  stats(): NearCacheStats {
    return {
      ...this.#store.stats(),
      name: this.config.name,
      invalidations: this.#invalidations,
      isInUse: this.#isInUse,
    }
  }
}
