// A page holds byte strings in order. Each is a varint for how many bytes it shares with the one before it, a varint for
// how many more it has, and those. Neighbours in an index differ in their last few bytes, so most take four to ten.

import { ByteWriter, LONGEST_VARINT_BYTES, putVarint } from '../../support/bytes.ts'

/** A string that lies in a buffer. */
export class Span {
  bytes: Buffer
  start = 0
  length: number

  constructor(bytes: Buffer = Buffer.alloc(0)) {
    this.bytes = bytes
    this.length = bytes.length
  }

  /** How many bytes the two start with alike. */
  sharedWith(other: Span): number {
    const most = Math.min(this.length, other.length)
    let shared = 0
    while (shared < most && this.bytes[this.start + shared] === other.bytes[other.start + shared]) shared++
    return shared
  }

  /** Negative if this is the lesser. */
  compare(other: Span): number {
    const shared = this.sharedWith(other)
    return this.byteAt(shared) - other.byteAt(shared)
  }

  /** -1 past its end. */
  byteAt(place: number): number {
    return place < this.length ? this.bytes[this.start + place] : -1
  }

  /** For one that has its buffer to itself: keeps its first bytes, and takes the rest from elsewhere. */
  replaceAfter(kept: number, from: Buffer, start: number, count: number): void {
    this.length = kept + count
    if (this.length > this.bytes.length) this.bytes = Buffer.concat([this.bytes], 2 * this.length)
    const { bytes } = this
    for (let i = 0; i < count; i++) bytes[kept + i] = from[start + i]
  }
}

export class PageReader {
  readonly current = new Span()
  hasCurrent = false
  /** Where the current string starts, and where it ends. */
  start = 0
  end = 0
  #page = this.current.bytes

  /** Starts at the first string. */
  open(page: Buffer): this {
    this.#page = page
    this.end = 0
    this.next()
    return this
  }

  next(): void {
    this.start = this.end
    this.hasCurrent = this.end < this.#page.length
    if (!this.hasCurrent) return
    const [shared, count] = [this.#varint(), this.#varint()]
    this.current.replaceAfter(shared, this.#page, this.end, count)
    this.end += count
  }

  /**
   * From a string that is less than the target, goes to the first that is not, and gives what the last one passed shares
   * with the target. A string that shares more than that with the one before it is less too, and need not be read.
   */
  passBefore(target: Span): number {
    const page = this.#page
    let matched = this.current.sharedWith(target)
    for (this.start = this.end; this.end < page.length; this.start = this.end) {
      const shared = this.#varint()
      const count = this.#varint()
      if (shared < matched) break
      if (shared === matched) {
        let alike = 0
        while (alike < count && page[this.end + alike] === target.byteAt(shared + alike)) alike++
        if ((alike < count ? page[this.end + alike] : -1) >= target.byteAt(shared + alike)) break
        matched += alike
      }
      this.end += count
    }
    this.end = this.start
    this.current.replaceAfter(0, target.bytes, target.start, matched)
    this.next()
    return matched
  }

  #varint(): number {
    const byte = this.#page[this.end++]
    return byte < 0x80 ? byte : (byte & 0x7f) | (this.#varint() << 7)
  }
}

export class PageWriter {
  readonly #out = new ByteWriter()
  /** The last string, or as much of it as a later one can share. */
  readonly #last = new Span()

  get sizeBytes(): number {
    return this.#out.length
  }

  /** The string is past all so far. */
  add(string: Span): void {
    const out = this.#out
    const shared = this.#last.sharedWith(string)
    const start = string.start + shared
    const count = string.length - shared
    const head = out.reserve(2 * LONGEST_VARINT_BYTES + count)
    const { bytes } = out
    const at = putVarint(bytes, putVarint(bytes, head, shared), count)
    for (let i = 0; i < count; i++) bytes[at + i] = string.bytes[start + i]
    out.length = at + count
    this.#last.replaceAfter(shared, bytes, at, count)
  }

  /** Takes a reader's current string, and those after it that are less than `until`, or else all. */
  addFrom(reader: PageReader, page: DataView, until?: Span): void {
    this.add(reader.current)
    const { end } = reader
    if (until) this.#last.replaceAfter(0, until.bytes, until.start, reader.passBefore(until))
    this.#out.range(page, end, until ? reader.start : page.byteLength)
  }

  /** Ends the page, which is valid until the next is begun. */
  take(): Buffer {
    const page = this.#out.written()
    this.#out.length = this.#last.length = 0
    return page
  }
}
