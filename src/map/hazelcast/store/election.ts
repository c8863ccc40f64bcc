import { stringData } from '../../../../connectors/hazelcast/data.ts'
import type { RawMap } from '../../../../connectors/hazelcast/link.ts'
import type { Hold } from '../../../coordination/claim.ts'
import type { Coordination } from '../../../coordination/coordination.ts'
import { storeLockName } from '../../../coordination/names.ts'
import { SessionLease, Stopwatch } from '../../../coordination/session-lease.ts'
import { abortable } from '../../../outbox/waiting.ts'
import { UpsinkError } from '../../../support/errors.ts'

const LEASE_MS = 10_000
const WAIT_MS = 600_000

/** The right to run a shared map's store. Only etcd gives a fence. */
export interface Term extends Omit<Hold, 'fence'> {
  readonly fence: bigint | undefined
}

export type Elect = (signal: AbortSignal) => Promise<Term>

export function electionOf(map: string, coordination: Coordination, notes: RawMap): Elect {
  const lock = storeLockName(map)
  if (coordination.isShared(lock)) return (signal) => coordination.getLock(lock).lock({ signal })
  return (signal) => electInHazelcast(notes, signal)
}

/** Each half of a split cluster grants this lock, and a store cannot tell its last holder from an earlier one. */
async function electInHazelcast(notes: RawMap, signal: AbortSignal): Promise<Term> {
  const key = stringData('store')
  const lock = (waitMs: number): Promise<boolean> => abortable(notes.tryLock(key, waitMs, LEASE_MS), signal)
  let sinceAsked: Stopwatch
  // When a wait ended is not known, so the lease is counted from a second call, which extends it.
  do {
    await lock(WAIT_MS)
    sinceAsked = new Stopwatch()
  } while (!(await lock(0)))
  const ended = new AbortController()
  const lease = new SessionLease(
    { renew: () => notes.tryLock(key, 0, LEASE_MS) },
    { id: 'store', ttlMs: LEASE_MS },
    sinceAsked,
    {
      signal: ended.signal,
      onBeat: () => {},
      onLoss: (cause) => ended.abort(new UpsinkError('LOCK_LOST', `The lock of the map's store was lost: ${cause}.`)),
    },
  )
  void lease.keepAlive(LEASE_MS / 3)
  const isHeld = (): boolean => {
    lease.checkDeadline()
    return !ended.signal.aborted
  }
  return {
    fence: undefined,
    signal: ended.signal,
    get isHeld() {
      return isHeld()
    },
    async release() {
      if (!isHeld()) return
      ended.abort()
      await notes.forceUnlock(key).catch(String)
    },
  }
}
