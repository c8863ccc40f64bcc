// What LEGACY and VALUE share: the whole history in the key's own record.
//
//   u8 tag | u32 count | u32 where the newest item starts | the layout's own header | item...
//   item:  the layout's own stamp | entry

import type { Slot } from '../src/state/slot.ts'
import { copyBytes, sliceOf, viewOf } from '../src/support/bytes.ts'
import {
  type Entry,
  type EntryPlace,
  entryHash,
  entryLength,
  HEAD_BYTES,
  HEAD_COUNT,
  HEAD_TAG,
  type Layout,
  type Retracted,
  rowCount,
  type StampedEntry,
} from './history.ts'

const NEWEST = HEAD_BYTES
export const LIST_HEADER_BYTES = NEWEST + 4

/** Items are named by where they start in the record's value. */
export abstract class ListLayout implements Layout {
  readonly tag: number
  protected readonly firstItem: number
  readonly #stampBytes: number

  constructor(tag: number, ownHeaderBytes: number, stampBytes: number) {
    this.tag = tag
    this.firstItem = LIST_HEADER_BYTES + ownHeaderBytes
    this.#stampBytes = stampBytes
  }

  abstract expire(head: Slot, untilMs: number): number
  /** Notes that the history changed. */
  protected abstract touch(head: Slot, nowMs: number): void
  /** Notes that the newest item is hidden from now on, and gives the next one's sequence. */
  protected abstract hideNewest(head: Slot, nowMs: number): number
  protected abstract writeStamp(head: Slot, item: number, sequence: number, hiddenAtMs: number): void
  protected abstract readStamp(head: Slot, item: number, index: number): Omit<StampedEntry, 'entry'>

  add(head: Slot, entry: Entry, nowMs: number): void {
    let sequence = 1
    if (head.length >= 0) {
      sequence = this.hideNewest(head, nowMs)
      if (entry.replaces) this.retract(head, entry, nowMs)
    }
    const at = this.#append(head, entry.sizeBytes, sequence, 0)
    entry.writeTo(head.view, at)
    this.touch(head, nowMs)
  }

  /** Gives where the new item's entry goes in the head's view. */
  #append(head: Slot, entryBytes: number, sequence: number, hiddenAtMs: number): number {
    const count = rowCount(head)
    const item = count === 0 ? this.firstItem : head.length
    head.edit(item + this.#stampBytes + entryBytes)
    const { view, start } = head
    view.setUint8(start + HEAD_TAG, this.tag)
    view.setUint32(start + HEAD_COUNT, count + 1, true)
    view.setUint32(start + NEWEST, item, true)
    this.writeStamp(head, item, sequence, hiddenAtMs)
    return start + item + this.#stampBytes
  }

  retract(head: Slot, entry: Entry, nowMs: number): Retracted {
    const { view, length } = head
    const entries = head.start + this.#stampBytes
    let previous = 0
    for (let item = this.firstItem; item < length; ) {
      const next = item + this.#stampBytes + entryLength(view, entries + item)
      if (entryHash(view, entries + item) === entry.hash && entry.matches(view, entries + item)) {
        if (item === this.firstItem && next === length) {
          head.remove()
        } else {
          this.cut(head, item, next, 1)
          if (next === length) view.setUint32(head.start + NEWEST, previous, true)
          this.touch(head, nowMs)
        }
        return next === length ? 'the newest row' : 'a hidden row'
      }
      previous = item
      item = next
    }
    return 'nothing'
  }

  /** Removes `count` items that lie side by side, and are not all. */
  protected cut(head: Slot, from: number, to: number, count: number): void {
    const { view, start, length } = head
    head.edit(length - (to - from))
    copyBytes(view, start + to, length - to, view, start + from)
    view.setUint32(start + HEAD_COUNT, rowCount(head) - count, true)
    if (to < length) view.setUint32(start + NEWEST, this.newestItem(head) - (to - from), true)
  }

  protected newestItem(head: Slot): number {
    return head.view.getUint32(head.start + NEWEST, true)
  }

  protected itemAfter(head: Slot, item: number): number {
    return item + this.#stampBytes + entryLength(head.view, head.start + item + this.#stampBytes)
  }

  findNewest(head: Slot, place: EntryPlace): void {
    place.view = head.view
    place.at = head.start + this.newestItem(head) + this.#stampBytes
  }

  read(head: Slot): StampedEntry[] {
    const entries: StampedEntry[] = []
    for (let item = this.firstItem; item < head.length; item = this.itemAfter(head, item)) {
      const entry = sliceOf(head.view, head.start + item + this.#stampBytes, head.start + this.itemAfter(head, item))
      entries.push({ entry: Buffer.from(entry), ...this.readStamp(head, item, entries.length) })
    }
    return entries
  }

  clear(head: Slot): void {
    head.remove()
  }

  write(head: Slot, entries: readonly StampedEntry[], nowMs: number): void {
    for (const { entry, sequence, hiddenAtMs } of entries) {
      const at = this.#append(head, entry.length, sequence, hiddenAtMs)
      copyBytes(viewOf(entry), 0, entry.length, head.view, at)
    }
    this.touch(head, nowMs)
  }
}
