import { hashBytes, viewOf } from '../support/bytes.ts'
import { offsetOf } from './arena.ts'
import type { KeyRange, Level } from './level.ts'
import { KEY, KEY_LENGTH, REMOVED, type RecordCache, VALUE_LENGTH } from './record-cache.ts'
import type { Slot } from './slot.ts'
import { SortedKeys } from './sorted-keys.ts'

const PAGE_RECORDS = 2000
const PAGE_BYTES = 2 * 2 ** 20
const ZERO_BYTE = Buffer.of(0)
const hashes = new Int32Array(64)

/**
 * Goes through a range of records in key order, a page at a time. Each that exists at the start is in LevelDB or dirty, so
 * it merges LevelDB's keys with those that were dirty then. No checkpoint may run while it is made, or visits a page.
 */
export class RangeWalk {
  readonly #cache: RecordCache
  readonly #level: Level
  readonly #dirty: SortedKeys
  #dirtyRank = 0
  #rest: KeyRange

  constructor(cache: RecordCache, level: Level, range: KeyRange) {
    this.#cache = cache
    this.#level = level
    this.#rest = range
    this.#dirty = dirtyKeys(cache, range)
  }

  /** Opens the slot on each of the next records, as they are now. Gives false if the range had no more. */
  async visitPage(limit: number, slot: Slot, visit: () => void): Promise<boolean> {
    const most = Math.min(limit, PAGE_RECORDS)
    const lastDirty = this.#dirty.at(this.#dirtyRank + most - 1)
    const stored = await this.#level.page({ ...this.#rest, lt: lastDirty ? after(lastDirty) : this.#rest.lt }, most)
    let dirty = this.#dirty.at(this.#dirtyRank)
    let last: Buffer | undefined
    for (let next = 0, count = 0, bytes = 0; count < most && bytes < PAGE_BYTES; count++) {
      // Past the end of LevelDB's page there may be more of its keys.
      if (next === stored.length && (next > 0 || !dirty)) break
      const order = !dirty ? -1 : next === stored.length ? 1 : stored[next][0].compare(dirty)
      last = order > 0 ? (dirty as Buffer) : stored[next][0]
      if (order >= 0 && this.#dirtyRank % hashes.length === 0) this.#warmUp()
      if (order >= 0) dirty = this.#dirty.at(++this.#dirtyRank)
      slot.key.length = 0
      slot.key.buffer(last)
      if (!slot.openKnowing(order > 0 ? undefined : stored[next++][1])) continue
      bytes += slot.length
      visit()
    }
    if (last) this.#rest = { gt: last, lt: this.#rest.lt }
    return last !== undefined
  }

  /** In key order the dirty records lie all over the cache, so the next few are fetched together. */
  #warmUp(): void {
    const keys = this.#dirty
    const view = viewOf(keys.bytes)
    const count = Math.min(hashes.length, keys.count - this.#dirtyRank)
    for (let i = 0; i < count; i++) {
      const index = keys.indexAt(this.#dirtyRank + i)
      hashes[i] = hashBytes(view, keys.startOf(index), keys.startOf(index + 1))
    }
    this.#cache.warmUp(hashes, count)
  }
}

function after(key: Buffer): Buffer {
  return Buffer.concat([key, ZERO_BYTE])
}

function dirtyKeys(cache: RecordCache, range: KeyRange): SortedKeys {
  const keys = new SortedKeys()
  if (cache.dirtyBytes === 0) return keys
  const [least, past] = [range.gt ? after(range.gt) : (range.gte ?? Buffer.alloc(0)), range.lt].map(viewOf)
  for (const chunk of cache.arena.chunks) {
    const { view } = chunk
    const listed: number[] = []
    cache.listDirty(chunk, listed)
    for (const address of listed) {
      const at = offsetOf(address)
      if (cache.hasMoved(address) || view.getInt32(at + VALUE_LENGTH, true) === REMOVED) continue
      const end = at + KEY + view.getUint16(at + KEY_LENGTH, true)
      if (!isBefore(view, at + KEY, end, least) && isBefore(view, at + KEY, end, past)) keys.add(view, at + KEY, end)
    }
  }
  return keys
}

function isBefore(view: DataView, start: number, end: number, bound: DataView): boolean {
  const { byteLength } = bound
  for (let i = 0; i < byteLength; i++) {
    if (start + i === end) return true
    const difference = view.getUint8(start + i) - bound.getUint8(i)
    if (difference !== 0) return difference < 0
  }
  return false
}
