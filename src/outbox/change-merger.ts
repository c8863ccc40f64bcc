// Changes lie in blocks, each as net-changes.ts has it, after eight bytes of its own:
//
//   i32 its place in the order | i32 the room for its row | net change | room that is left
//
// A hash index finds them by key, where an address is a block's number and an offset.
// A newer row is written over the older one if it fits, so merging a hot key takes no more memory.

import { NetChange, NO_TTL } from '../changelog/net-changes.ts'
import { HashIndex } from '../state/hash-index.ts'
import { copyBytes, equalBytes, hashBytes, viewOf } from '../support/bytes.ts'

const OWN_BYTES = 8
const HEADER_BYTES = 20
const [PREVIOUS_LENGTH, ROW_LENGTH, TTL] = [4, 8, 12]
const OFFSET_BITS = 20
const OFFSET_MASK = 2 ** OFFSET_BITS - 1
const FIRST_BLOCK_BYTES = 4096
const SOME_ROW = viewOf(Buffer.from('{}'))
const [hashes, touched] = [new Int32Array(32), new Int32Array(32)]

/** Net changes, and the time at which one with a given time-to-live expires, or NO_TTL. */
export interface ChangePage {
  readonly changes: Buffer
  expiryOf(ttlMs: number): number
}

/** Once merged or spooled, a change's time-to-live counts from time 0. */
export function expiresAtMs(change: NetChange): number {
  return change.ttlMs === NO_TTL ? Number.POSITIVE_INFINITY : change.ttlMs
}

/** Whether the row came and went among the merged changes, which leaves nothing to deliver. */
export function isVoid(change: NetChange): boolean {
  return change.previousStart === change.end
}

/**
 * Merges net changes by key, off the JS heap: the first previous row, the last row and the latest expiry stay.
 * Keys are numbered in the order they first came in. Stored progress counts on that order.
 */
export class ChangeMerger {
  /** The number of keys. */
  size = 0
  /** How many changes were merged into an earlier one. */
  mergedCount = 0
  /** False if no change can expire. */
  mayExpire = false
  /** If true, a key that comes again takes a place of its own. Set it while the merger is empty. */
  keepsRepeats = false
  readonly #ignoresPreviousRows: boolean
  readonly #blocks: Buffer[] = []
  readonly #views: DataView[] = []
  #block = -1
  #blockUsed = 0
  #usedBytes = 0
  readonly #index = new HashIndex()
  /** By place in the order. */
  #addresses = new Int32Array(2 * hashes.length)

  constructor({ ignoresPreviousRows = false } = {}) {
    this.#ignoresPreviousRows = ignoresPreviousRows
  }

  get bytes(): number {
    return this.#usedBytes + 24 * this.size
  }

  /** Valid until the next `add` or `clear`. */
  at(index: number): NetChange {
    const address = this.#addresses[index]
    const block = address >> OFFSET_BITS
    return new NetChange(this.#blocks[block], this.#views[block], address & OFFSET_MASK)
  }

  /** Keeps the memory for the next changes. */
  clear(): void {
    this.#index.clear()
    this.size = 0
    this.mergedCount = 0
    this.mayExpire = false
    this.#block = -1
    this.#usedBytes = 0
  }

  add({ changes, expiryOf }: ChangePage): void {
    const view = viewOf(changes)
    for (let start = 0; start < changes.length; ) {
      if (this.size + hashes.length > this.#addresses.length) this.#growAddresses()
      const count = this.#lookAhead(changes, view, start)
      for (let i = 0; i < count; i++) {
        const change = new NetChange(changes, view, start)
        const address = this.keepsRepeats ? 0 : this.#find(change, hashes[i])
        const expiry = expiryOf(change.ttlMs)
        if (expiry !== NO_TTL) this.mayExpire = true
        if (address !== 0) this.#update(address, hashes[i], change, expiry)
        else if (this.keepsRepeats) this.#store(this.size++, change, change, expiry)
        else this.#index.insert(hashes[i], this.#store(this.size++, change, change, expiry))
        start = change.end
      }
    }
  }

  /** Hashes the next few keys and touches their places and changes, so that the cache misses overlap. Gives how many. */
  #lookAhead(changes: Buffer, view: DataView, first: number): number {
    let count = 0
    for (let start = first; start < changes.length && count < hashes.length; count++) {
      const { keyStart, previousStart, end } = new NetChange(changes, view, start)
      hashes[count] = touched[count] = hashBytes(view, keyStart, previousStart)
      start = end
    }
    for (let i = 0, likely = this.#index.likelyAddresses(touched, count); i < likely; i++) {
      const block = this.#blocks[touched[i] >> OFFSET_BITS]
      const at = touched[i] & OFFSET_MASK
      touched[i] = block[at] + block[Math.min(at + 64, block.length - 1)] + block[Math.min(at + 128, block.length - 1)]
    }
    return count
  }

  /** The address of the key's change, or 0. */
  #find({ view, keyStart, previousStart }: NetChange, hash: number): number {
    const index = this.#index
    const keyBytes = previousStart - keyStart
    for (let place = index.firstPlace(hash); ; place = index.nextPlace(place)) {
      const address = index.addressAt(place)
      if (address === 0) return 0
      if (index.hashAt(place) !== hash) continue
      const held = this.#views[address >> OFFSET_BITS]
      const at = address & OFFSET_MASK
      if (held.getInt32(at, true) === keyBytes && equalBytes(held, at + HEADER_BYTES, view, keyStart, keyBytes))
        return address
    }
  }

  #update(address: number, hash: number, change: NetChange, expiry: number): void {
    this.mergedCount++
    const block = address >> OFFSET_BITS
    const at = address & OFFSET_MASK
    const view = this.#views[block]
    const held = new NetChange(this.#blocks[block], view, at)
    const latest = expiry === NO_TTL || held.ttlMs === NO_TTL ? NO_TTL : Math.max(expiry, held.ttlMs)
    const rowBytes = change.end - change.rowStart
    if (rowBytes > view.getInt32(at - 4, true)) {
      this.#index.move(hash, address, this.#store(view.getInt32(at - OWN_BYTES, true), held, change, latest))
      return
    }
    view.setInt32(at + ROW_LENGTH, rowBytes, true)
    view.setFloat64(at + TTL, latest, true)
    copyBytes(change.view, change.rowStart, rowBytes, view, held.rowStart)
  }

  /** Gives the address. */
  #store(index: number, first: NetChange, last: NetChange, expiry: number): number {
    const keyBytes = first.previousStart - first.keyStart
    const hasStandIn = this.#ignoresPreviousRows && first.rowStart > first.previousStart
    const previousBytes = hasStandIn ? SOME_ROW.byteLength : first.rowStart - first.previousStart
    const rowBytes = last.end - last.rowStart
    const room = rowBytes + (rowBytes >> 4) + 4
    const at = this.#reserve(OWN_BYTES + HEADER_BYTES + keyBytes + previousBytes + room) + OWN_BYTES
    const view = this.#views[this.#block]
    view.setInt32(at - OWN_BYTES, index, true)
    view.setInt32(at - 4, room, true)
    view.setInt32(at, keyBytes, true)
    view.setInt32(at + PREVIOUS_LENGTH, previousBytes, true)
    view.setInt32(at + ROW_LENGTH, rowBytes, true)
    view.setFloat64(at + TTL, expiry, true)
    const keyStart = at + HEADER_BYTES
    copyBytes(first.view, first.keyStart, hasStandIn ? keyBytes : keyBytes + previousBytes, view, keyStart)
    if (hasStandIn) copyBytes(SOME_ROW, 0, previousBytes, view, keyStart + keyBytes)
    copyBytes(last.view, last.rowStart, rowBytes, view, keyStart + keyBytes + previousBytes)
    this.#addresses[index] = (this.#block << OFFSET_BITS) | at
    return this.#addresses[index]
  }

  /** A change that is larger than any offset starts a block, and is alone in it. */
  #reserve(count: number): number {
    this.#usedBytes += count
    if (this.#block < 0 || this.#blockUsed + count > Math.min(this.#blocks[this.#block].length, OFFSET_MASK)) {
      const block = ++this.#block
      const wanted = Math.max(count, Math.min(FIRST_BLOCK_BYTES * 2 ** block, OFFSET_MASK))
      if (this.#blocks[block]?.length !== wanted) {
        this.#blocks[block] = Buffer.allocUnsafeSlow(wanted)
        this.#views[block] = viewOf(this.#blocks[block])
      }
      this.#blockUsed = 0
    }
    this.#blockUsed += count
    return this.#blockUsed - count
  }

  #growAddresses(): void {
    const addresses = new Int32Array(2 * this.#addresses.length)
    addresses.set(this.#addresses)
    this.#addresses = addresses
  }
}
