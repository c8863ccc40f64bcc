import { createRequire } from 'node:module'
import type { ISortedMap } from 'sorted-btree'
import type { Bounds } from '../query/bounds.ts'
import { PAST, type RankRange } from '../query/rank.ts'
import type { ValueIndex } from './value-index.ts'

const BTree: new (entries: undefined, compare: (a: string, b: string) => number) => ISortedMap<string, number> =
  createRequire(import.meta.url)('sorted-btree').default

const ITEM_BYTES = 56

/** Finds the keys whose values lie in a range. */
export class OrderedValueIndex implements ValueIndex {
  sizeBytes = 0
  /** From a rank and an id, joined, to the length of the rank. */
  readonly #pairs = new BTree(undefined, (a, b) => (a < b ? -1 : a === b ? 0 : 1))

  add(rank: string, id: string): void {
    if (this.#pairs.set(rank + id, rank.length)) this.sizeBytes += ITEM_BYTES + rank.length + id.length
  }

  remove(rank: string, id: string): void {
    if (this.#pairs.delete(rank + id)) this.sizeBytes -= ITEM_BYTES + rank.length + id.length
  }

  serves(): boolean {
    return true
  }

  *find(bounds: Bounds): Generator<string> {
    const ranges: RankRange[] = 'from' in bounds ? [bounds] : [...bounds].map((from) => ({ from, until: from + PAST }))
    for (const { from, until } of ranges) {
      for (const [pair, rankLength] of this.#pairs.entries(from)) {
        if (pair >= until) break
        yield pair.slice(rankLength)
      }
    }
  }
}
