import type { Slot } from '../src/state/slot.ts'
import { Space } from '../src/state/spaces.ts'
import { copyBytes } from '../src/support/bytes.ts'
import {
  type Entry,
  type EntryPlace,
  HEAD_TAG,
  type Layout,
  type Layouts,
  type Retracted,
  rowCount,
  type StampedEntry,
  type Strategy,
} from './history.ts'
import { LegacyLayout } from './legacy.ts'
import { MapLayout } from './map.ts'
import { ValueLayout } from './value.ts'

export interface HistoryCounters {
  /** In all histories now, hidden or visible. */
  liveRows: number
  expiredRows: number
  layoutSwitches: number
}

/**
 * A sink's histories, one key open at a time. Each history names its own layout and is moved to the strategy's when it
 * next changes, so a change of strategy needs no migration that a crash could interrupt.
 */
export class Histories {
  /** Open on the current key's own record. */
  readonly head: Slot
  readonly #layouts: Layouts
  readonly #layoutByTag: Layout[] = []
  readonly #strategy: Strategy
  readonly #ttlMs: number | undefined
  readonly #counters: HistoryCounters
  readonly #place: EntryPlace

  constructor(newSlot: () => Slot, strategy: Strategy, ttlMs: number | undefined, counters: HistoryCounters) {
    this.head = newSlot()
    this.#layouts = { legacy: new LegacyLayout(), value: new ValueLayout(), map: new MapLayout(newSlot) }
    for (const layout of Object.values(this.#layouts)) this.#layoutByTag[layout.tag] = layout
    this.#strategy = strategy
    this.#ttlMs = ttlMs
    this.#counters = counters
    this.#place = { view: this.head.view, at: 0 }
  }

  /** Opens the history of an encoded key. */
  open(view: DataView, start: number, end: number): void {
    const { key } = this.head
    key.length = 0
    key.reserve(1 + end - start)
    key.view.setUint8(0, Space.history)
    copyBytes(view, start, end - start, key.view, 1)
    this.head.open()
  }

  get size(): number {
    return rowCount(this.head)
  }

  /** Of a history that is not empty. */
  get #layout(): Layout {
    return this.#layoutByTag[this.head.view.getUint8(this.head.start + HEAD_TAG)]
  }

  newest(): EntryPlace | undefined {
    if (this.head.length < 0) return undefined
    this.#layout.findNewest(this.head, this.#place)
    return this.#place
  }

  /** Oldest first. */
  entries(): StampedEntry[] {
    return this.head.length < 0 ? [] : this.#layout.read(this.head)
  }

  add(entry: Entry, nowMs: number): void {
    this.expire(nowMs)
    const layout = this.head.length < 0 ? this.#strategy(this.#layouts, 1, undefined) : this.#layout
    const sizeBefore = this.size
    layout.add(this.head, entry, nowMs)
    this.#counters.liveRows += this.size - sizeBefore
    this.#followStrategy(layout, nowMs)
  }

  retract(entry: Entry, nowMs: number): Retracted {
    if (this.head.length < 0) return 'nothing'
    this.expire(nowMs)
    const layout = this.#layout
    const retracted = layout.retract(this.head, entry, nowMs)
    if (retracted === 'nothing') return retracted
    this.#counters.liveRows--
    if (this.head.length >= 0) this.#followStrategy(layout, nowMs)
    return retracted
  }

  expire(nowMs: number): void {
    if (this.#ttlMs === undefined || this.size < 2) return
    const count = this.#layout.expire(this.head, nowMs - this.#ttlMs)
    this.#counters.expiredRows += count
    this.#counters.liveRows -= count
  }

  /** Replaces a history that is not empty by some of its own entries. */
  keepOnly(entries: readonly StampedEntry[], nowMs: number): void {
    const layout = this.#layout
    this.#counters.liveRows += entries.length - this.size
    layout.clear(this.head)
    if (entries.length > 0) this.#strategy(this.#layouts, entries.length, layout).write(this.head, entries, nowMs)
  }

  #followStrategy(current: Layout, nowMs: number): void {
    if (this.#strategy(this.#layouts, this.size, current) === current) return
    this.keepOnly(this.entries(), nowMs)
    this.#counters.layoutSwitches++
  }
}
