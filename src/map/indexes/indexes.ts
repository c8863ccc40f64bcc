import type { MapConfig } from '../config/schema.ts'
import { Attribute, type QueryContext, type Subject } from '../query/attribute.ts'
import { type Bounds, boundsOn, partsOfAnd } from '../query/bounds.ts'
import type { Predicate } from '../query/predicate.ts'
import { HashValueIndex } from './hash-index.ts'
import { OrderedValueIndex } from './ordered-index.ts'
import type { ValueIndex } from './value-index.ts'

interface Indexed {
  readonly attribute: Attribute
  readonly index: ValueIndex
}

/** Gives ids among which are all that pass, or undefined if that takes more than `most`. */
type Search = (most: number) => string[] | undefined

const NO_RANKS: readonly string[] = []
const FIRST_TRY_IDS = 256

/** All indexes of one map. They hold keys alone, so they stay whole whatever is evicted. */
export class Indexes {
  readonly #all: Indexed[]

  constructor(config: MapConfig['indexes'], context: QueryContext) {
    this.#all = Object.entries(config).map(([attribute, { ordered }]) => ({
      attribute: new Attribute(attribute, context),
      index: ordered ? new OrderedValueIndex() : new HashValueIndex(),
    }))
  }

  get sizeBytes(): number {
    return this.#all.reduce((sum, { index }) => sum + index.sizeBytes, 0)
  }

  /** Whether values would be indexed as they are now, under other column types. */
  suits(context: QueryContext): boolean {
    return this.#all.every(({ attribute }) => new Attribute(attribute.name, context).reading === attribute.reading)
  }

  update(id: string, before: Subject | undefined, after: Subject | undefined): void {
    for (const { attribute, index } of this.#all) {
      const old = before ? attribute.ranks(before) : NO_RANKS
      const ranks = after ? attribute.ranks(after) : NO_RANKS
      if (old.length === ranks.length && old.every((rank, i) => rank === ranks[i])) continue
      for (const rank of old) index.remove(rank, id)
      for (const rank of ranks) index.add(rank, id)
    }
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
      ...this.#all.flatMap((indexed) => searchesOf(indexed, parts)),
      ...parts.flatMap((part) => (part.op === 'or' && this.#plan(part)) || []),
    ]
    if (searches.length === 0) return undefined
    return (most) =>
      searches.reduce<string[] | undefined>((best, search) => search(best?.length ?? most) ?? best, undefined)
  }
}

function searchesOf({ attribute, index }: Indexed, parts: readonly Predicate[]): Search[] {
  return boundsOn(attribute, parts)
    .filter((bounds) => index.serves(bounds))
    .map((bounds) => (most) => idsWithin(index, bounds, most))
}

function idsWithin(index: ValueIndex, bounds: Bounds, most: number): string[] | undefined {
  const ids: string[] = []
  for (const id of index.find(bounds)) if (ids.push(id) > most) return undefined
  return ids
}
