import type { HazelcastSettings } from '../../../connectors/hazelcast/config.ts'
import { mergePolicyOf } from '../config/merge-policy.ts'
import type { MapConfig } from '../config/schema.ts'
import { isJavaClass } from '../extensions.ts'
import { memberAttribute } from './member-attribute.ts'

const PARTITIONS = 271
const OTHER_MERGE_POLICIES = /^(LatestAccess|ExpirationTime|Discard)MergePolicy$/
const EMBEDDED = 'needs engine: embedded'

type Path = readonly (string | number)[]
type Need = { readonly path: Path; readonly message: string }
type Rule = readonly [path: Path, isUnmet: boolean, message: string]

/** The options of a map that are set, and that neither the members nor this process would carry out. */
export function hazelcastNeeds(map: MapConfig, isFed: boolean, cluster: HazelcastSettings | undefined): Need[] {
  return [...memberNeeds(map, cluster), ...(isFed ? [] : unmet(standaloneRules(map, cluster)))]
}

/** Those that stand in the way of the members' YAML. */
export function memberNeeds(map: MapConfig, cluster: HazelcastSettings | undefined): Need[] {
  return unmet(memberRules(map, cluster))
}

function unmet(rules: readonly Rule[]): Need[] {
  return rules.filter(([, isUnmet]) => isUnmet).map(([path, , message]) => ({ path, message }))
}

function memberRules(map: MapConfig, cluster: HazelcastSettings | undefined): Rule[] {
  const isCommunity = cluster?.edition !== 'enterprise'
  const enterprise = 'needs Hazelcast Enterprise, with hazelcast.edition: enterprise, or engine: embedded'
  const dropped = `${EMBEDDED}, since Hazelcast 4 dropped it: members evict as they write, an entry at a time`
  const comparator = map['map-eviction-policy-class-name']
  const { policy, 'max-size': size } = map['max-size']
  const merging = map['merge-policy']['class-name']
  const isLimited = size > 0 && (map['eviction-policy'] !== 'NONE' || comparator !== undefined)
  return [
    [['in-memory-format'], isCommunity && map['in-memory-format'] === 'NATIVE', `NATIVE ${enterprise}`],
    [['hot-restart'], isCommunity && map['hot-restart'].enabled, enterprise],
    [['hot-restart'], map['hot-restart'].fsync && !map['hot-restart'].enabled, 'fsync needs enabled: true'],
    [['eviction-percentage'], map['eviction-percentage'] !== 25, dropped],
    [['min-eviction-check-millis'], (map['min-eviction-check-millis'] ?? 100) !== 100, dropped],
    [
      ['map-eviction-policy-class-name'],
      comparator !== undefined && !isJavaClass(comparator),
      `a module ${EMBEDDED}; the members evict, so name a Java class that they have`,
    ],
    [
      ['max-size'],
      isLimited && policy === 'PER_NODE' && size < PARTITIONS,
      `PER_NODE below the ${PARTITIONS} partitions of a member ${EMBEDDED}`,
    ],
    [
      ['max-size'],
      isLimited && policy.startsWith('USED_HEAP') && map['in-memory-format'] === 'OBJECT',
      `${policy} with in-memory-format: OBJECT ${EMBEDDED}, since members cannot measure objects`,
    ],
    [
      ['merge-policy'],
      !mergePolicyOf(merging) && !OTHER_MERGE_POLICIES.test(merging) && !isJavaClass(merging),
      "expected one of Hazelcast's policies, such as LatestUpdateMergePolicy, or a Java class that the members have",
    ],
  ]
}

function standaloneRules(map: MapConfig, cluster: HazelcastSettings | undefined): Rule[] {
  const store = map['map-store']?.enabled ? map['map-store'] : undefined
  return [
    [['engine'], !cluster, 'needs the top-level hazelcast settings, such as { members: [localhost:5701] }'],
    [
      ['wan-replication-ref'],
      Object.keys(map['wan-replication-ref']).length > 0,
      `${EMBEDDED}; between Hazelcast clusters, use the WAN replication of Hazelcast Enterprise`,
    ],
    [
      ['map-store', 'on-error'],
      store?.['on-error'] === 'dead-letter',
      `dead-letter ${EMBEDDED}; here such a write stays queued`,
    ],
    [
      ['map-store', 'quota'],
      store?.quota !== undefined,
      `${EMBEDDED}; here the writes that are behind lie in the cluster`,
    ],
    ...map['entry-listeners'].map(
      ({ local }, index): Rule => [
        ['entry-listeners', index, 'local'],
        local,
        `${EMBEDDED}, since the members own every entry`,
      ],
    ),
    ...Object.keys(map.indexes).map(
      (attribute): Rule => [
        ['indexes', attribute],
        memberAttribute(attribute, map) === undefined,
        `${EMBEDDED}, since members can index only paths of plain names, and no extractor of this process`,
      ],
    ),
  ]
}
