import type { ForwardingOptions } from '../src/outbox/config.ts'
import type { Destination } from '../src/outbox/destination.ts'
import type { Placement } from '../src/outbox/plan.ts'
import type { ConnectorOptions, ContextOptions, DestinationOptions, ForwardingRoot } from './destinations-config.ts'
import type { KafkaConnection } from './kafka/config.ts'

export type ConfigPath = (string | number)[]

/** One destination of one sink, with what its group says filled in. */
export interface DestinationSettings {
  readonly name: string
  readonly options: DestinationOptions
  readonly path: ConfigPath
  /** Where this option was given: in the destination or in its group. */
  pathOf(option: keyof ForwardingOptions): ConfigPath
  readonly placementOverride: { readonly value: Placement; readonly setting: string } | undefined
}

/** Looks up a name that the user chose, which may be "constructor". */
export function named<T>(record: Readonly<Record<string, T>> | undefined, name: string | undefined): T | undefined {
  return record && name !== undefined && Object.hasOwn(record, name) ? record[name] : undefined
}

/** A sink's own destinations, then those of the groups that apply to it. */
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
  return [...own, ...shared]
}

export function contextOf(config: ForwardingRoot, options: ConnectorOptions): ContextOptions | undefined {
  return named(config.forwarding?.contexts, options.context)
}

export function urlsOf(config: ForwardingRoot, options: ConnectorOptions): string[] {
  const context = contextOf(config, options)
  return ('url' in options && options.url) || (context && 'url' in context ? context.url : [])
}

export function clusterOf(config: ForwardingRoot, options: ConnectorOptions): KafkaConnection | undefined {
  const context = contextOf(config, options)
  return context?.type === 'kafka' ? context : config.kafka
}

export function guaranteeOf(options: ConnectorOptions): Destination['guarantee'] {
  if (options.type === 'custom') return options.destination.guarantee
  return options.type === 'kafka' || options.type === 'postgres' ? 'exactly-once' : 'at-least-once'
}
