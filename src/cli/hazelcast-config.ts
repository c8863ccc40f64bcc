import { stringify } from 'yaml'
import { destinationsOf } from '../../connectors/destinations-settings.ts'
import { loadConfigFile } from '../config/config-file.ts'
import type { ParsedConfig, Problem } from '../config/schema.ts'
import { mapsOf, type PlacedMap } from '../map/config/needs.ts'
import { clusterSections, mapSections } from '../map/hazelcast/member-config.ts'
import { memberNeeds } from '../map/hazelcast/needs.ts'
import { UpsinkError } from '../support/errors.ts'
import { print } from './output.ts'

interface Options {
  readonly config: string
  readonly mapsOnly?: boolean
}

export async function hazelcastConfig({ config: path, mapsOnly }: Options): Promise<void> {
  const config = await loadConfigFile(path, process.env, { needs })
  const [maps, destinations] = [chosenMaps(config), destinationMaps(config)]
  if (maps.length + destinations.length === 0)
    throw new UpsinkError('CONFIG', `${path} has no map and no hazelcast destination, so members need nothing of it.`)
  const hazelcast = {
    ...(config.hazelcast && !mapsOnly && clusterSections(config.hazelcast)),
    ...mapSections(maps, destinations, config.quorum),
  }
  // Members read YAML 1.1 or 1.2 by their version, and this text means the same in both.
  await print(stringify({ hazelcast }, { aliasDuplicateObjects: false, compat: 'yaml-1.1' }))
}

/** With none on Hazelcast yet, all: the members are set up before the engine is switched. */
function chosenMaps(config: ParsedConfig): PlacedMap[] {
  const shared = mapsOf(config).filter(({ map }) => map.engine === 'hazelcast')
  return shared.length > 0 || destinationMaps(config).length > 0 ? shared : mapsOf(config)
}

/** Those on the top-level cluster. */
function destinationMaps(config: ParsedConfig): string[] {
  return Object.keys(config.sinks).flatMap((sink) =>
    destinationsOf(config, sink).flatMap(({ options }) =>
      options.type === 'hazelcast' && options.context === undefined
        ? (options.prefix ?? '') + (options.map ?? sink)
        : [],
    ),
  )
}

function needs(config: ParsedConfig): Problem[] {
  return chosenMaps(config).flatMap(({ map, path }) => {
    const rule = map['quorum-ref']
    const isMissing = rule !== undefined && !Object.hasOwn(config.quorum ?? {}, rule)
    const unknown = isMissing ? [{ path: ['quorum-ref'], message: 'needs its rule under the top-level quorum' }] : []
    return [...memberNeeds(map, config.hazelcast), ...unknown].map((need) => ({
      ...need,
      path: [...path, ...need.path],
    }))
  })
}
