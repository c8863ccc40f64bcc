import { HIGH_BITS } from '../../../src/changelog/json-scanner.ts'
import { viewOf } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import type { Count } from '../types/times.ts'

const MOST_EMPTY_ITEMS = 1024
const NOTHING = Buffer.alloc(0)

/** What `nullByteOf` gives for a type that is no union with null. */
export const NEVER_NULL = -1

/** The byte that chooses null in a union of null and one other type, given `splitNull`'s branch. */
export function nullByteOf(nullBranch: number): number {
  return nullBranch < 0 ? NEVER_NULL : 2 * nullBranch
}

/** The byte that chooses between the two types of a union. */
export function choiceAt(view: DataView, at: number, end: number): number {
  const byte = at < end ? view.getUint8(at) : 0x80
  if ((byte & ~2) !== 0) throw badChoice(countAt(view, at, end), 2)
  return byte
}

/** Where the count that `countAt` last read ends. */
export const lastCount = { end: 0 }

/** An int or a long, which is a zigzag varint. Past the safe integers it is only near the value. */
export function countAt(view: DataView, start: number, end: number): number {
  // Lengths differ at random, so four bytes are taken apart at once, with no branch to guess wrong.
  const word = start + 4 <= end ? view.getInt32(start, true) : lastWord(view, start, end)
  const stops = ~word & HIGH_BITS
  const mask = stops ^ ((stops - 1) | 0)
  const own = word & mask
  const bits = (own & 0x7f) | ((own >> 1) & 0x3f80) | ((own >> 2) & 0x1fc000) | ((own >> 3) & 0xfe00000)
  if (stops === 0) return longCountAt(view, start + 4, end, bits)
  lastCount.end = (start + 4 - (Math.clz32(mask) >> 3)) | 0
  return (bits >> 1) ^ (0 - (bits & 1))
}

/** Pads with bytes that say that more follows. */
function lastWord(view: DataView, start: number, end: number): number {
  let word = HIGH_BITS
  for (let at = end - 1; at >= start; at--) word = (word << 8) | view.getUint8(at)
  return word
}

/** `low` has the first 28 bits. */
function longCountAt(view: DataView, start: number, end: number, low: number): number {
  let at = start
  let high = 0
  for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
    if (at >= end) throw cutShort()
    byte = view.getUint8(at++)
    high += (byte & 0x7f) * scale
    if (high >= 2 ** 36 || at - start > 6) throw badData('not valid Avro: a number has more than 64 bits')
  }
  lastCount.end = at
  const size = high * 2 ** 27 + (low >>> 1)
  return low & 1 ? -size - 1 : size
}

/** For a count whose value nobody needs. */
export function countEnd(bytes: Buffer, start: number, end: number): number {
  for (let at = start; at < end; at++) if (bytes[at] < 0x80) return at + 1
  throw cutShort()
}

function exactCount(bytes: Buffer, start: number, end: number): Count {
  let bits = 0n
  for (let at = end - 1; at >= start; at--) bits = (bits << 7n) | BigInt(bytes[at] & 0x7f)
  return (bits >> 1n) ^ -(bits & 1n)
}

/** Reads Avro's binary encoding in place, and never past the end of the message. */
export class AvroBytes {
  bytes: Buffer = NOTHING
  view: DataView = viewOf(NOTHING)
  at = 0
  end = 0

  reset(bytes: Buffer, start: number, end: number): this {
    if (bytes !== this.bytes) {
      this.bytes = bytes
      this.view = viewOf(bytes)
    }
    this.at = start
    this.end = end
    return this
  }

  /** An int or a long. */
  count(): Count {
    const { bytes, at } = this
    const count = this.nearestCount()
    return Math.abs(count) < Number.MAX_SAFE_INTEGER ? count : exactCount(bytes, at, this.at)
  }

  /** For lengths, times and positions, and never for a row's values: past the safe integers it is only near. */
  nearestCount(): number {
    const count = countAt(this.view, this.at, this.end)
    this.at = lastCount.end
    return count
  }

  /** One of `limit` choices, as of a union or an enum. */
  index(limit: number): number {
    const index = this.nearestCount()
    if (index >= 0 && index < limit) return index
    throw badChoice(index, limit)
  }

  /** Takes a length and that many bytes, and gives their start. */
  takeSized(): number {
    const length = this.nearestCount()
    if (length < 0) throw badLength(length)
    return this.take(length)
  }

  /** Gives the start of the bytes taken. */
  take(length: number): number {
    const start = this.at
    if (length > this.end - start) throw cutShort()
    this.at = start + length
    return start
  }

  /** The number of items in the next block of an array or a map; zero at its end. */
  blockLength(): number {
    const length = this.nearestCount()
    if (length < 0) this.nearestCount()
    // Only nulls and empty records take no bytes, and a great many of those would fill the memory.
    if (Math.abs(length) > this.end - this.at + MOST_EMPTY_ITEMS) throw badData('not valid Avro: more items than bytes')
    return Math.abs(length)
  }

  finish(): void {
    if (this.at < this.end) throw badData(`not valid Avro: ${this.end - this.at} bytes are left after the record`)
  }
}

export function badLength(length: number): Error {
  return length < 0 ? badData(`not valid Avro: a length of ${length}`) : cutShort()
}

function badChoice(index: number, limit: number): Error {
  return badData(`not valid Avro: choice ${index} where the schema has ${limit}`)
}

function cutShort(): Error {
  return badData('not valid Avro: the message ends before its schema does')
}
