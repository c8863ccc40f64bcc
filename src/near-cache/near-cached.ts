import type { TableShape } from '../changelog/columns.ts'
import type { Value } from '../changelog/values.ts'
import type { NearCacheConfig } from '../map/config/near-cache.ts'
import type { MapEnvironment } from '../map/load.ts'
import type { ReadableMap } from '../map/map.ts'
import { MapBase } from '../map/map-base.ts'
import { hasCode } from '../support/errors.ts'
import { NearCache } from './near-cache.ts'

/** What a near cache needs of a map in this process, beside its public reads. */
export interface NearSource<V, K> {
  shape(): TableShape | undefined
  /** Undefined while the map cannot know its key's columns. */
  encodeKey(key: K): Buffer | undefined
  /** Whether this process owns the entry. */
  isLocal(key: Buffer): boolean
  /** The value as JSON. */
  fetch(key: K, encoded: Buffer): Promise<Buffer | undefined>
  revive(value: Value): V
}

/** The same map, with its reads by key going through a near cache. */
export async function nearCached<V, K, Map extends ReadableMap<V, K>>(
  map: Map,
  config: NearCacheConfig,
  { clock, log, baseDir, budget }: MapEnvironment,
  source: NearSource<V, K>,
): Promise<Map> {
  const cache = await NearCache.open(config, { clock, log, budget, shape: () => source.shape() as TableShape }, baseDir)
  if (config['invalidate-on-change']) invalidateOnChange(map, cache, source)
  const overrides: Partial<ReadableMap<V, K>> = {
    async get(key) {
      const encoded = source.encodeKey(key)
      if (!encoded || (source.isLocal(encoded) && !config['cache-local-entries'])) return map.get(key)
      const value = await cache.read(encoded, () => source.fetch(key, encoded))
      return value === undefined ? undefined : source.revive(value)
    },
    getAll: MapBase.prototype.getAll,
    containsKey: MapBase.prototype.containsKey,
    stats: () => ({ ...map.stats(), nearCache: cache.stats() }),
  }
  return new Proxy(map, {
    get(target, name) {
      if (Object.hasOwn(overrides, name)) return overrides[name as keyof typeof overrides]
      const member: unknown = Reflect.get(target, name)
      return typeof member === 'function' ? member.bind(target) : member
    },
  })
}

function invalidateOnChange<V, K>(map: ReadableMap<V, K>, cache: NearCache, source: NearSource<V, K>): void {
  let hasEnded = false
  const end = (): void => {
    hasEnded = true
    cache.restart(false)
  }
  map.events({ includeValue: false }).subscribe({
    next: (event) => {
      if (!('key' in event)) cache.restart(true)
      else if (event.type !== 'loaded') cache.invalidate(source.encodeKey(event.key) as Buffer)
    },
    error: (error) => {
      end()
      // Some changes were missed, as when a shard is restored from Kafka alone, but the next ones can be heard.
      if (hasCode(error, 'EXPIRED')) setImmediate(() => invalidateOnChange(map, cache, source))
    },
    complete: end,
  })
  // An observable cannot say when it has begun to hear, but a listener that is added after it can.
  const begun = (registration: { remove(): Promise<void> }): Promise<void> => {
    cache.restart(!hasEnded)
    return registration.remove()
  }
  void map.addEntryListener(() => undefined, { includeValue: false }).then(begun, end)
}
