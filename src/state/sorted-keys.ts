import { ByteWriter } from '../support/bytes.ts'

/** Up to this many keys are sorted quicker by comparing them than by dealing them out. */
const FEW_KEYS = 12

/** Keys that agree in their first `depth` bytes, by rank. */
interface Pile {
  readonly start: number
  readonly end: number
  readonly depth: number
}

/**
 * Copies of keys, in byte order; equal ones stay in the order of adding. It is a radix sort that goes only as far
 * as it is asked, so the first keys cost little and no call holds the thread for long. Add all keys before
 * asking for one.
 */
export class SortedKeys {
  readonly #bytes = new ByteWriter(256)
  /** Where each key starts, in the order of adding, and where the last ends. */
  readonly #starts: number[] = [0]
  /** For each rank, which key. */
  #order: Int32Array | undefined
  /** Those that are not sorted yet, the first one last. */
  readonly #piles: Pile[] = []

  get count(): number {
    return this.#starts.length - 1
  }

  /** All keys, in the order of adding. */
  get bytes(): Buffer {
    return this.#bytes.bytes
  }

  /** Where the key that was added after this many starts, and so where the one before it ends. */
  startOf(index: number): number {
    return this.#starts[index]
  }

  add(view: DataView, start: number, end: number): void {
    this.#bytes.range(view, start, end)
    this.#starts.push(this.#bytes.length)
  }

  /** The key that has this many before it, if there is one. */
  at(rank: number): Buffer | undefined {
    if (rank >= this.count) return undefined
    const index = this.indexAt(rank)
    return this.#bytes.bytes.subarray(this.#starts[index], this.#starts[index + 1])
  }

  /** How many keys were added before the one of this rank, which must exist. */
  indexAt(rank: number): number {
    const order = this.#order ?? this.#begin()
    const piles = this.#piles
    while (piles.length > 0 && piles[piles.length - 1].start <= rank) {
      const pile = piles.pop() as Pile
      if (pile.end - pile.start > FEW_KEYS) this.#deal(order, pile)
      else this.#insertEach(order, pile)
    }
    return order[rank]
  }

  #begin(): Int32Array {
    const order = new Int32Array(this.count)
    for (let i = 0; i < order.length; i++) order[i] = i
    this.#piles.push({ start: 0, end: order.length, depth: 0 })
    this.#order = order
    return order
  }

  /** One more than the key's byte at a depth, and 0 past its end. */
  #digit(key: number, depth: number): number {
    const at = this.#starts[key] + depth
    return at < this.#starts[key + 1] ? this.#bytes.bytes[at] + 1 : 0
  }

  #deal(order: Int32Array, { start, end, depth }: Pile): void {
    const keys = order.slice(start, end)
    // Reading a digit waits for memory, so each is read once, in a loop that lets the reads overlap.
    const digits = keys.length > fewDigits.length ? new Uint16Array(keys.length) : fewDigits
    for (let i = 0; i < keys.length; i++) digits[i] = this.#digit(keys[i], depth)
    places.fill(0)
    for (let i = 0; i < keys.length; i++) places[digits[i]]++
    for (let digit = places.length - 1, place = end; digit >= 0; digit--) {
      if (places[digit] > 1 && digit > 0)
        this.#piles.push({ start: place - places[digit], end: place, depth: depth + 1 })
      place -= places[digit]
      places[digit] = place
    }
    for (let i = 0; i < keys.length; i++) order[places[digits[i]]++] = keys[i]
  }

  #insertEach(order: Int32Array, { start, end, depth }: Pile): void {
    for (let next = start + 1; next < end; next++) {
      const key = order[next]
      let place = next
      for (; place > start && this.#isBefore(key, order[place - 1], depth); place--) order[place] = order[place - 1]
      order[place] = key
    }
  }

  #isBefore(key: number, other: number, fromDepth: number): boolean {
    for (let depth = fromDepth; ; depth++) {
      const digit = this.#digit(key, depth)
      const difference = digit - this.#digit(other, depth)
      if (difference !== 0 || digit === 0) return difference < 0
    }
  }
}

/** For each digit, how many keys of a pile have it, and then where the next of them goes. */
const places = new Int32Array(257)
/** Spares each small pile an array of its own. */
const fewDigits = new Uint16Array(4096)
