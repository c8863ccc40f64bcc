import { type KeyPlaces, roughlySorted } from '../support/rough-sort.ts'
import { offsetOf } from './arena.ts'
import type { Level } from './level.ts'
import { KEY, KEY_LENGTH, REMOVED, type RecordCache, VALUE_LENGTH } from './record-cache.ts'

/** Sorting a run holds the thread, so a run is no longer than takes a few tens of milliseconds. */
const RUN_RECORDS = 2 ** 18
const PAGE_BYTES = 2 ** 20

/**
 * Hands the records that are dirty now to LevelDB, a page at a time; the caller writes each page before asking for the
 * next. Records may be edited between pages, but not reclaimed.
 */
export function* dirtyPages(cache: RecordCache, level: Level): Generator<void> {
  const chunks = [...cache.arena.chunks]
  let pageBytes = 0
  for (let next = 0; next < chunks.length; ) {
    const run: number[] = []
    while (next < chunks.length && run.length < RUN_RECORDS) cache.listDirty(chunks[next++], run)
    for (const listed of inKeyOrder(cache, run)) {
      const address = cache.takeDirty(listed)
      if (address === 0) continue
      pageBytes += handOver(cache.arena.viewAt(address), offsetOf(address), level)
      if (pageBytes < PAGE_BYTES) continue
      yield
      pageBytes = 0
    }
  }
  if (pageBytes > 0) yield
}

function handOver(view: DataView, at: number, level: Level): number {
  const keyLength = view.getUint16(at + KEY_LENGTH, true)
  const valueLength = view.getInt32(at + VALUE_LENGTH, true)
  const key = new Uint8Array(view.buffer, at + KEY, keyLength)
  if (valueLength === REMOVED) level.delete(key)
  else level.put(key, new Uint8Array(view.buffer, at + KEY + keyLength, valueLength))
  return KEY + keyLength + valueLength
}

/** LevelDB takes sorted records several times faster, and the tables that it then writes overlap less. */
function inKeyOrder({ arena }: RecordCache, addresses: number[]): number[] {
  const bySpace: number[][] = []
  for (const address of addresses) {
    const space = arena.viewAt(address).getUint8(offsetOf(address) + KEY)
    bySpace[space] ??= []
    bySpace[space].push(address)
  }
  const keys: KeyPlaces<number> = {
    view: (address) => arena.viewAt(address),
    start: (address) => offsetOf(address) + KEY + 1,
    length: (address) => arena.viewAt(address).getUint16(offsetOf(address) + KEY_LENGTH, true) - 1,
  }
  return ([] as number[]).concat(...bySpace.filter(Boolean).map((group) => roughlySorted(group, keys)))
}
