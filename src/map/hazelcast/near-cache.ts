import type { Link, RawMap } from '../../../connectors/hazelcast/link.ts'
import { NearCache } from '../../near-cache/near-cache.ts'
import type { RawEvent } from '../changes.ts'
import type { NearCacheConfig } from '../config/near-cache.ts'
import { ANY_KEY } from '../keys.ts'
import type { MapEnvironment } from '../load.ts'
import { followMap } from './events.ts'

/** Without an event, it forgets every entry. */
export function forgetChanged(cache: NearCache | undefined, event?: RawEvent): void {
  if (event && 'key' in event) cache?.invalidate(event.key)
  else cache?.restart(cache.stats().isInUse)
}

/** The cache starts afresh whenever the cluster or the connection changes, since events may have been missed. */
export async function openNearCache(
  config: NearCacheConfig,
  link: Link,
  map: RawMap,
  { clock, log, baseDir }: MapEnvironment,
): Promise<NearCache> {
  const cache = await NearCache.open(config, { clock, log, shape: () => ANY_KEY }, baseDir)
  link.events$.subscribe({ complete: () => cache.restart(false) })
  if (!config['invalidate-on-change']) return cache
  let changes = 0
  const restart = async (): Promise<void> => {
    const change = ++changes
    cache.restart(false)
    await link.ready()
    // A listener that is added now has begun to hear no sooner than those that the client has added again.
    await map.removeEntryListener(await map.addEntryListener({ mapCleared: () => {} }))
    if (change === changes) cache.restart(true)
  }
  const next = (event: RawEvent): void => forgetChanged(cache, event)
  await followMap(link, map, { key: undefined, includeValue: false }, { next, error: () => {}, complete: () => {} })
  link.events$.subscribe(() => restart().catch(String))
  if (link.isOnline) await restart().catch(String)
  return cache
}
