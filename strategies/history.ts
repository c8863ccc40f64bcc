import type { Slot } from '../src/state/slot.ts'

/**
 * A row on its way into a history, or the retraction that seeks one. Stored, an entry is bytes that mean nothing to a
 * layout but for their first two words: the entry's length and its hash, as little-endian i32.
 */
export interface Entry {
  /** Equal for entries that match. */
  readonly hash: number
  readonly sizeBytes: number
  /** Whether adding it takes the place of the oldest match. */
  readonly replaces: boolean
  writeTo(view: DataView, at: number): void
  /** Decides whether a stored entry with the same hash is the same row. */
  matches(view: DataView, at: number): boolean
}

export function entryLength(view: DataView, at: number): number {
  return view.getInt32(at, true)
}

export function entryHash(view: DataView, at: number): number {
  return view.getInt32(at + 4, true)
}

/** Where a stored entry lies, until the next call on its history. */
export interface EntryPlace {
  view: DataView
  at: number
}

/** A copy of a stored entry, as it passes from one layout to another. */
export interface StampedEntry {
  readonly entry: Buffer
  readonly sequence: number
  /** When a newer row came over it. It means nothing for the newest row, and never falls along a history. */
  readonly hiddenAtMs: number
}

export type Retracted = 'nothing' | 'a hidden row' | 'the newest row'

/**
 * One way for a key's history to lie in records. `head` is open on the key's own record, which is absent for an empty
 * history and otherwise starts with the layout's tag and a little-endian u32 count of rows. Every change edits the
 * head, and an emptied history leaves no record at all.
 */
export interface Layout {
  readonly tag: number
  add(head: Slot, entry: Entry, nowMs: number): void
  /** Removes the oldest match from a history that is not empty, as all the calls below need it. */
  retract(head: Slot, entry: Entry, nowMs: number): Retracted
  findNewest(head: Slot, place: EntryPlace): void
  /** Drops what `ttl` says of rows hidden at or before the time, and gives their number. */
  expire(head: Slot, untilMs: number): number
  /** Oldest first. */
  read(head: Slot): StampedEntry[]
  clear(head: Slot): void
  /** Fills an empty history with at least one row. */
  write(head: Slot, entries: readonly StampedEntry[], nowMs: number): void
}

export const HEAD_TAG = 0
export const HEAD_COUNT = 1
export const HEAD_BYTES = 5

export function rowCount(head: Slot): number {
  return head.length < 0 ? 0 : head.view.getUint32(head.start + HEAD_COUNT, true)
}

export interface Layouts {
  readonly legacy: Layout
  readonly value: Layout
  readonly map: Layout
}

/** Picks the layout for a history of this many rows, given the one it has. */
export type Strategy = (layouts: Layouts, rows: number, current: Layout | undefined) => Layout
