import type { HazelcastSettings } from '../../../connectors/hazelcast/config.ts'
import { messageOf } from '../../support/errors.ts'
import { type Extension, findExtension } from '../extensions.ts'
import { hazelcastNeeds } from '../hazelcast/needs.ts'
import { type Loader, loadComparator, loadEntryListener, loadExtractor, loadPartitionLostListener } from '../load.ts'
import { mergePolicyOf } from './merge-policy.ts'
import type { QuorumConfig } from './quorum.ts'
import type { MapConfig } from './schema.ts'

/** The part of the parsed config that maps depend on. */
export interface MapsRoot {
  readonly baseDir: string
  readonly sinks: Readonly<Record<string, { readonly map?: MapConfig | undefined }>>
  readonly maps: Readonly<Record<string, MapConfig>>
  readonly cluster: { readonly enabled: boolean }
  readonly hazelcast?: HazelcastSettings | undefined
  readonly quorum?: Readonly<Record<string, QuorumConfig>> | undefined
  readonly 'wan-replication'?: Readonly<Record<string, unknown>> | undefined
}

export interface Need {
  readonly path: readonly (string | number)[]
  readonly message: string
}

export interface PlacedMap {
  readonly name: string
  /** In the config. */
  readonly path: readonly string[]
  readonly map: MapConfig
  readonly isFed: boolean
}

export function mapsOf({ sinks, maps }: Pick<MapsRoot, 'sinks' | 'maps'>): PlacedMap[] {
  return [
    ...Object.entries(sinks).flatMap(([name, { map }]) =>
      map ? { name, path: ['sinks', name, 'map'], map, isFed: true } : [],
    ),
    ...Object.entries(maps).map(([name, map]) => ({ name, path: ['maps', name], map, isFed: false })),
  ]
}

/** What the maps of a valid config still lack before they can run. It loads their modules. */
export async function mapNeeds(root: MapsRoot): Promise<Need[]> {
  const all: Need[] = []
  for (const placed of mapsOf(root)) {
    const { map, path } = placed
    const needs = [
      ...(await moduleNeeds(map, root.baseDir)),
      ...referenceNeeds(map, root),
      ...storeNeeds(placed),
      ...(map.engine === 'embedded' ? embeddedNeeds(placed, root) : hazelcastNeeds(map, placed.isFed, root.hazelcast)),
    ]
    all.push(...needs.map((need) => ({ ...need, path: [...path, ...need.path] })))
  }
  return all
}

type ModuleUse = readonly [path: Need['path'], extension: Extension | undefined, load: Loader<unknown>]

function modulesOf(map: MapConfig): ModuleUse[] {
  const store =
    map['map-store']?.enabled && map['map-store']['class-name'] !== 'postgres' ? map['map-store'] : undefined
  // On Hazelcast the members evict, by a Java class.
  const comparator = map.engine === 'embedded' ? map['map-eviction-policy-class-name'] : undefined
  return [
    [['map-eviction-policy-class-name'], comparator, loadComparator],
    ...Object.entries(map.attributes).map(
      ([name, { extractor }]): ModuleUse => [['attributes', name, 'extractor'], extractor, loadExtractor],
    ),
    [['map-store', 'class-name'], store?.['class-name'], findExtension],
    [
      ['near-cache', 'eviction', 'comparator-class-name'],
      map['near-cache']?.eviction?.['comparator-class-name'],
      loadComparator,
    ],
    ...Object.entries(map['wan-replication-ref']).flatMap(([name, { filters }]) =>
      filters.map((filter, i): ModuleUse => [['wan-replication-ref', name, 'filters', i], filter, findExtension]),
    ),
    ...map['entry-listeners'].map(
      (listener, i): ModuleUse => [['entry-listeners', i, 'class-name'], listener['class-name'], loadEntryListener],
    ),
    ...map['partition-lost-listeners'].map(
      (listener, i): ModuleUse => [['partition-lost-listeners', i], listener, loadPartitionLostListener],
    ),
  ]
}

async function moduleNeeds(map: MapConfig, baseDir: string): Promise<Need[]> {
  const needs: Need[] = []
  for (const [path, extension, load] of modulesOf(map)) {
    if (extension) await load(extension, baseDir).catch((error) => needs.push({ path, message: messageOf(error) }))
  }
  return needs
}

function referenceNeeds(map: MapConfig, root: MapsRoot): Need[] {
  const needs: Need[] = Object.keys(map['wan-replication-ref'])
    .filter((name) => !Object.hasOwn(root['wan-replication'] ?? {}, name))
    .map((name) => ({
      path: ['wan-replication-ref', name],
      message: `needs its target at the top level, as in wan-replication: { ${name}: { url: "https://host:7878" } }`,
    }))
  const quorum = map['quorum-ref']
  if (quorum === undefined || Object.hasOwn(root.quorum ?? {}, quorum)) return needs
  const message = `needs its rule at the top level, as in quorum: { ${quorum}: { quorum-size: 3 } }`
  return [...needs, { path: ['quorum-ref'], message }]
}

function storeNeeds({ map, isFed }: PlacedMap): Need[] {
  const store = map['map-store']
  if (!store?.enabled) return []
  const need = (option: string, message: string): Need => ({ path: ['map-store', option], message })
  if (isFed) {
    const message = "EAGER needs a standalone map, since a sink's map loads nothing from its store"
    return store['initial-mode'] === 'EAGER' ? [need('initial-mode', message)] : []
  }
  return (['on-error', 'quota'] as const)
    .filter((option) => store['write-delay-seconds'] === 0 && store[option] !== undefined)
    .map((option) => need(option, 'needs write-delay-seconds above 0'))
}

/** The options that are set, and that the embedded engine would not carry out. */
function embeddedNeeds({ map, isFed }: PlacedMap, { cluster, quorum }: MapsRoot): Need[] {
  const members = isFed ? 'needs cluster.enabled: true, or engine: hazelcast' : 'needs engine: hazelcast'
  const isAlone = !(isFed && cluster.enabled)
  const merging = map['merge-policy']
  const rules: [option: keyof MapConfig, isUnmet: boolean, message: string][] = [
    ['backup-count', isAlone && map['backup-count'] > 1, members],
    ['async-backup-count', isAlone && map['async-backup-count'] > 0, members],
    ['read-backup-data', isAlone && map['read-backup-data'], members],
    ['partition-lost-listeners', isAlone && map['partition-lost-listeners'].length > 0, members],
    [
      'quorum-ref',
      isAlone && map['quorum-ref'] !== undefined && quorum?.[map['quorum-ref']]?.enabled !== false,
      members,
    ],
    [
      'merge-policy',
      mergePolicyOf(merging['class-name']) !== 'PutIfAbsent' || merging['batch-size'] !== 100,
      'needs engine: hazelcast, since an embedded map never splits; between sites, set it in wan-replication-ref',
    ],
    ['hot-restart', map['hot-restart'].fsync && !map['hot-restart'].enabled, 'fsync needs enabled: true'],
    [
      'cache-deserialized-values',
      map['in-memory-format'] === 'OBJECT' && map['cache-deserialized-values'] === 'NEVER',
      'NEVER needs in-memory-format: BINARY or NATIVE, since OBJECT keeps values deserialized',
    ],
  ]
  return rules.filter(([, isUnmet]) => isUnmet).map(([option, , message]) => ({ path: [option], message }))
}
