import type { HazelcastConnection } from '../../../connectors/hazelcast/config.ts'
import { asMapError } from '../../../connectors/hazelcast/errors.ts'
import { Link } from '../../../connectors/hazelcast/link.ts'
import { notesMapName } from '../../../connectors/hazelcast/names.ts'
import type { Value } from '../../changelog/values.ts'
import type { Key } from '../../service/key-values.ts'
import { UpsinkError } from '../../support/errors.ts'
import type { MapConfig } from '../config/schema.ts'
import { loadMapExtensions } from '../load.ts'
import { HazelcastMap } from './hazelcast-map.ts'
import type { SharedEnvironment } from './store/shared-store.ts'

/** How long a cluster that is silent holds up the start of the service. */
const START_WAIT_MS = 3000

/**
 * Each map has a client of its own, since a client is the owner of locks and listeners. It opens during an outage too,
 * and its calls fail until that is over.
 */
export async function openHazelcastMap<V = Value, K = Key>(
  config: MapConfig,
  cluster: HazelcastConnection | undefined,
  environment: SharedEnvironment,
): Promise<HazelcastMap<V, K>> {
  const { name, baseDir } = environment
  if (!cluster) throw new UpsinkError('CONFIG', `The map ${name} needs the top-level hazelcast settings.`)
  const extensions = await loadMapExtensions(config, baseDir)
  const link = await Link.open(cluster)
  let opened: HazelcastMap<V, K> | undefined
  try {
    const [map, notes] = await Promise.all([link.mapInAdvance(name), link.mapInAdvance(notesMapName(name))])
    await link.tried(config['map-store']?.['initial-mode'] === 'EAGER' ? cluster.timeout : START_WAIT_MS)
    opened = new HazelcastMap(config, extensions, environment, { link, map, notes })
    await opened.start(extensions, environment)
    return opened
  } catch (error) {
    await (opened ?? link).close().catch(() => undefined)
    throw asMapError(error, name)
  }
}
