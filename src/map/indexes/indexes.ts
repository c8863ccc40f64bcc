import { equalBytes } from '../../support/bytes.ts'
import type { MapConfig } from '../config/schema.ts'
import { Attribute, type Found, type QueryContext, type Subject } from '../query/attribute.ts'
import { boundsOn, partsOfAnd, spanOf } from '../query/bounds.ts'
import type { Order } from '../query/paging.ts'
import type { Predicate } from '../query/predicate.ts'
import { ALL_RANKS } from '../query/rank.ts'
import { type KeyRange, type Lead, ValueIndex } from './value-index.ts'

/** Gives ids among which are all that pass, or undefined if that takes more than `most`. */
type Search = (most: number) => string[] | undefined

const NO_VALUES: readonly Found[] = []
const FIRST_TRY_IDS = 256
/** So that a query seldom finds many changes still waiting. */
const SETTLE_AFTER_MS = 1000
/** With more in that time they are a backlog's, and fill whole batches soon enough. */
const MOST_LIVE_UPDATES = 10_000

/** All indexes of one map. They hold keys alone, so they stay whole whatever is evicted. */
export class Indexes {
  readonly #all: ValueIndex[]
  #settling: NodeJS.Timeout | undefined
  #recentUpdates = 0

  constructor(config: MapConfig['indexes'], context: QueryContext) {
    this.#all = Object.entries(config).map(
      ([name, { ordered }]) => new ValueIndex(new Attribute(name, context), ordered),
    )
  }

  get sizeBytes(): number {
    return this.#all.reduce((sum, index) => sum + index.sizeBytes, 0)
  }

  /** Whether values would be indexed as they are now, under other column types. */
  suits(context: QueryContext): boolean {
    return this.#all.every(({ attribute }) => new Attribute(attribute.name, context).reading === attribute.reading)
  }

  update(key: KeyRange, before: Subject | undefined, after: Subject | undefined): void {
    this.#settling ??= setTimeout(() => this.#settleUnlessBusy(), SETTLE_AFTER_MS).unref()
    this.#recentUpdates++
    for (const index of this.#all) {
      const old = before ? index.attribute.find(before) : NO_VALUES
      const values = after ? index.attribute.find(after) : NO_VALUES
      if (old.length === 1 && values.length === 1 && isSpelledAlike(old[0], values[0])) continue
      for (const value of old) index.remove(value, key)
      for (const value of values) index.add(value, key)
    }
  }

  /** Does the work that changes have left for the next query. */
  settle(): void {
    for (const index of this.#all) index.settle()
  }

  serves(predicate: Predicate): boolean {
    return this.#plan(predicate) !== undefined
  }

  /** In key order, the ids of all entries that pass and perhaps of others. Undefined if no index helps. */
  candidates(predicate: Predicate): string[] | undefined {
    const search = this.#plan(predicate)
    if (!search) return undefined
    // Which part of an AND finds the fewest is not known, so each gets the same small allowance, and then a larger one.
    for (let most = FIRST_TRY_IDS; ; most *= 8) {
      const ids = search(most)
      if (ids) return ids.sort().filter((id, i) => id !== ids[i - 1])
    }
  }

  isOrderedBy(attribute: string): boolean {
    return this.#orderedBy(attribute) !== undefined
  }

  /** The first ids in an order that can pass. Undefined if no index has the order, or `candidates` gives as few. */
  lead(order: Order, predicate: Predicate | undefined, most: number): Lead | undefined {
    const index = this.#orderedBy(order.attribute)
    if (!index || (predicate && this.#plan(predicate)?.(most))) return undefined
    const { attribute } = index
    // An entry with many values may pass by one, and be ordered by another.
    const [bounds = ALL_RANKS] = predicate && !attribute.hasManyValues ? boundsOn(attribute, partsOfAnd(predicate)) : []
    return index.lead(spanOf(bounds), order, most)
  }

  #orderedBy(name: string): ValueIndex | undefined {
    return this.#all.find(({ isOrdered, attribute }) => isOrdered && attribute.name === name)
  }

  #settleUnlessBusy(): void {
    if (this.#recentUpdates > MOST_LIVE_UPDATES) this.#settling?.refresh()
    else {
      this.#settling = undefined
      this.settle()
    }
    this.#recentUpdates = 0
  }

  #plan(predicate: Predicate): Search | undefined {
    if (predicate.op !== 'or') return this.#planAll(partsOfAnd(predicate))
    const searches = predicate.predicates.map((part) => this.#plan(part))
    if (!searches.every((search) => search !== undefined)) return undefined
    return (most) => {
      const found: string[][] = []
      let left = most
      for (const search of searches) {
        const ids = search(left)
        if (!ids) return undefined
        found.push(ids)
        left -= ids.length
      }
      return found.flat()
    }
  }

  #planAll(parts: readonly Predicate[]): Search | undefined {
    const searches = [
      ...this.#all.flatMap((index) => searchesOf(index, parts)),
      ...parts.flatMap((part) => (part.op === 'or' && this.#plan(part)) || []),
    ]
    if (searches.length === 0) return undefined
    return (most) =>
      searches.reduce<string[] | undefined>((best, search) => search(best?.length ?? most) ?? best, undefined)
  }
}

function searchesOf(index: ValueIndex, parts: readonly Predicate[]): Search[] {
  return boundsOn(index.attribute, parts)
    .filter((bounds) => index.serves(bounds))
    .map((bounds) => (most) => index.find(bounds, most))
}

function isSpelledAlike(a: Found, b: Found): boolean {
  if (!a || !b) return a === b
  return a.end - a.start === b.end - b.start && equalBytes(a.view, a.start, b.view, b.start, a.end - a.start)
}
