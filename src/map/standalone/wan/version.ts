import { createHash, randomUUID } from 'node:crypto'
import type { ViewedCommit } from '../../../outbox/view.ts'

/** Past this, the sites that wrote a key longest ago are forgotten: each lost disk makes a new one. */
export const MOST_SITES = 64

/** By site, the count of its last write of a key that has been taken into account. */
export type Seen = Readonly<Record<string, number>>

/** One write or removal of a key, the same at every site that it reaches, and what was known beside it. */
export interface Version {
  readonly site: string
  /** Rises with the site's writes. */
  readonly count: number
  /** By that site's clock, and never before the write that it replaced there. */
  readonly timeMs: number
  /** Covers this write too. */
  readonly seen: Seen
  /** Differs once the key has been removed and added again. */
  readonly birth: number
  /** Those that the entry had at its site. */
  readonly hits: number
  /** Set only where the entry has limits of its own; 0 means none. */
  readonly ttlMs?: number | undefined
  readonly maxIdleMs?: number | undefined
}

function digest(text: string, digits: number): string {
  return createHash('sha256').update(text).digest('hex').slice(0, digits)
}

/** Whose marks a receiver keeps, and whose entries it lists. A sink stays the same sender through a rebuild. */
export function senderOf(identity: string): string {
  return digest(identity, 16)
}

export const SENDER_PATTERN = /^[0-9a-f]{16}$/
export const SITE_PATTERN = /^[0-9a-f]{16}\.[0-9a-f]{8}$/

/** A sender with one state, in which its counts only rise. */
export function siteOf(sender: string, stateId: string): string {
  return `${sender}.${digest(stateId, 8)}`
}

/** The sender that made the write, whichever has passed it on. */
export function authorOf({ site }: Version): string {
  return site.slice(0, site.indexOf('.'))
}

/**
 * Gives the version of the changes that a commit of a sink makes. Levelling writes as a site of its own, or the receiver
 * would take its rows for echoes, and keep whatever it has done to them since.
 */
export function commitVersions(sender: string): (commit: ViewedCommit) => Version {
  let last: { commit: ViewedCommit; state: string; version: Version } | undefined
  return (commit) => {
    if (last?.commit === commit) return last.version
    const { stateId, sequence: count, levelledAtMs } = commit
    const state = levelledAtMs === undefined ? stateId : randomUUID()
    const site = last?.state === state ? last.version.site : siteOf(sender, state)
    const timeMs = levelledAtMs ?? commit.timeMs
    last = { commit, state, version: { site, count, timeMs, seen: { [site]: count }, birth: 0, hits: 0 } }
    return last.version
  }
}

export function hasSeen({ seen }: Version, { site, count }: Version): boolean {
  return (seen[site] ?? -1) >= count
}

export function isSameWrite(one: Version, other: Version): boolean {
  return one.site === other.site && one.count === other.count
}

/** An order of all writes on which every site agrees. */
export function isLater(one: Version, other: Version): boolean {
  if (one.timeMs !== other.timeMs) return one.timeMs > other.timeMs
  return one.site === other.site ? one.count > other.count : one.site > other.site
}

/** The write, knowing all that the other does as well. */
export function including(version: Version, other: Version | undefined): Version {
  if (!other) return version
  const counts = new Map(Object.entries(other.seen))
  for (const site of [...Object.keys(version.seen), version.site]) {
    const count = Math.max(version.seen[site], counts.get(site) ?? 0)
    counts.delete(site)
    counts.set(site, count)
  }
  return { ...version, seen: Object.fromEntries([...counts].slice(-MOST_SITES)) }
}

/** A site's own write over what it held. `count` is above all that the site has given out. */
export function nextVersion(
  held: Version | undefined,
  write: Pick<Version, 'site' | 'count' | 'hits' | 'ttlMs' | 'maxIdleMs'> & { nowMs: number; isNew: boolean },
): Version {
  const { site, count, hits, ttlMs, maxIdleMs, nowMs, isNew } = write
  const timeMs = Math.max(nowMs, held?.timeMs ?? 0)
  const birth = held && !isNew ? held.birth : count
  return including({ site, count, timeMs, seen: { [site]: count }, birth, hits, ttlMs, maxIdleMs }, held)
}
