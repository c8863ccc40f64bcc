// What keeps a removal in force once its tombstone has gone.
//
// A site notes when it made the latest removal that it has forgotten. Any copy of the map from before then may hold a
// removed entry, and nothing can tell which, so such a copy is refused, whether it sends or is sent to.

import { UpsinkError } from '../../../support/errors.ts'
import { ANY_KEY, bareKeyJson } from '../../keys.ts'
import type { MapDisk } from '../disk/map-disk.ts'
import { authorOf, type Version } from './version.ts'

/** Past this, those that came first count as new again. */
const MOST_AUTHORS = 1024
const WAY_ON =
  "Delete the older site's folder of this map, or call POST /maps/NAME/accept-old-copies on the other; then resume."

export function noteForgotten(disk: MapDisk, removedAtMs: number): void {
  if (removedAtMs > (disk.state.value.forgottenUntilMs ?? 0)) disk.update({ forgottenUntilMs: removedAtMs })
}

/** This site counts too, since others can send its own writes back. */
export function noteAuthors(disk: MapDisk, entries: readonly { readonly version: Version }[]): void {
  const { authors } = disk
  for (const author of new Set([disk.sender, ...entries.map(({ version }) => authorOf(version))])) {
    if (author in authors.value) continue
    const all = [...Object.entries(authors.value), [author, disk.shard.nowMs()]]
    authors.value = Object.fromEntries(all.slice(-MOST_AUTHORS))
    authors.changed()
  }
}

/** For a write of a key that has no entry and no tombstone. What a newcomer wrote cannot have been removed here. */
export function vetWrite(disk: MapDisk, key: Buffer, version: Version): void {
  const { forgottenUntilMs = -1 } = disk.state.value
  const knownSinceMs = disk.authors.value[authorOf(version)] ?? Number.POSITIVE_INFINITY
  if (version.timeMs > forgottenUntilMs || knownSinceMs > forgottenUntilMs) return
  const cause = `the key ${bareKeyJson(ANY_KEY, key)} was written before removals that are older than tombstone-ttl`
  throw new UpsinkError('REJECTED', `${cause}, and may be one of them. ${WAY_ON}`)
}

/** For a target that is not where it was left. */
export function vetCopy(disk: MapDisk, url: string, copiedAtMs: number): void {
  if (copiedAtMs >= (disk.state.value.forgottenUntilMs ?? 0)) return
  const copy = `The map at ${url} is as it was at ${new Date(copiedAtMs).toISOString()}`
  throw new UpsinkError('DESTINATION', `${copy}, and lacks removals that are older than tombstone-ttl. ${WAY_ON}`)
}
