// The keys of the store, version 1. NAME is percent-encoded, so it holds no "/".
//
//   NAMESPACE/v1/GROUP/queues/lock/NAME/LEASE.N        a claim; its value is 1
//   NAMESPACE/v1/GROUP/queues/semaphore/NAME/LEASE.N   a claim; its value is the number of permits that it asks for
//   NAMESPACE/v1/GROUP/queues/semaphore/NAME/permits   how many permits there are
//   NAMESPACE/v1/GROUP/references/NAME                 the id of the last write, a space, and the value as JSON
//
// A claim is bound to its client's lease. Claims are served in the order of their creation, whose revision is the fence.

import { UpsinkError } from '../support/errors.ts'

export const DEFAULT_GROUP = 'default'
export const RESTORES_SEMAPHORE = 'restores'
export const PERMITS_LEAF = 'permits'
export const EXPECTED_NAME =
  'expected object or object@group: up to 500 characters with no "@", and a group of up to 100 letters, digits, "_", "-" or "."'

const NAME = /^([^@\p{Surrogate}]{1,500})(?:@([A-Za-z0-9][A-Za-z0-9_.-]{0,99}))?$/u

export type QueueKind = 'lock' | 'semaphore'

export interface ObjectName {
  readonly object: string
  /** Undefined if the name has none. */
  readonly group: string | undefined
}

/** The lock that elects the process which runs a shared map's store. */
export function storeLockName(map: string): string {
  return `map-store.${map}`
}

export function isObjectName(name: unknown): name is string {
  return typeof name === 'string' && NAME.test(name)
}

/** Hazelcast's users write the default group in capitals. */
export function groupName(given: string): string {
  return given.toLowerCase() === DEFAULT_GROUP ? DEFAULT_GROUP : given
}

export function parseName(name: string): ObjectName {
  if (!isObjectName(name))
    throw new UpsinkError('CONFIG', `Cannot use the name ${JSON.stringify(name)}: ${EXPECTED_NAME}.`)
  const [object, group] = name.split('@')
  return { object, group: group && groupName(group) }
}

export function rootPrefix(namespace: string): string {
  return `${namespace}/v1/`
}

export class GroupKeys {
  readonly queues: string
  readonly #references: string

  constructor(namespace: string, group: string) {
    this.queues = `${rootPrefix(namespace)}${group}/queues/`
    this.#references = `${rootPrefix(namespace)}${group}/references/`
  }

  /** The prefix of the keys of one lock or semaphore. */
  queue(kind: QueueKind, object: string): string {
    return `${this.queues}${kind}/${encodeURIComponent(object)}/`
  }

  reference(object: string): string {
    return this.#references + encodeURIComponent(object)
  }
}

/** A key under `GroupKeys.queues`, as its queue's prefix and the rest. */
export function splitQueueKey(key: string): [queue: string, leaf: string] {
  const leafStart = key.lastIndexOf('/') + 1
  return [key.slice(0, leafStart), key.slice(leafStart)]
}
