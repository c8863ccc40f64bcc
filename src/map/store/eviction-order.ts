import type { Entry, Standing } from './entry.ts'
import { Heap } from './heap.ts'

export type Ranking = 'LRU' | 'LFU' | ((a: Entry, b: Entry) => number)

function isBefore(ranking: Ranking): (a: Standing, b: Standing) => boolean {
  if (ranking === 'LRU') return (a, b) => a.tick < b.tick
  if (ranking === 'LFU') return (a, b) => (a.hits - b.hits || a.tick - b.tick) < 0
  return (a, b) => (ranking(a.entry, b.entry) || a.tick - b.tick) < 0
}

/**
 * Says exactly which entry goes next. Use only ever moves an entry back under LRU and LFU, so a read need not touch the
 * heap: an entry is put in its true place when it comes up as the victim.
 */
export class EvictionOrder {
  readonly #heap: Heap<Standing>

  constructor(ranking: Ranking) {
    this.#heap = new Heap(isBefore(ranking))
  }

  get size(): number {
    return this.#heap.size
  }

  add(entry: Entry): void {
    entry.standing = { entry, hits: entry.hits, tick: entry.tick, place: 0 }
    this.#heap.add(entry.standing)
  }

  remove(entry: Entry): void {
    this.#heap.remove(entry.standing as Standing)
    entry.standing = undefined
  }

  /** Needed after a change that may move the entry forward. */
  reorder(entry: Entry): void {
    const standing = entry.standing as Standing
    standing.hits = entry.hits
    standing.tick = entry.tick
    this.#heap.reorder(standing)
  }

  next(spared: Entry | undefined): Entry | undefined {
    for (let first = this.#heap.first; first; first = this.#heap.first) {
      const { entry } = first
      if (first.tick !== entry.tick) this.reorder(entry)
      else if (entry !== spared) return entry
      else return this.#nextAfter(entry)
    }
    return undefined
  }

  #nextAfter(spared: Entry): Entry | undefined {
    this.remove(spared)
    const next = this.next(undefined)
    this.add(spared)
    return next
  }
}
