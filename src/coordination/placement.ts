import type { EtcdSettings } from '../../connectors/etcd/config.ts'
import type { CoordinationSettings } from './config.ts'
import { DEFAULT_GROUP, groupName, parseName, type QueueKind } from './names.ts'

export interface Placement {
  readonly object: string
  readonly group: string
  /** As `object@group`. */
  readonly name: string
  /** Of a semaphore that the config lists. */
  readonly permits: number | undefined
}

/** The group that a name has, or else the one that the config lists the object in, or else the default one. */
export function placementOf(settings: CoordinationSettings, kind: QueueKind | 'reference', name: string): Placement {
  const { object, group: named } = parseName(name)
  const names = { lock: settings.locks, semaphore: Object.keys(settings.semaphores), reference: [] }[kind]
  const listed = names.find((other) => parseName(other).object === object)
  const listedGroup = (listed && parseName(listed).group) ?? DEFAULT_GROUP
  const group = named ?? listedGroup
  const permits = kind === 'semaphore' && listed && group === listedGroup ? settings.semaphores[listed] : undefined
  return { object, group, name: `${object}@${group}`, permits }
}

/** Undefined for a group that is embedded. */
export function etcdOf(settings: CoordinationSettings, group: string): EtcdSettings | undefined {
  return Object.entries(settings.groups).find(([name]) => groupName(name) === group)?.[1].etcd ?? settings.etcd
}

/** Whether other processes see this lock. */
export function isLockShared(settings: CoordinationSettings, lock: string): boolean {
  return etcdOf(settings, placementOf(settings, 'lock', lock).group) !== undefined
}
