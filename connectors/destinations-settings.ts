import type { ForwardingOptions } from '../src/outbox/config.ts'
import type { Destination } from '../src/outbox/destination.ts'
import type { Placement } from '../src/outbox/plan.ts'
import type { AnyConnectorOptions, ContextOptions, DestinationOptions, ForwardingRoot } from './destinations-config.ts'
import { destinationsOfMap, type MapConnectorOptions, type MapDestination } from './destinations-of-maps.ts'
import type { HazelcastConnection } from './hazelcast/config.ts'
import { feedOf } from './hazelcast/fed-map.ts'
import type { KafkaConnection } from './kafka/config.ts'
import { isPostgresStore, postgresStoreSchema } from './postgres/config.ts'

export type ConfigPath = (string | number)[]

/** One destination of one sink, with what its group says filled in. */
export interface DestinationSettings {
  readonly name: string
  readonly options: DestinationOptions | MapConnectorOptions
  readonly tuning?: MapDestination['tuning']
  readonly path: ConfigPath
  /** Where this option was given: in the destination or in its group. */
  pathOf(option: keyof ForwardingOptions): ConfigPath
  readonly placementOverride: { readonly value: Placement; readonly setting: string } | undefined
}

/** Looks up a name that the user chose, which may be "constructor". */
export function named<T>(record: Readonly<Record<string, T>> | undefined, name: string | undefined): T | undefined {
  return record && name !== undefined && Object.hasOwn(record, name) ? record[name] : undefined
}

/** A sink's own destinations, then those of the groups that apply to it, then its map's store, WAN targets and engine. */
export function destinationsOf(config: ForwardingRoot, sink: string): DestinationSettings[] {
  const globally = config.forwarding?.placement && {
    value: config.forwarding.placement,
    setting: 'forwarding.placement',
  }
  const own = Object.entries(config.sinks[sink].destinations ?? {}).map(([name, options]): DestinationSettings => {
    const path = ['sinks', sink, 'destinations', name]
    return { name, options, path, pathOf: (option) => [...path, option], placementOverride: globally }
  })
  const shared = Object.entries(config.forwarding?.groups ?? {}).flatMap(([group, settings]) => {
    const { sinks, destinations, placement, ...defaults } = settings
    if (sinks && !sinks.includes(sink)) return []
    const groupPath = ['forwarding', 'groups', group]
    const placementOverride = placement ? { value: placement, setting: `${groupPath.join('.')}.placement` } : globally
    return Object.entries(destinations).map(([name, given]): DestinationSettings => {
      const path = [...groupPath, 'destinations', name]
      const options = {
        ...defaults,
        ...given,
        retry: { ...defaults.retry, ...given.retry },
        window: { ...defaults.window, ...given.window },
      }
      return {
        name,
        options,
        path,
        pathOf: (option) => [...(option in given ? path : groupPath), option],
        placementOverride,
      }
    })
  })
  const { map } = config.sinks[sink]
  const ofMap = [...destinationsOfMap(map, config['wan-replication']), ...feedOf(map)].flatMap(
    (given): DestinationSettings[] => {
      const path = ['sinks', sink, 'map', ...given.path]
      const options = asSinkOptions(given.options)
      return options ? [{ ...given, options, path, pathOf: () => path, placementOverride: undefined }] : []
    },
  )
  return [...own, ...shared, ...ofMap]
}

/** A sink's Postgres store is its Postgres destination. Undefined for properties that `checkForwarding` refuses. */
function asSinkOptions(options: DestinationSettings['options']): DestinationSettings['options'] | undefined {
  if (options.type !== 'map-store' || !isPostgresStore(options.store)) return options
  const { data } = postgresStoreSchema.safeParse(options.store.properties)
  const { window, quota } = options
  return data && { type: 'postgres', url: data.url, schema: data.schema, table: data.table, window, quota }
}

export function contextOf(config: ForwardingRoot, options: AnyConnectorOptions): ContextOptions | undefined {
  return named(config.forwarding?.contexts, options.context)
}

export function urlsOf(config: ForwardingRoot, options: AnyConnectorOptions): string[] {
  const context = contextOf(config, options)
  return ('url' in options && options.url) || (context && 'url' in context ? context.url : [])
}

export function clusterOf(config: ForwardingRoot, options: AnyConnectorOptions): KafkaConnection | undefined {
  const context = contextOf(config, options)
  return context?.type === 'kafka' ? context : config.kafka
}

export function hazelcastOf(config: ForwardingRoot, options: AnyConnectorOptions): HazelcastConnection | undefined {
  const context = contextOf(config, options)
  return context?.type === 'hazelcast' ? context : config.hazelcast
}

export function guaranteeOf(options: AnyConnectorOptions): Destination['guarantee'] {
  if (options.type === 'custom') return options.destination.guarantee
  return ['kafka', 'postgres', 'upsink'].includes(options.type) ? 'exactly-once' : 'at-least-once'
}
