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

/** A sink's map with `engine: hazelcast` is filled by a destination named `map`. */
export function feedOf(map: Partial<FedSettings> | undefined): Feed[] {
  if (map?.engine !== 'hazelcast') return []
  const expires = Boolean(map['time-to-live-seconds'] || map['max-idle-seconds'])
  const evicts = expires || map['eviction-policy'] !== 'NONE' || map['map-eviction-policy-class-name'] !== undefined
  return [{ name: 'map', options: { type: 'hazelcast', evicts }, path: ['engine'] }]
}
