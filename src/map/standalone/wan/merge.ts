// What a site does with a write that comes from another.
//
// A version says which writes of its key were known where it was made. So a write that has been seen here before, round
// a ring or by a second path, is an echo and ends here; no list of hops is needed, and no late copy undoes a later write.
//
// The merge policy judges the rest. Two sites that wrote at once may each take the other's write, as PassThrough and a
// tie under LatestUpdate have it. So a site that settles a conflict publishes the outcome, which knows both writes, and
// of two outcomes that know each other the later write wins everywhere. PutIfAbsent and HigherHits let each site keep
// its own, and so do not converge.

import type { MergePolicy } from '../../config/merge-policy.ts'
import { hasSeen, including, isLater, isSameWrite, type Version } from './version.ts'

/** What a site has of a key. A `dropped` entry was evicted or has expired, which concerns that site alone. */
export interface Held {
  readonly version: Version
  readonly state: 'live' | 'removed' | 'dropped'
  readonly hits: number
}

export interface Incoming {
  readonly version: Version
  readonly isRemoval: boolean
}

/** Who is told of a write: all targets, those that republish, or none. */
export type Audience = 'all' | 'republishing' | 'none'

export interface Verdict {
  /** If false, the site keeps what it holds, and only knows more. */
  readonly takesIncoming: boolean
  readonly version: Version
  readonly audience: Audience
}

/** Undefined if nothing changes. */
export function merge(policy: MergePolicy, held: Held | undefined, incoming: Incoming): Verdict | undefined {
  const take = (audience: Audience): Verdict => ({
    takesIncoming: true,
    version: including(incoming.version, held?.version),
    audience,
  })
  if (!held) return take('republishing')
  if (isSameWrite(held.version, incoming.version) && held.state === 'dropped') return take('none')
  const isSuccessor = hasSeen(incoming.version, held.version)
  if (hasSeen(held.version, incoming.version)) {
    const isRival = isSuccessor && !isSameWrite(held.version, incoming.version)
    if (isRival && isLater(incoming.version, held.version)) return take('all')
    const version = including(held.version, incoming.version)
    // Three outcomes could each know better than the next, unless what an echo knows is passed on.
    return isRival || knowsMore(version, held.version) ? { takesIncoming: false, version, audience: 'all' } : undefined
  }
  if (!wins(policy, held, incoming, isSuccessor)) return undefined
  return take(isSuccessor ? 'republishing' : 'all')
}

function knowsMore(one: Version, other: Version): boolean {
  return Object.entries(one.seen).some(([site, count]) => (other.seen[site] ?? -1) < count)
}

function wins(policy: MergePolicy, held: Held, { version, isRemoval }: Incoming, isSuccessor: boolean): boolean {
  if (policy === 'LatestUpdate') return version.timeMs >= held.version.timeMs
  if (isRemoval) return true
  if (held.state === 'removed') return isSuccessor || version.timeMs >= held.version.timeMs
  // The removal between two lives of a key may have been merged away on its way here.
  const isReborn = isSuccessor && version.birth !== held.version.birth
  if (policy === 'PassThrough' || held.state === 'dropped' || isReborn) return true
  return policy === 'HigherHits' && version.hits >= held.hits
}
