// A record is a word for its length and its mark, and then its bytes as big-endian words, padded with zeros. Each word
// has its top bit flipped, so that the order of signed words is the order of the bytes.

import type { ByteWriter } from '../../support/bytes.ts'

const PAGE_RECORDS = 256
/** What V8 takes for a page's objects. */
const PAGE_BYTES = 500
const GROWTH = 1.5
const TOP_BIT = 1 << 31
const MARK_BITS = 8
const NO_WORDS = new Int32Array(0)

export interface Marked {
  /** A character for each byte. */
  readonly text: string
  readonly mark: number
}

function wordsIn(head: number): number {
  return 1 + (((head >>> MARK_BITS) + 3) >> 2)
}

/** Records in order. A removed one stays in `words` until they are next full. */
class Run {
  count = 0
  sizeBytes = PAGE_BYTES
  #starts: Int32Array = NO_WORDS
  #words: Int32Array = NO_WORDS
  #usedWords = 0

  /** The place of this record or, if it is not here, the complement of the place where it would go. */
  search(record: Int32Array): number {
    const starts = this.#starts
    const words = this.#words
    const head = record[0]
    let low = 0
    for (let high = this.count; low < high; ) {
      const middle = (low + high) >> 1
      const start = starts[middle]
      const sharedWords = wordsIn(Math.min(head, words[start]))
      let i = 1
      while (i < sharedWords && words[start + i] === record[i]) i++
      if (i === sharedWords) i = 0
      if (words[start + i] === record[i]) return middle
      if (words[start + i] < record[i]) low = middle + 1
      else high = middle
    }
    return ~low
  }

  /** Shares the run's memory. */
  recordAt(place: number): Int32Array {
    const start = this.#starts[place]
    return this.#words.subarray(start, start + wordsIn(this.#words[start]))
  }

  insert(place: number, record: Int32Array): void {
    const length = wordsIn(record[0])
    if (this.#usedWords + length > this.#words.length || this.count === this.#starts.length) this.#repack(length)
    this.#starts.copyWithin(place + 1, place, this.count++)
    this.#starts[place] = this.#usedWords
    for (let i = 0; i < length; i++) this.#words[this.#usedWords++] = record[i]
  }

  remove(place: number): void {
    this.#starts.copyWithin(place, place + 1, this.count--)
  }

  /** Moves the upper half to a new run. */
  split(): Run {
    const upper = new Run()
    const half = this.count >> 1
    upper.#starts = this.#starts.subarray(half)
    upper.#words = this.#words
    upper.count = this.count - half
    upper.#repack(0)
    this.count = half
    return upper
  }

  /** Leaves room for half as much again. */
  #repack(moreWords: number): void {
    const [starts, words] = [this.#starts, this.#words]
    let liveWords = moreWords
    for (let place = 0; place < this.count; place++) liveWords += wordsIn(words[starts[place]])
    const places = Math.ceil(GROWTH * (this.count + 1))
    const both = new Int32Array(places + Math.ceil(GROWTH * liveWords))
    this.#starts = both.subarray(0, places)
    this.#words = both.subarray(this.#starts.length)
    let used = 0
    for (let place = 0; place < this.count; place++) {
      this.#starts[place] = used
      const end = starts[place] + wordsIn(words[starts[place]])
      for (let at = starts[place]; at < end; at++) this.#words[used++] = words[at]
    }
    this.#usedWords = used
    this.sizeBytes = PAGE_BYTES + both.byteLength
  }
}

let probe = new Int32Array(64)

/** Valid until the next call. */
function recordOf(writer: ByteWriter, mark: number): Int32Array {
  const { length } = writer
  writer.int32(0)
  writer.length = length
  if (length >= 4 * (probe.length - 1)) probe = new Int32Array(length)
  probe[0] = (length << MARK_BITS) | mark
  for (let at = 0; at < length; at += 4) probe[1 + (at >> 2)] = writer.view.getInt32(at) ^ TOP_BIT
  return probe
}

function markedOf(record: Int32Array): Marked {
  let text = ''
  for (let i = 1; i < record.length; i++) {
    const word = record[i] ^ TOP_BIT
    text += String.fromCharCode(word >>> 24, (word >> 16) & 0xff, (word >> 8) & 0xff, word & 0xff)
  }
  return { text: text.slice(0, record[0] >>> MARK_BITS), mark: record[0] & ((1 << MARK_BITS) - 1) }
}

/**
 * An ordered set of byte strings off the JS heap, each with a mark below 256. It is a B+ tree of two levels. A tree of JS
 * strings misses the processor's cache at every comparison, and took longer for a change than all the rest of a sink.
 */
export class SortedBytes {
  #pageBytes = 0
  readonly #pages: Run[] = []
  /** For each page but the first, the least record that belongs in it. */
  readonly #fences = new Run()

  get sizeBytes(): number {
    return this.#pages.length > 0 ? this.#pageBytes + this.#fences.sizeBytes : 0
  }

  add(bytes: ByteWriter, mark: number): void {
    if (this.#pages.length === 0) this.#addPage(0, new Run())
    const record = recordOf(bytes, mark)
    const number = this.#pageOf(record)
    const page = this.#pages[number]
    const place = page.search(record)
    if (place >= 0) return
    this.#pageBytes -= page.sizeBytes
    page.insert(~place, record)
    this.#pageBytes += page.sizeBytes
    if (page.count < PAGE_RECORDS) return
    const upper = page.split()
    this.#fences.insert(number, upper.recordAt(0))
    this.#addPage(number + 1, upper)
  }

  delete(bytes: ByteWriter, mark: number): void {
    const record = recordOf(bytes, mark)
    const number = this.#pageOf(record)
    const page = this.#pages[number]
    const place = page?.search(record) ?? -1
    if (place < 0) return
    page.remove(place)
    if (page.count > 0) return
    this.#pageBytes -= page.sizeBytes
    this.#pages.splice(number, 1)
    if (this.#fences.count > 0) this.#fences.remove(Math.max(0, number - 1))
  }

  /** In order, from these bytes on. Change nothing meanwhile. */
  *from(bytes: ByteWriter): Generator<Marked> {
    const record = recordOf(bytes, 0)
    const first = this.#pageOf(record)
    const found = this.#pages[first]?.search(record) ?? 0
    for (let number = first, place = found < 0 ? ~found : found; number < this.#pages.length; number++, place = 0) {
      const page = this.#pages[number]
      for (; place < page.count; place++) yield markedOf(page.recordAt(place))
    }
  }

  #pageOf(record: Int32Array): number {
    const found = this.#fences.search(record)
    return found < 0 ? ~found : found + 1
  }

  #addPage(number: number, page: Run): void {
    this.#pages.splice(number, 0, page)
    this.#pageBytes += page.sizeBytes
  }
}
