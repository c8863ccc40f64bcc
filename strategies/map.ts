// MAP, tag 3: a record for each row. The newest row's is the key's own, so reading the table and replacing a lone row
// touch one record. Hidden rows are linked both ways, and an index leads from a match's hash to those that have it,
// which are linked both ways too. Sequences and times are little-endian f64, and the sequence 0 means none.
//
//   head    the key                     u8 tag | u32 count | oldest hidden | newest hidden | entry
//   row     the key | f64 BE sequence   older | newer | older alike | newer alike | time hidden | entry
//   index   the key | i32 hash          oldest alike | newest alike

import type { Slot } from '../src/state/slot.ts'
import { Space } from '../src/state/spaces.ts'
import { copyBytes, viewOf } from '../src/support/bytes.ts'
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
const HEAD_ENTRY = HEAD_BYTES + 16
const HIDDEN_AT = 32
const ROW_ENTRY = 40
const INDEX_BYTES = 16

/** Where a list's ends lie in the record that owns it, and where a row's links for that list lie. */
interface List {
  readonly oldest: number
  readonly newest: number
  readonly older: number
  readonly newer: number
}

const HIDDEN: List = { oldest: HEAD_BYTES, newest: HEAD_BYTES + 8, older: 0, newer: 8 }
const ALIKE: List = { oldest: 0, newest: 8, older: 16, newer: 24 }

function get(slot: Slot, field: number): number {
  return slot.view.getFloat64(slot.start + field, true)
}

/** The slot must have been edited. */
function set(slot: Slot, field: number, value: number): void {
  slot.view.setFloat64(slot.start + field, value, true)
}

function isNewest(head: Slot, entry: Entry): boolean {
  const at = head.start + HEAD_ENTRY
  return entryHash(head.view, at) === entry.hash && entry.matches(head.view, at)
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
    if (head.length < 0) {
      this.#start(head, entry.sizeBytes)
    } else {
      const replaced = entry.replaces && this.#retractHidden(head, entry)
      if (replaced || !(entry.replaces && isNewest(head, entry))) this.#hideNewest(head, nowMs)
    }
    head.edit(HEAD_ENTRY + entry.sizeBytes)
    entry.writeTo(head.view, head.start + HEAD_ENTRY)
  }

  /** Makes the head of a history with one row, but for that row's entry. */
  #start(head: Slot, entryBytes: number): void {
    head.edit(HEAD_ENTRY + entryBytes)
    head.view.setUint8(head.start + HEAD_TAG, this.tag)
    head.view.setUint32(head.start + HEAD_COUNT, 1, true)
    set(head, HIDDEN.oldest, NONE)
    set(head, HIDDEN.newest, NONE)
  }

  /** Copies the head's entry to a record of its own, and counts the row that is to take its place. */
  #hideNewest(head: Slot, nowMs: number): void {
    head.edit(head.length)
    const sequence = get(head, HIDDEN.newest) + 1
    const index = this.#nameIndex(head, entryHash(head.view, head.start + HEAD_ENTRY))
    if (!(rowCount(head) === 1 ? index.openKnowing(undefined) : index.open())) {
      index.edit(INDEX_BYTES)
      set(index, ALIKE.newest, NONE)
    }
    const older = this.#link(head, head, HIDDEN, sequence)
    const olderAlike = this.#link(head, index, ALIKE, sequence)
    head.view.setUint32(head.start + HEAD_COUNT, rowCount(head) + 1, true)

    const row = this.#nameRow(head, sequence)
    row.openKnowing(undefined)
    row.edit(ROW_ENTRY + head.length - HEAD_ENTRY)
    set(row, HIDDEN.older, older)
    set(row, HIDDEN.newer, NONE)
    set(row, ALIKE.older, olderAlike)
    set(row, ALIKE.newer, NONE)
    set(row, HIDDEN_AT, nowMs)
    copyBytes(head.view, head.start + HEAD_ENTRY, head.length - HEAD_ENTRY, row.view, row.start + ROW_ENTRY)
  }

  /** Makes a row the newest of a list, and gives the one that was. */
  #link(head: Slot, owner: Slot, list: List, sequence: number): number {
    owner.edit(owner.length)
    const older = get(owner, list.newest)
    if (older === NONE) set(owner, list.oldest, sequence)
    else set(this.#editRow(head, older), list.newer, sequence)
    set(owner, list.newest, sequence)
    return older
  }

  #unlink(head: Slot, owner: Slot, list: List, older: number, newer: number): void {
    owner.edit(owner.length)
    if (older === NONE) set(owner, list.oldest, newer)
    else set(this.#editRow(head, older), list.newer, newer)
    if (newer === NONE) set(owner, list.newest, older)
    else set(this.#editRow(head, newer), list.older, older)
  }

  retract(head: Slot, entry: Entry): Retracted {
    if (this.#retractHidden(head, entry)) return 'a hidden row'
    if (!isNewest(head, entry)) return 'nothing'
    if (rowCount(head) === 1) {
      head.remove()
      return 'the newest row'
    }
    const row = this.#openWithIndex(head, get(head, HIDDEN.newest))
    head.edit(HEAD_ENTRY + row.length - ROW_ENTRY)
    copyBytes(row.view, row.start + ROW_ENTRY, row.length - ROW_ENTRY, head.view, head.start + HEAD_ENTRY)
    this.#removeOpenRow(head)
    return 'the newest row'
  }

  #retractHidden(head: Slot, entry: Entry): boolean {
    if (rowCount(head) === 1 || !this.#nameIndex(head, entry.hash).open()) return false
    for (let sequence = get(this.#index, ALIKE.oldest); sequence !== NONE; sequence = get(this.#row, ALIKE.newer)) {
      const row = this.#openRow(head, sequence)
      if (!entry.matches(row.view, row.start + ROW_ENTRY)) continue
      this.#removeOpenRow(head)
      return true
    }
    return false
  }

  /** Its index must be open too. */
  #removeOpenRow(head: Slot): void {
    const row = this.#row
    const older = get(row, HIDDEN.older)
    const newer = get(row, HIDDEN.newer)
    const olderAlike = get(row, ALIKE.older)
    const newerAlike = get(row, ALIKE.newer)
    row.remove()
    if (olderAlike === NONE && newerAlike === NONE) this.#index.remove()
    else this.#unlink(head, this.#index, ALIKE, olderAlike, newerAlike)
    this.#unlink(head, head, HIDDEN, older, newer)
    head.view.setUint32(head.start + HEAD_COUNT, rowCount(head) - 1, true)
  }

  findNewest(head: Slot, place: EntryPlace): void {
    place.view = head.view
    place.at = head.start + HEAD_ENTRY
  }

  expire(head: Slot, untilMs: number): number {
    const count = rowCount(head)
    while (rowCount(head) > 1 && get(this.#openRow(head, get(head, HIDDEN.oldest)), HIDDEN_AT) <= untilMs) {
      this.#openWithIndex(head, get(head, HIDDEN.oldest))
      this.#removeOpenRow(head)
    }
    return count - rowCount(head)
  }

  read(head: Slot): StampedEntry[] {
    const entries: StampedEntry[] = []
    for (let sequence = get(head, HIDDEN.oldest); sequence !== NONE; sequence = get(this.#row, HIDDEN.newer)) {
      const row = this.#openRow(head, sequence)
      entries.push({ entry: row.value().subarray(ROW_ENTRY), sequence, hiddenAtMs: get(row, HIDDEN_AT) })
    }
    entries.push({ entry: head.value().subarray(HEAD_ENTRY), sequence: get(head, HIDDEN.newest) + 1, hiddenAtMs: 0 })
    return entries
  }

  clear(head: Slot): void {
    this.expire(head, Number.POSITIVE_INFINITY)
    head.remove()
  }

  write(head: Slot, entries: readonly StampedEntry[]): void {
    this.#start(head, entries[0].entry.length)
    for (const [i, { entry }] of entries.entries()) {
      if (i > 0) this.#hideNewest(head, entries[i - 1].hiddenAtMs)
      head.edit(HEAD_ENTRY + entry.length)
      copyBytes(viewOf(entry), 0, entry.length, head.view, head.start + HEAD_ENTRY)
    }
  }

  #openWithIndex(head: Slot, sequence: number): Slot {
    const row = this.#openRow(head, sequence)
    this.#nameIndex(head, entryHash(row.view, row.start + ROW_ENTRY)).open()
    return row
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
