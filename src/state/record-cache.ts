// A record in memory. Numbers are little-endian.
//
//   i32 size of all this | i32 hash of the key | u8 flags | u8 unused | u16 key length | i32 value length | key | value | room
//
// From the key's length to the value's end it is also the record's form in a commit. A removed record's value length is -1.

import { copyBytes, equalBytes, hashBytes, viewOf } from '../support/bytes.ts'
import { Arena, addressOf, aligned, type Chunk, offsetOf } from './arena.ts'
import { HashIndex } from './hash-index.ts'
import { KeyFilter } from './key-filter.ts'
import type { LargeEdits } from './large-edits.ts'
import type { Pieces } from './pieces.ts'

const SIZE = 0
const HASH = 4
const FLAGS = 8
export const KEY_LENGTH = 10
export const VALUE_LENGTH = 12
export const KEY = 16
export const COMMITTED_HEADER_BYTES = KEY - KEY_LENGTH

export const REMOVED = -1
const LOOK_AHEAD = 64

/** Changed since the last commit was sealed. */
const UNSEALED = 1
/** Differs from what LevelDB holds. */
const DIRTY = 2
/** LevelDB may hold a value for this key. */
const ON_DISK = 4
/** A sealed commit may hold a value for this key. */
const JOURNALED = 8
/** Since it was added or last moved. Uses in a commit that has changed it do not count, as each change makes several. */
const RECENTLY_USED = 16
/** Moved or dropped. Its key stays readable until its chunk is freed. */
const DEAD = 32

/**
 * A write-back cache of byte records that remembers which changed since the last commit and since the last checkpoint.
 * A record stays at its address until it grows in `edit`, or until `takeUnsealed` or `reclaim` is called.
 */
export class RecordCache {
  readonly arena = new Arena()
  readonly #index = new HashIndex()
  #unsealed = new Int32Array(256)
  #unsealedCount = 0
  /** With the records' room. */
  liveBytes = 0
  /** Without it: about what they would take once `reclaim` has moved them all. */
  packedBytes = 0
  dirtyBytes = 0
  unsealedBytes = 0
  /** In records. The slots count the first two. */
  readonly counts = { hits: 0, misses: 0, evictions: 0 }
  /** The keys of records that were evicted with a value. */
  readonly evicted: KeyFilter
  largeEdits: LargeEdits | undefined

  constructor(filterBytes: number) {
    this.evicted = new KeyFilter(filterBytes)
  }

  get sizeBytes(): number {
    return this.arena.sizeBytes + this.#index.sizeBytes
  }

  get meanRecordBytes(): number {
    return this.packedBytes / Math.max(1, this.#index.count)
  }

  get hasUnsealed(): boolean {
    return this.#unsealedCount > 0
  }

  /** The record's address, or 0. */
  find(key: DataView, start: number, length: number, hash: number): number {
    const index = this.#index
    for (let place = index.firstPlace(hash); ; place = index.nextPlace(place)) {
      const address = index.addressAt(place)
      if (address === 0) return 0
      if (index.hashAt(place) !== hash) continue
      const view = this.arena.viewAt(address)
      const at = offsetOf(address)
      if (view.getUint16(at + KEY_LENGTH, true) === length && equalBytes(view, at + KEY, key, start, length)) {
        const flags = view.getUint8(at + FLAGS)
        if ((flags & UNSEALED) === 0) view.setUint8(at + FLAGS, flags | RECENTLY_USED)
        return address
      }
    }
  }

  /**
   * Reads the memory that finding the keys with these hashes will need, and overwrites the hashes. One look-up after another would wait for
   * main memory twice each, while the reads of these short loops are all under way at once.
   */
  warmUp(hashes: Int32Array, count: number): void {
    this.arena.touch(hashes, 0, this.#index.likelyAddresses(hashes, count))
  }

  /** Adds a record for a key that has none here, as LevelDB has it. The caller fills in the value. */
  insert(key: DataView, start: number, length: number, hash: number, valueLength: number, isOnDisk: boolean): number {
    const size = snugSize(KEY + length + valueLength)
    const address = this.arena.allocate(size)
    const view = this.arena.viewAt(address)
    const at = offsetOf(address)
    view.setInt32(at + SIZE, size, true)
    view.setInt32(at + HASH, hash, true)
    view.setUint8(at + FLAGS, isOnDisk ? ON_DISK : 0)
    view.setUint16(at + KEY_LENGTH, length, true)
    view.setInt32(at + VALUE_LENGTH, valueLength, true)
    copyBytes(key, start, length, view, at + KEY)
    this.#index.insert(hash, address)
    this.liveBytes += size
    this.packedBytes += KEY + length + valueLength
    return address
  }

  isUnsealed(address: number): boolean {
    return (this.arena.viewAt(address).getUint8(offsetOf(address) + FLAGS) & UNSEALED) !== 0
  }

  /** Whether a listed record is no longer at that address. */
  hasMoved(listed: number): boolean {
    return (this.arena.viewAt(listed).getUint8(offsetOf(listed) + FLAGS) & DEAD) !== 0
  }

  /** Marks a record as changed and gives its value a length, keeping the bytes that fit. Gives its address. */
  edit(oldAddress: number, valueLength: number): number {
    let address = oldAddress
    let view = this.arena.viewAt(address)
    let at = offsetOf(address)
    const flags = view.getUint8(at + FLAGS)
    if (this.largeEdits !== undefined) noteIfLarge(this.largeEdits, view, at, valueLength)
    const neededBytes = KEY + view.getUint16(at + KEY_LENGTH, true) + valueLength
    if (neededBytes > view.getInt32(at + SIZE, true)) {
      // The room keeps a list that grows row by row from being copied for each row.
      address = this.#move(address, aligned(neededBytes + (neededBytes >> (neededBytes < 8192 ? 3 : 1))))
      view = this.arena.viewAt(address)
      at = offsetOf(address)
    }
    if ((flags & UNSEALED) === 0 || address !== oldAddress) this.#listUnsealed(address)
    const oldBytes = usedBytes(view, at)
    const newBytes = neededBytes - Math.min(valueLength, 0)
    this.unsealedBytes += (flags & UNSEALED) === 0 ? newBytes : newBytes - oldBytes
    this.packedBytes += newBytes - oldBytes
    if ((flags & DIRTY) === 0) this.dirtyBytes += view.getInt32(at + SIZE, true)
    view.setUint8(at + FLAGS, flags | UNSEALED | DIRTY)
    view.setInt32(at + VALUE_LENGTH, valueLength, true)
    return address
  }

  #listUnsealed(address: number): void {
    if (this.#unsealedCount === this.#unsealed.length) {
      const grown = new Int32Array(2 * this.#unsealedCount)
      grown.set(this.#unsealed)
      this.#unsealed = grown
    }
    this.#unsealed[this.#unsealedCount++] = address
  }

  #move(from: number, size: number): number {
    const to = this.arena.allocate(size)
    const source = this.arena.viewAt(from)
    const target = this.arena.viewAt(to)
    const at = offsetOf(from)
    const flags = source.getUint8(at + FLAGS)
    const growth = size - source.getInt32(at + SIZE, true)
    copyBytes(source, at, usedBytes(source, at), target, offsetOf(to))
    target.setInt32(offsetOf(to) + SIZE, size, true)
    source.setUint8(at + FLAGS, flags | DEAD)
    this.#index.move(source.getInt32(at + HASH, true), from, to)
    this.liveBytes += growth
    if ((flags & DIRTY) !== 0) this.dirtyBytes += growth
    return to
  }

  #drop(address: number, view: DataView, at: number): void {
    const size = view.getInt32(at + SIZE, true)
    if ((view.getUint8(at + FLAGS) & DIRTY) !== 0) this.dirtyBytes -= size
    this.liveBytes -= size
    this.packedBytes -= usedBytes(view, at)
    view.setUint8(at + FLAGS, DEAD)
    this.#index.remove(view.getInt32(at + HASH, true), address)
  }

  /** Appends each record that changed since the last call, once. */
  takeUnsealed(out: Pieces | undefined): void {
    for (let i = 0; i < this.#unsealedCount; i++) {
      if (i % LOOK_AHEAD === 0) this.arena.touch(this.#unsealed, i, Math.min(i + LOOK_AHEAD, this.#unsealedCount))
      const address = this.#unsealed[i]
      const view = this.arena.viewAt(address)
      const at = offsetOf(address)
      const flags = view.getUint8(at + FLAGS)
      if ((flags & DEAD) !== 0) continue
      const isRemoved = view.getInt32(at + VALUE_LENGTH, true) === REMOVED
      if (!isRemoved || (flags & (ON_DISK | JOURNALED)) !== 0)
        out?.next().range(view, at + KEY_LENGTH, at + usedBytes(view, at))
      if (isRemoved && (flags & ON_DISK) === 0) this.#drop(address, view, at)
      else view.setUint8(at + FLAGS, (flags & ~UNSEALED) | JOURNALED)
    }
    this.#unsealedCount = 0
    this.unsealedBytes = 0
  }

  /** Takes back what `takeUnsealed` gave. */
  redo(records: Buffer, mayBeOnDisk: (hash: number) => boolean): void {
    const from = viewOf(records)
    for (let at = 0; at < records.length; ) {
      const keyLength = from.getUint16(at, true)
      const valueLength = from.getInt32(at + 2, true)
      const valueBytes = Math.max(valueLength, 0)
      at += COMMITTED_HEADER_BYTES
      const hash = hashBytes(from, at, at + keyLength)
      const found =
        this.find(from, at, keyLength, hash) || this.insert(from, at, keyLength, hash, valueBytes, mayBeOnDisk(hash))
      const address = this.edit(found, valueLength)
      at += keyLength
      copyBytes(from, at, valueBytes, this.arena.viewAt(address), offsetOf(address) + KEY + keyLength)
      at += valueBytes
    }
    this.takeUnsealed(undefined)
  }

  /** Lists the chunk's dirty records, and those that were dirty when they moved out of it. Gives their size. */
  listDirty(chunk: Chunk, addresses: number[]): number {
    const { view } = chunk
    let bytes = 0
    for (let at = 0; at < chunk.usedBytes; at += view.getInt32(at + SIZE, true)) {
      if ((view.getUint8(at + FLAGS) & DIRTY) === 0) continue
      addresses.push(addressOf(chunk, at))
      bytes += view.getInt32(at + SIZE, true)
    }
    return bytes
  }

  /** Marks a listed record as written to LevelDB, and gives its address now; 0 if it no longer needs writing. */
  takeDirty(listed: number): number {
    let address = listed
    let view = this.arena.viewAt(address)
    let at = offsetOf(address)
    if ((view.getUint8(at + FLAGS) & DEAD) !== 0) {
      address = this.find(view, at + KEY, view.getUint16(at + KEY_LENGTH, true), view.getInt32(at + HASH, true))
      if (address === 0) return 0
      view = this.arena.viewAt(address)
      at = offsetOf(address)
    }
    const flags = view.getUint8(at + FLAGS)
    if ((flags & DIRTY) === 0) return 0
    view.setUint8(at + FLAGS, (flags & ~DIRTY) | ON_DISK)
    this.dirtyBytes -= view.getInt32(at + SIZE, true)
    return address
  }

  /**
   * Frees the oldest chunk. Dirty records move to the newest; clean ones do too, unless `evicts` and they were not used
   * since they last moved. Nothing may be unsealed.
   */
  reclaim(evicts: boolean): void {
    this.arena.freeOldest((chunk) => {
      const { view } = chunk
      for (let at = 0; at < chunk.usedBytes; at += view.getInt32(at + SIZE, true)) {
        const flags = view.getUint8(at + FLAGS)
        if ((flags & DEAD) !== 0) continue
        const isRemoved = view.getInt32(at + VALUE_LENGTH, true) === REMOVED
        if ((flags & DIRTY) === 0 && (isRemoved || (evicts && (flags & RECENTLY_USED) === 0))) {
          if (!isRemoved) {
            this.evicted.add(view.getInt32(at + HASH, true))
            this.counts.evictions++
          }
          this.#drop(addressOf(chunk, at), view, at)
        } else {
          view.setUint8(at + FLAGS, flags & ~RECENTLY_USED)
          this.#move(addressOf(chunk, at), Math.min(snugSize(usedBytes(view, at)), view.getInt32(at + SIZE, true)))
        }
      }
    })
  }
}

function noteIfLarge(edits: LargeEdits, view: DataView, at: number, newLength: number): void {
  const flags = view.getUint8(at + FLAGS)
  // A record that was inserted for this very edit has a length, but no value yet.
  const hasSealedValue = (flags & UNSEALED) === 0 && (flags & (ON_DISK | JOURNALED)) !== 0
  const sealedLength = hasSealedValue ? view.getInt32(at + VALUE_LENGTH, true) : 0
  if (sealedLength < edits.fromBytes && newLength < edits.fromBytes) return
  edits.note(view, at + KEY, at + KEY + view.getUint16(at + KEY_LENGTH, true), sealedLength)
}

/** A row's next version is often a little longer, and moving a wide one for that would leave much memory to reclaim. */
function snugSize(bytes: number): number {
  return aligned(bytes < 256 ? bytes : bytes + (bytes >> 5))
}

function usedBytes(view: DataView, at: number): number {
  return KEY + view.getUint16(at + KEY_LENGTH, true) + Math.max(view.getInt32(at + VALUE_LENGTH, true), 0)
}
