import type { EtcdSettings } from '../../connectors/etcd/config.ts'
import { measureQuorum, type QuorumReport } from '../../connectors/etcd/quorum.ts'
import { EtcdStore } from '../../connectors/etcd/store.ts'
import { messageOf } from '../support/errors.ts'
import type { CoordinationSettings } from './config.ts'
import { DEFAULT_GROUP, groupName, rootPrefix } from './names.ts'
import { etcdOf, placementOf } from './placement.ts'

const MOST_WAIT_MS = 3000
/** A heartbeat needs a quorum, and a session survives only a few that are late. */
const SLOW_SHARE_OF_HEARTBEAT = 0.1

export interface CoordinationFindings {
  readonly reports: string[]
  readonly warnings: string[]
}

/** The locks and semaphores that the rest of the config will use. */
export interface ObjectsInUse {
  readonly locks: readonly string[]
  readonly semaphores: readonly string[]
}

interface Survey {
  readonly etcd: EtcdSettings
  readonly quorum?: QuorumReport
  readonly failure?: string
  /** The groups that have objects there now, and whether any of those needs a session. */
  readonly groups: ReadonlyMap<string, boolean>
}

/** Looks at the config, and at what its etcd clusters hold now. It changes nothing there. */
export async function checkCoordination(
  settings: CoordinationSettings,
  used: ObjectsInUse,
): Promise<CoordinationFindings> {
  const clusters = [settings.etcd, ...Object.values(settings.groups).map(({ etcd }) => etcd)]
  const surveys = await Promise.all(clusters.filter((etcd) => etcd !== undefined).map((etcd) => survey(settings, etcd)))
  const found = surveys.flatMap(({ etcd, groups }) => [...groups].filter(([group]) => etcdOf(settings, group) === etcd))
  const sessionGroups = new Set([
    ...[...settings.locks, ...used.locks].map((name) => placementOf(settings, 'lock', name).group),
    ...[...Object.keys(settings.semaphores), ...used.semaphores].map(
      (name) => placementOf(settings, 'semaphore', name).group,
    ),
    ...found.filter(([, hasSessions]) => hasSessions).map(([group]) => group),
  ])
  const groups = new Set([
    ...sessionGroups,
    ...Object.keys(settings.groups).map(groupName),
    ...found.map(([group]) => group),
  ])
  const findings: CoordinationFindings = { reports: [], warnings: [] }

  const spread = [...sessionGroups].filter((group) => etcdOf(settings, group)).sort()
  if (spread.length > 1) {
    findings.warnings.push(
      `Locks and semaphores are spread over ${spread.length} groups (${spread.join(', ')}). A client keeps a session ` +
        'and sends heartbeats in each group that it uses; in one group it would need one.',
    )
  }
  // Two sets of endpoints may lead to one cluster.
  const identity = ({ quorum, etcd }: Survey): string => quorum?.clusterId ?? etcd.endpoints.join()
  for (const cluster of new Set(surveys.map(identity))) {
    const same = surveys.filter((other) => identity(other) === cluster)
    const there = [...groups].filter((group) => same.some(({ etcd }) => etcd === etcdOf(settings, group)))
    describeCluster(same[0], there.length > 0 ? there.sort() : [DEFAULT_GROUP], settings, findings)
  }
  return findings
}

async function survey({ namespace, timeout }: CoordinationSettings, etcd: EtcdSettings): Promise<Survey> {
  const timeoutMs = Math.min(timeout, MOST_WAIT_MS)
  const store = new EtcdStore(etcd, { timeoutMs, attemptMs: timeoutMs })
  const { signal } = new AbortController()
  const root = rootPrefix(namespace)
  const groups = new Map<string, boolean>()
  try {
    const quorum = await measureQuorum(store.gateway, root, signal)
    for (const key of await store.keys(root, signal)) {
      const [group, kind] = key.slice(root.length).split('/')
      groups.set(group, groups.get(group) || kind === 'queues')
    }
    return { etcd, quorum, groups }
  } catch (error) {
    return { etcd, failure: messageOf(error), groups }
  } finally {
    store.close()
  }
}

function describeCluster(
  { quorum, failure }: Survey,
  groups: readonly string[],
  settings: CoordinationSettings,
  { reports, warnings }: CoordinationFindings,
): void {
  const subject = `The etcd cluster of ${groups.length === 1 ? 'the group' : 'the groups'} ${groups.join(', ')}`
  if (!quorum) {
    warnings.push(`${subject} could not be checked. ${failure}`)
    return
  }
  const { members } = quorum
  const size = `${members} ${members === 1 ? 'member' : 'members'}`
  reports.push(`${subject} has ${size} and a quorum of ${quorum.quorum}, so it can lose ${members - quorum.quorum}.`)
  if (groups.length > members)
    warnings.push(`${subject} has more groups (${groups.length}) than members (${members}), which adds no throughput.`)
  if (members % 2 === 0) warnings.push(`${subject} has ${size}, and survives no more losses than ${members - 1} would.`)
  const slowMs = (settings.heartbeat ?? settings['session-ttl'] / 3) * SLOW_SHARE_OF_HEARTBEAT
  for (const { url, latencyMs, failure: cause } of quorum.endpoints) {
    if (latencyMs === undefined) warnings.push(`The etcd endpoint ${url} does not answer: ${cause}`)
    else if (latencyMs > slowMs)
      warnings.push(
        `The quorum's latency through ${url} is ${latencyMs.toFixed(1)} ms, which is slow for the heartbeat.`,
      )
    else reports.push(`The quorum's latency through ${url} is ${latencyMs.toFixed(1)} ms.`)
  }
}
