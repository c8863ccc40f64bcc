import { ByteWriter, hashBytes } from '../../support/bytes.ts'
import { idOf } from '../keys.ts'
import type { Attribute, Found } from '../query/attribute.ts'
import type { Bounds } from '../query/bounds.ts'
import { PAST, type RankRange, writeRank } from '../query/rank.ts'
import { SortedBytes } from './sorted-bytes.ts'

/** Of a longer rank, an ordered index keeps only the start. */
const MOST_RANK_BYTES = 64

const pair = new ByteWriter()

function append(text: string): void {
  const at = pair.reserve(text.length)
  for (let i = 0; i < text.length; i++) pair.bytes[at + i] = text.charCodeAt(i)
}

/**
 * The keys that have each value of one attribute: a sorted set of pairs, each a stand-in for a value and then a key's id.
 * In an ordered index the stand-in is the value's rank, and in a hash index four bytes, however long the value.
 */
export class ValueIndex {
  readonly attribute: Attribute
  readonly #isOrdered: boolean
  readonly #pairs = new SortedBytes()

  constructor(attribute: Attribute, isOrdered: boolean) {
    this.attribute = attribute
    this.#isOrdered = isOrdered
  }

  get sizeBytes(): number {
    return this.#pairs.sizeBytes
  }

  add(value: Found, id: string): void {
    this.#pairs.add(pair, this.#writePair(value, id))
  }

  remove(value: Found, id: string): void {
    this.#pairs.delete(pair, this.#writePair(value, id))
  }

  serves(bounds: Bounds): boolean {
    return this.#isOrdered || !('from' in bounds)
  }

  /** The ids of all pairs within bounds that it serves, and perhaps a few more. Undefined if they are more than `most`. */
  find(bounds: Bounds, most: number): string[] | undefined {
    const ids: string[] = []
    for (const { from, until } of 'from' in bounds
      ? [shortened(bounds)]
      : [...bounds].map((rank) => this.#rangeOf(rank))) {
      pair.length = 0
      append(from)
      for (const { text, mark } of this.#pairs.from(pair)) {
        if (text >= until) break
        if (ids.push(text.slice(mark)) > most) return undefined
      }
    }
    return ids
  }

  /** Gives where the id starts. */
  #writePair(value: Found, id: string): number {
    pair.length = 0
    writeRank(value, this.attribute.type, pair)
    const idStart = this.#makeStandIn()
    append(id)
    return idStart
  }

  #rangeOf(rank: string): RankRange {
    pair.length = 0
    append(rank)
    const length = this.#makeStandIn()
    const from = idOf(pair.bytes, 0, length)
    return { from, until: from + PAST }
  }

  /** Replaces the rank that has been written, and gives the new length. */
  #makeStandIn(): number {
    if (this.#isOrdered) pair.length = Math.min(pair.length, MOST_RANK_BYTES)
    else {
      const hash = hashBytes(pair.view, 0, pair.length)
      pair.length = 0
      pair.int32(hash)
    }
    return pair.length
  }
}

function shortened({ from, until }: RankRange): RankRange {
  return {
    from: from.slice(0, MOST_RANK_BYTES),
    until: until.length > MOST_RANK_BYTES ? until.slice(0, MOST_RANK_BYTES) + PAST : until,
  }
}
