import type { MapStoreConfig } from '../src/map/config/map-store.ts'
import type { MapConfig } from '../src/map/config/schema.ts'
import type { WanReference } from '../src/map/config/wan.ts'
import type { ForwardingOptions } from '../src/outbox/config.ts'
import type { DestinationPlan } from '../src/outbox/plan.ts'
import type { WanTarget } from './upsink/config.ts'

export const STORE_DESTINATION = 'map-store'

export type MapOutlets = Pick<MapConfig, 'map-store' | 'wan-replication-ref'>

interface StoreOptions extends ForwardingOptions {
  readonly type: 'map-store'
  readonly store: MapStoreConfig
}

interface WanOptions extends ForwardingOptions {
  readonly type: 'upsink'
  readonly reference: WanReference
  readonly target: WanTarget
}

/** What a map's settings add to the destinations that a config can name. */
export type MapConnectorOptions = StoreOptions | WanOptions

/** The store or one WAN target of a map, as a destination. */
export interface MapDestination<Options = MapConnectorOptions> {
  readonly name: string
  readonly options: Options
  /** Within the map's settings. */
  readonly path: string[]
  readonly tuning: Partial<Pick<DestinationPlan, 'delayMs' | 'onError'>> & { readonly keepsRepeats?: boolean }
}

export function storeOf(map: MapOutlets | undefined): MapStoreConfig | undefined {
  return map?.['map-store']?.enabled ? map['map-store'] : undefined
}

export function destinationsOfMap(
  map: MapOutlets | undefined,
  targets: Readonly<Record<string, WanTarget>> | undefined,
): MapDestination[] {
  const store = storeOf(map)
  return [...(store ? [storeDestination(store)] : []), ...wanDestinations(map, targets)]
}

export function storeDestination(store: MapStoreConfig): MapDestination {
  const size = store['write-batch-size']
  const window = { count: size < 2 ? Number.MAX_SAFE_INTEGER : size }
  return {
    name: STORE_DESTINATION,
    options: { type: 'map-store', store, window, quota: store.quota },
    path: ['map-store'],
    tuning: {
      delayMs: 1000 * store['write-delay-seconds'],
      keepsRepeats: !store['write-coalescing'],
      onError: store['on-error'],
    },
  }
}

/** Leaves out a reference to a target that is not there, which is a problem of the config. */
export function wanDestinations(
  map: MapOutlets | undefined,
  targets: Readonly<Record<string, WanTarget>> = {},
): MapDestination<WanOptions>[] {
  return Object.entries(map?.['wan-replication-ref'] ?? {}).flatMap(
    ([name, reference]): MapDestination<WanOptions>[] => {
      if (!Object.hasOwn(targets, name)) return []
      const target = targets[name]
      const { retry, window, quota } = target
      return [
        {
          name: `wan.${name}`,
          options: { type: 'upsink', reference, target, retry, window, quota },
          path: ['wan-replication-ref', name],
          tuning: { onError: target['on-error'] },
        },
      ]
    },
  )
}
