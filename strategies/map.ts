// MAP, tag 3: a record for each row, linked both ways, and an index from a match's hash to the rows that have it.
// Sequences and times are little-endian f64, and the sequence 0 means none.
//
//   head    the key                     u8 tag | u32 count | oldest | newest
//   row     the key | f64 BE sequence   older | newer | next with this hash | time hidden | entry
//   index   the key | i32 hash          oldest with this hash | newest with this hash

import type { Slot } from '../src/state/slot.ts'
import { Space } from '../src/state/spaces.ts'
import { copyBytes, sliceOf, viewOf } from '../src/support/bytes.ts'
import { UpsinkError } from '../src/support/errors.ts'
import {
  type Entry,
  type EntryPlace,
  entryHash,
  HEAD_BYTES,
  HEAD_COUNT,
  HEAD_TAG,
  type Layout,
  type Retracted,
  rowCount,
  type StampedEntry,
} from './history.ts'

const NONE = 0
const OLDEST = HEAD_BYTES
const NEWEST = HEAD_BYTES + 8
const MAP_HEAD_BYTES = HEAD_BYTES + 16
const OLDER = 0
const NEWER = 8
const NEXT_ALIKE = 16
const HIDDEN_AT = 24
const ENTRY = 32
const OLDEST_ALIKE = 0
const NEWEST_ALIKE = 8
const INDEX_BYTES = 16

function get(slot: Slot, field: number): number {
  return slot.view.getFloat64(slot.start + field, true)
}

/** The slot must have been edited. */
function set(slot: Slot, field: number, value: number): void {
  slot.view.setFloat64(slot.start + field, value, true)
}

/** Starts the slot's key as the head's, in another space, and gives where `extraBytes` more go. */
function keyUnder(head: Slot, space: Space, slot: Slot, extraBytes: number): number {
  const { length } = head.key
  slot.key.length = 0
  slot.key.reserve(length + extraBytes)
  copyBytes(head.key.view, 0, length, slot.key.view, 0)
  slot.key.view.setUint8(0, space)
  return length
}

export class MapLayout implements Layout {
  readonly tag = 3
  readonly #row: Slot
  readonly #index: Slot

  constructor(newSlot: () => Slot) {
    this.#row = newSlot()
    this.#index = newSlot()
  }

  add(head: Slot, entry: Entry, nowMs: number): void {
    let sequence = 1
    if (head.length >= 0) {
      const newest = get(head, NEWEST)
      set(this.#editRow(head, newest), HIDDEN_AT, nowMs)
      if (entry.replaces) this.retract(head, entry)
      if (head.length >= 0) sequence = get(head, NEWEST) + 1
    }
    const row = this.#append(head, entry.hash, entry.sizeBytes, sequence, 0)
    entry.writeTo(row.view, row.start + ENTRY)
  }

  /** Links a new row in as the newest, and gives it for its entry to be written. */
  #append(head: Slot, hash: number, entryBytes: number, sequence: number, hiddenAtMs: number): Slot {
    const count = rowCount(head)
    const older = count === 0 ? NONE : get(head, NEWEST)
    if (older !== NONE) set(this.#editRow(head, older), NEWER, sequence)
    head.edit(MAP_HEAD_BYTES)
    head.view.setUint8(head.start + HEAD_TAG, this.tag)
    head.view.setUint32(head.start + HEAD_COUNT, count + 1, true)
    if (count === 0) set(head, OLDEST, sequence)
    set(head, NEWEST, sequence)

    const index = this.#nameIndex(head, hash)
    const hasAlike = count === 0 ? index.openKnowing(undefined) : index.open()
    index.edit(INDEX_BYTES)
    if (hasAlike) set(this.#editRow(head, get(index, NEWEST_ALIKE)), NEXT_ALIKE, sequence)
    else set(index, OLDEST_ALIKE, sequence)
    set(index, NEWEST_ALIKE, sequence)

    const row = this.#nameRow(head, sequence)
    row.openKnowing(undefined)
    row.edit(ENTRY + entryBytes)
    set(row, OLDER, older)
    set(row, NEWER, NONE)
    set(row, NEXT_ALIKE, NONE)
    set(row, HIDDEN_AT, hiddenAtMs)
    return row
  }

  retract(head: Slot, entry: Entry): Retracted {
    const index = this.#nameIndex(head, entry.hash)
    if (!index.open()) return 'nothing'
    let previousAlike = NONE
    for (let sequence = get(index, OLDEST_ALIKE); sequence !== NONE; ) {
      const row = this.#openRow(head, sequence)
      if (entry.matches(row.view, row.start + ENTRY)) {
        const isNewest = get(row, NEWER) === NONE
        this.#unlink(head, previousAlike)
        return isNewest ? 'the newest row' : 'a hidden row'
      }
      previousAlike = sequence
      sequence = get(row, NEXT_ALIKE)
    }
    return 'nothing'
  }

  /** Removes the open row, whose index must be open too. */
  #unlink(head: Slot, previousAlike: number): void {
    const index = this.#index
    const older = get(this.#row, OLDER)
    const newer = get(this.#row, NEWER)
    const nextAlike = get(this.#row, NEXT_ALIKE)
    this.#row.remove()

    if (previousAlike === NONE && nextAlike === NONE) {
      index.remove()
    } else {
      index.edit(INDEX_BYTES)
      if (previousAlike === NONE) set(index, OLDEST_ALIKE, nextAlike)
      else set(this.#editRow(head, previousAlike), NEXT_ALIKE, nextAlike)
      if (nextAlike === NONE) set(index, NEWEST_ALIKE, previousAlike)
    }

    if (older === NONE && newer === NONE) {
      head.remove()
      return
    }
    head.edit(MAP_HEAD_BYTES)
    head.view.setUint32(head.start + HEAD_COUNT, rowCount(head) - 1, true)
    if (older === NONE) set(head, OLDEST, newer)
    else set(this.#editRow(head, older), NEWER, newer)
    if (newer === NONE) set(head, NEWEST, older)
    else set(this.#editRow(head, newer), OLDER, older)
  }

  #dropOldest(head: Slot): void {
    const row = this.#openRow(head, get(head, OLDEST))
    this.#nameIndex(head, entryHash(row.view, row.start + ENTRY)).open()
    this.#unlink(head, NONE)
  }

  findNewest(head: Slot, place: EntryPlace): void {
    const row = this.#openRow(head, get(head, NEWEST))
    place.view = row.view
    place.at = row.start + ENTRY
  }

  expire(head: Slot, untilMs: number): number {
    let count = 0
    for (; rowCount(head) > 1 && get(this.#openRow(head, get(head, OLDEST)), HIDDEN_AT) <= untilMs; count++) {
      this.#dropOldest(head)
    }
    return count
  }

  read(head: Slot): StampedEntry[] {
    const entries: StampedEntry[] = []
    for (let sequence = get(head, OLDEST); sequence !== NONE; ) {
      const row = this.#openRow(head, sequence)
      const entry = Buffer.from(sliceOf(row.view, row.start + ENTRY, row.start + row.length))
      entries.push({ entry, sequence, hiddenAtMs: get(row, HIDDEN_AT) })
      sequence = get(row, NEWER)
    }
    return entries
  }

  clear(head: Slot): void {
    while (head.length >= 0) this.#dropOldest(head)
  }

  write(head: Slot, entries: readonly StampedEntry[]): void {
    for (const { entry, sequence, hiddenAtMs } of entries) {
      const view = viewOf(entry)
      const row = this.#append(head, entryHash(view, 0), entry.length, sequence, hiddenAtMs)
      copyBytes(view, 0, entry.length, row.view, row.start + ENTRY)
    }
  }

  #nameIndex(head: Slot, hash: number): Slot {
    const at = keyUnder(head, Space.mapIndex, this.#index, 4)
    this.#index.key.view.setInt32(at, hash, true)
    return this.#index
  }

  #nameRow(head: Slot, sequence: number): Slot {
    const at = keyUnder(head, Space.mapRow, this.#row, 8)
    this.#row.key.view.setFloat64(at, sequence)
    return this.#row
  }

  #openRow(head: Slot, sequence: number): Slot {
    if (!this.#nameRow(head, sequence).open()) throw new UpsinkError('STATE_DAMAGED', 'A row of a history is missing.')
    return this.#row
  }

  #editRow(head: Slot, sequence: number): Slot {
    const row = this.#openRow(head, sequence)
    row.edit(row.length)
    return row
  }
}
