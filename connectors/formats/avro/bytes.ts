import { viewOf } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import type { Count } from '../types/times.ts'

const MOST_EMPTY_ITEMS = 1024
const NOTHING = Buffer.alloc(0)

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

  /** An int or a long: a zigzag varint. */
  count(): Count {
    const byte = this.at < this.end ? this.bytes[this.at] : 0x80
    if (byte >= 0x80) return this.#widerCount()
    this.at++
    return (byte >> 1) ^ -(byte & 1)
  }

  #widerCount(): Count {
    const { bytes, end } = this
    let at = this.at
    let bits = 0
    for (let shift = 0; shift < 28; shift += 7) {
      if (at >= end) throw cutShort()
      const byte = bytes[at++]
      bits |= (byte & 0x7f) << shift
      if (byte < 0x80) {
        this.at = at
        return (bits >>> 1) ^ -(bits & 1)
      }
    }
    return this.#longCount(bits, at)
  }

  /** `low` has the first 28 bits. */
  #longCount(low: number, from: number): Count {
    let at = from
    let high = 0
    for (let scale = 1, byte = 0x80; byte >= 0x80; scale *= 0x80) {
      if (at >= this.end) throw cutShort()
      byte = this.bytes[at++]
      high += (byte & 0x7f) * scale
      if (high >= 2 ** 36 || at - from > 6) throw badData('not valid Avro: a number has more than 64 bits')
    }
    this.at = at
    const isNegative = (low & 1) === 1
    const size = high * 2 ** 27 + (low >>> 1)
    if (size < Number.MAX_SAFE_INTEGER) return isNegative ? -size - 1 : size
    const exact = (BigInt(high) << 27n) + BigInt(low >>> 1)
    return isNegative ? -exact - 1n : exact
  }

  skipCount(): void {
    let { at } = this
    while (at < this.end && this.bytes[at] >= 0x80) at++
    this.take(at + 1 - this.at)
  }

  /** Takes the choice in a union of null and one other type, if `nullBranch` is not -1, and says whether it is null. */
  takesNull(nullBranch: number): boolean {
    return nullBranch >= 0 && this.index(2) === nullBranch
  }

  /** One of `limit` choices, as of a union or an enum. */
  index(limit: number): number {
    const index = this.count()
    if (index >= 0 && index < limit) return index as number
    throw badData(`not valid Avro: choice ${index} where the schema has ${limit}`)
  }

  /** Takes a length and that many bytes, and gives their start. */
  takeSized(): number {
    const length = this.count()
    if (typeof length !== 'number' || length < 0) throw badData(`not valid Avro: a length of ${length}`)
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
    const length = Number(this.count())
    if (length < 0) this.skipCount()
    // Only nulls and empty records take no bytes, and a great many of those would fill the memory.
    if (Math.abs(length) > this.end - this.at + MOST_EMPTY_ITEMS) throw badData('not valid Avro: more items than bytes')
    return Math.abs(length)
  }

  finish(): void {
    if (this.at < this.end) throw badData(`not valid Avro: ${this.end - this.at} bytes are left after the record`)
  }
}

function cutShort(): Error {
  return badData('not valid Avro: the message ends before its schema does')
}
