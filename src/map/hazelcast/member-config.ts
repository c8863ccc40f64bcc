// The members' YAML, in the spelling of Hazelcast 5. Stores, extractors, listeners and near caches are not in it, since
// they run in upsink's process.

import { storeOf } from '../../../connectors/destinations-of-maps.ts'
import type { HazelcastConnection } from '../../../connectors/hazelcast/config.ts'
import { notesMapName, pendingMapName } from '../../../connectors/hazelcast/names.ts'
import { mergePolicyOf } from '../config/merge-policy.ts'
import type { PlacedMap } from '../config/needs.ts'
import type { QuorumConfig } from '../config/quorum.ts'
import type { MapConfig } from '../config/schema.ts'
import { isJavaClass } from '../extensions.ts'
import { parsedValueCaching } from '../store/settings.ts'
import { memberAttribute } from './member-attribute.ts'

type Section = Record<string, unknown>

/** How the members find each other. */
export function clusterSections({ members, 'cluster-name': name }: HazelcastConnection): Section {
  const port = Math.min(...members.map((member) => Number(member.slice(member.lastIndexOf(':') + 1))))
  const join = {
    'auto-detection': { enabled: false },
    multicast: { enabled: false },
    'tcp-ip': { enabled: true, 'member-list': members },
  }
  return { 'cluster-name': name, network: { port: { port }, join } }
}

/** `destinations` names the maps that are written to but configured elsewhere. */
export function mapSections(
  maps: readonly PlacedMap[],
  destinations: readonly string[],
  quorums: Readonly<Record<string, QuorumConfig>> = {},
): Section {
  const rules = Object.entries(quorums).filter(([name]) => maps.some(({ map }) => map['quorum-ref'] === name))
  const protections = rules.map(([name, rule]) => [
    name,
    { enabled: rule.enabled, 'minimum-cluster-size': rule['quorum-size'], 'protect-on': rule['quorum-type'] },
  ])
  return {
    ...(maps.some(({ map }) => map['hot-restart'].enabled) && { persistence: { enabled: true } }),
    ...(rules.length > 0 && { 'split-brain-protection': Object.fromEntries(protections) }),
    // The notes are named even where they need no setting, or the eviction of a map named "default" would apply to them.
    map: Object.fromEntries([
      ...destinations.map((name) => [notesMapName(name), { 'backup-count': 1 }]),
      ...maps.flatMap(sectionsOf),
    ]),
  }
}

function sectionsOf({ name, map, isFed }: PlacedMap): [string, Section][] {
  const safety = safetyOf(map)
  const pending = {
    ...safety,
    'backup-count': Math.max(1, map['backup-count'] + map['async-backup-count']),
    'async-backup-count': 0,
  }
  const sections: [string, Section][] = [
    [name, { ...safety, ...layoutOf(map) }],
    [notesMapName(name), safety],
  ]
  return !isFed && storeOf(map) ? [...sections, [pendingMapName(name), pending]] : sections
}

/** What decides whether data outlasts a failure. The notes share it, so that they go when the rows do. */
function safetyOf(map: MapConfig): Section {
  return {
    'backup-count': map['backup-count'],
    'async-backup-count': map['async-backup-count'],
    ...(map['hot-restart'].enabled && { 'data-persistence': { ...map['hot-restart'] } }),
    ...(map['quorum-ref'] !== undefined && { 'split-brain-protection-ref': map['quorum-ref'] }),
  }
}

function layoutOf(map: MapConfig): Section {
  const { 'class-name': merging, 'batch-size': batchSize } = map['merge-policy']
  const policy = mergePolicyOf(merging)
  const comparator = map['map-eviction-policy-class-name']
  const indexes = Object.entries(map.indexes).flatMap(([given, { ordered }]) => {
    const attribute = memberAttribute(given, map)
    return attribute === undefined ? [] : [{ type: ordered ? 'SORTED' : 'HASH', attributes: [attribute] }]
  })
  return {
    'read-backup-data': map['read-backup-data'],
    'in-memory-format': map['in-memory-format'],
    'metadata-policy': map['metadata-policy'],
    'cache-deserialized-values': parsedValueCaching(map).replace('-', '_'),
    'statistics-enabled': map['statistics-enabled'],
    // A member refuses a merge policy whose facts it does not keep.
    'per-entry-stats-enabled': map['statistics-enabled'] || (policy !== 'PutIfAbsent' && policy !== 'PassThrough'),
    'time-to-live-seconds': map['time-to-live-seconds'],
    'max-idle-seconds': map['max-idle-seconds'],
    eviction: {
      ...(comparator && isJavaClass(comparator)
        ? { 'comparator-class-name': comparator }
        : { 'eviction-policy': map['eviction-policy'] }),
      'max-size-policy': map['max-size'].policy,
      size: map['max-size']['max-size'],
    },
    'merge-policy': { 'class-name': policy ? `${policy}MergePolicy` : merging, 'batch-size': batchSize },
    ...(indexes.length > 0 && { indexes }),
  }
}
