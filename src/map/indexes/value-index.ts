import { keyPartEnd } from '../../changelog/key.ts'
import type { NetChange } from '../../changelog/net-changes.ts'
import { ByteWriter, hashBytes } from '../../support/bytes.ts'
import { idOf, keyOfId } from '../keys.ts'
import type { Attribute, Found } from '../query/attribute.ts'
import type { Bounds } from '../query/bounds.ts'
import type { Order } from '../query/paging.ts'
import { ALL_RANKS, overlap, PAST, type RankRange, writeRank } from '../query/rank.ts'
import { SortedBytes } from './sorted-bytes.ts'

/** Of a longer rank, an ordered index keeps only the start. */
const MOST_RANK_BYTES = 64
/** Ends a rank that was cut short, be it of a string or of a number of either sign. */
const ANY_RANKS_END = '\0\x01'
const HASH_BYTES = 4

/** An encoded key that may lie in a larger buffer. */
export type KeyRange = Pick<NetChange, 'bytes' | 'keyStart' | 'keyEnd'>

export function wholeKey(key: Buffer): KeyRange {
  return { bytes: key, keyStart: 0, keyEnd: key.length }
}

/** The first entries in an order. */
export interface Lead {
  readonly ids: string[]
  /** Whether all other entries come after this place, which is a rank and then an id. Undefined if there are no others. */
  readonly covers: ((place: string) => boolean) | undefined
}

const pair = new ByteWriter()

/**
 * The keys that have each value of one attribute: a sorted set of pairs, each a stand-in for a value and then a key's id.
 * In a hash index the stand-in is four bytes, however long the value. In an ordered one it is the value's rank.
 */
export class ValueIndex {
  readonly attribute: Attribute
  readonly isOrdered: boolean
  readonly #pairs = new SortedBytes()

  constructor(attribute: Attribute, isOrdered: boolean) {
    this.attribute = attribute
    this.isOrdered = isOrdered
  }

  get sizeBytes(): number {
    return this.#pairs.sizeBytes
  }

  add(value: Found, key: KeyRange): void {
    this.#pairs.add(this.#pairOf(value, key))
  }

  remove(value: Found, key: KeyRange): void {
    this.#pairs.delete(this.#pairOf(value, key))
  }

  settle(): void {
    this.#pairs.settle()
  }

  serves(bounds: Bounds): boolean {
    return this.isOrdered || !('from' in bounds)
  }

  /** The ids of all pairs within bounds that it serves, and perhaps a few more. Undefined if they are more than `most`. */
  find(bounds: Bounds, most: number): string[] | undefined {
    const ids: string[] = []
    const ranges = 'from' in bounds ? [shortened(bounds)] : [...bounds].map((rank) => this.#rangeOf(rank))
    for (const { from, until } of ranges) {
      for (const text of this.#pairs.from(from)) {
        if (text >= until) break
        if (ids.push(this.#idIn(text)) > most) return undefined
      }
    }
    return ids
  }

  /** Of an ordered index: up to `most` ids within a range, from a place on. A few may come before the place. */
  lead(range: RankRange, { after, isDescending }: Order, most: number): Lead {
    // A pair and its entry's place agree only as far as ranks are kept.
    const head = (text: string): string => text.slice(0, MOST_RANK_BYTES)
    const rest =
      after && (isDescending ? { from: '', until: successor(head(after)) } : { from: head(after), until: PAST })
    const { from, until } = overlap(shortened(range), rest || ALL_RANKS)
    const ids: string[] = []
    for (const text of this.#pairs.from(isDescending ? until : from, isDescending)) {
      if (text < from || text >= until) break
      if (ids.length === most) {
        return { ids, covers: (place) => (isDescending ? head(place) > head(text) : head(place) < head(text)) }
      }
      ids.push(this.#idIn(text))
    }
    return { ids, covers: undefined }
  }

  /** It is valid until the next. */
  #pairOf(value: Found, { bytes, keyStart, keyEnd }: KeyRange): ByteWriter {
    pair.length = 0
    writeRank(value, this.attribute.type, pair)
    this.#makeStandIn()
    // A view of each key, for a copy by words, would cost more than it saves.
    const at = pair.reserve(keyEnd - keyStart) - keyStart
    for (let i = keyStart; i < keyEnd; i++) pair.bytes[at + i] = bytes[i]
    return pair
  }

  #idIn(text: string): string {
    if (!this.isOrdered) return text.slice(HASH_BYTES)
    const head = keyOfId(text.slice(0, MOST_RANK_BYTES) + ANY_RANKS_END)
    return text.slice(Math.min(MOST_RANK_BYTES, keyPartEnd(head, 0, head.length)))
  }

  #rangeOf(rank: string): RankRange {
    pair.length = 0
    pair.buffer(keyOfId(rank))
    this.#makeStandIn()
    const from = idOf(pair.bytes, 0, pair.length)
    return { from, until: from + PAST }
  }

  /** Replaces the rank that has been written. */
  #makeStandIn(): void {
    if (this.isOrdered) pair.length = Math.min(pair.length, MOST_RANK_BYTES)
    else {
      const hash = hashBytes(pair.view, 0, pair.length)
      pair.length = 0
      pair.int32(hash)
    }
  }
}

/** The least text that is greater than all that start with this one. */
function successor(text: string): string {
  const stem = text.replace(/\xff+$/, '')
  return stem === '' ? PAST : stem.slice(0, -1) + String.fromCharCode(stem.charCodeAt(stem.length - 1) + 1)
}

function shortened({ from, until }: RankRange): RankRange {
  return {
    from: from.slice(0, MOST_RANK_BYTES),
    until: until.length > MOST_RANK_BYTES ? until.slice(0, MOST_RANK_BYTES) + PAST : until,
  }
}
