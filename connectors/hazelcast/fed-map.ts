import type { MapConfig } from '../../src/map/config/schema.ts'

export type FedSettings = Pick<
  MapConfig,
  'engine' | 'eviction-policy' | 'map-eviction-policy-class-name' | 'time-to-live-seconds' | 'max-idle-seconds'
>

interface Feed {
  readonly name: string
  readonly options: { readonly type: 'hazelcast'; readonly evicts: boolean }
  /** Within the map's settings. */
  readonly path: string[]
}

/** Whether the members drop entries of their own accord. */
export function evicts(map: Partial<FedSettings>): boolean {
  const expires = Boolean(map['time-to-live-seconds'] || map['max-idle-seconds'])
  return expires || map['eviction-policy'] !== 'NONE' || map['map-eviction-policy-class-name'] !== undefined
}

/** A sink's map with `engine: hazelcast` is filled by a destination named `map`. */
export function feedOf(map: Partial<FedSettings> | undefined): Feed[] {
  if (map?.engine !== 'hazelcast') return []
  return [{ name: 'map', options: { type: 'hazelcast', evicts: evicts(map) }, path: ['engine'] }]
}
