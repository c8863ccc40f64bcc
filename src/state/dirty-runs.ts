import { offsetOf } from './arena.ts'
import type { Level } from './level.ts'
import { KEY, KEY_LENGTH, REMOVED, type RecordCache, VALUE_LENGTH } from './record-cache.ts'
import { SortedKeys } from './sorted-keys.ts'

/**
 * Puts a run into LevelDB's next write: the dirty records of the cache's chunks from `first` on, up to about `mostBytes`
 * and short of `end`. Gives the chunk after it. They count as clean from now on, so none may be evicted before that write.
 */
export function handOverRun(cache: RecordCache, level: Level, first: number, end: number, mostBytes: number): number {
  if (cache.dirtyBytes === 0) return end
  const { arena } = cache
  const run: number[] = []
  let next = first
  for (let bytes = 0; next < end && bytes < mostBytes; next++) bytes += cache.listDirty(arena.chunks[next], run)
  const addresses: number[] = []
  const keys = new SortedKeys()
  for (const listed of run) {
    const address = cache.takeDirty(listed)
    if (address === 0) continue
    const view = arena.viewAt(address)
    const at = offsetOf(address)
    addresses.push(address)
    keys.add(view, at + KEY, at + KEY + view.getUint16(at + KEY_LENGTH, true))
  }
  // LevelDB takes sorted records several times faster.
  for (let rank = 0; rank < addresses.length; rank++) {
    const address = addresses[keys.indexAt(rank)]
    handOver(arena.viewAt(address), offsetOf(address), level)
  }
  return next
}

function handOver(view: DataView, at: number, level: Level): void {
  const keyLength = view.getUint16(at + KEY_LENGTH, true)
  const valueLength = view.getInt32(at + VALUE_LENGTH, true)
  const { buffer } = view
  const key = new Uint8Array(buffer, at + KEY, keyLength)
  if (valueLength === REMOVED) level.delete(key)
  else level.put(key, new Uint8Array(buffer, at + KEY + keyLength, valueLength))
}
