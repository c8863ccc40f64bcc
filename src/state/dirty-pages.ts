import { offsetOf } from './arena.ts'
import type { Level } from './level.ts'
import { KEY, KEY_LENGTH, REMOVED, type RecordCache, VALUE_LENGTH } from './record-cache.ts'

/** Sorting a run holds the thread, so a run is no longer than takes a few tens of milliseconds. */
const RUN_RECORDS = 2 ** 18
const INDEX_BITS = 19
const PREFIX_BYTES = 4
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
    for (const listed of roughlySorted(cache, run)) {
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

/**
 * LevelDB takes sorted records several times faster, and the tables that it then writes overlap less, which spares
 * compactions. Order is never needed, so each space is sorted only by the first bytes in which its keys differ.
 */
function roughlySorted(cache: RecordCache, addresses: number[]): number[] {
  const { arena } = cache
  const bySpace: number[][] = []
  for (const address of addresses) {
    const space = arena.viewAt(address).getUint8(offsetOf(address) + KEY)
    bySpace[space] ??= []
    bySpace[space].push(address)
  }
  const sorted: number[] = []
  bySpace.forEach((group) => {
    const skipped = sharedPrefixLength(cache, group)
    const ranks = new Float64Array(group.length)
    for (let i = 0; i < group.length; i++) {
      const view = arena.viewAt(group[i])
      const at = offsetOf(group[i])
      const length = view.getUint16(at + KEY_LENGTH, true)
      let prefix = 0
      for (let j = skipped; j < skipped + PREFIX_BYTES; j++)
        prefix = prefix * 256 + (j < length ? view.getUint8(at + KEY + j) : 0)
      ranks[i] = prefix * 2 ** INDEX_BITS + i
    }
    for (const rank of ranks.sort()) sorted.push(group[rank & ((1 << INDEX_BITS) - 1)])
  })
  return sorted
}

function sharedPrefixLength({ arena }: RecordCache, addresses: number[]): number {
  const first = arena.viewAt(addresses[0])
  const firstAt = offsetOf(addresses[0])
  let shared = first.getUint16(firstAt + KEY_LENGTH, true)
  for (let i = 1; i < addresses.length && shared > 1; i++) {
    const view = arena.viewAt(addresses[i])
    const at = offsetOf(addresses[i])
    const most = Math.min(shared, view.getUint16(at + KEY_LENGTH, true))
    for (shared = 0; shared < most && view.getUint8(at + KEY + shared) === first.getUint8(firstAt + KEY + shared); )
      shared++
  }
  return shared
}
