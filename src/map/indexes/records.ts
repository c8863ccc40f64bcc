// A record is a word for its length and its mark, and then its bytes as big-endian words, padded with zeros. Each word
// has its top bit flipped, so that the order of signed words is the order of the bytes.

import type { ByteWriter } from '../../support/bytes.ts'

const TOP_BIT = 1 << 31
const MARK_BITS = 8
const MOST_SORTED_BY_INSERTION = 24
const DIGITS = 257

/** For each digit, first how many records have it, and then where they go. */
const edges = new Int32Array(DIGITS)

export interface Marked {
  /** A character for each byte. */
  readonly text: string
  readonly mark: number
}

export function wordsIn(head: number): number {
  return 1 + (((head >>> MARK_BITS) + 3) >> 2)
}

/** Negative if the first is the lesser. */
export function compareRecords(a: Int32Array, aStart: number, b: Int32Array, bStart: number): number {
  const sharedWords = wordsIn(Math.min(a[aStart], b[bStart]))
  let i = 1
  while (i < sharedWords && a[aStart + i] === b[bStart + i]) i++
  if (i === sharedWords) i = 0
  return a[aStart + i] < b[bStart + i] ? -1 : Number(a[aStart + i] > b[bStart + i])
}

export function markedAt(words: Int32Array, start: number): Marked {
  const head = words[start]
  let text = ''
  for (let at = start + 1, end = start + wordsIn(head); at < end; at++) {
    const word = words[at] ^ TOP_BIT
    text += String.fromCharCode(word >>> 24, (word >> 16) & 0xff, (word >> 8) & 0xff, word & 0xff)
  }
  return { text: text.slice(0, head >>> MARK_BITS), mark: head & ((1 << MARK_BITS) - 1) }
}

/** Records, one after another. */
export class Records {
  words: Int32Array
  /** In words. */
  length = 0

  constructor(roomWords = 0) {
    this.words = new Int32Array(roomWords)
  }

  /** Gives where the new words start. */
  reserve(count: number): number {
    const start = this.length
    this.length += count
    if (this.length > this.words.length) {
      const larger = new Int32Array(Math.max(this.length, 2 * this.words.length))
      larger.set(this.words)
      this.words = larger
    }
    return start
  }

  write(bytes: ByteWriter, mark: number): void {
    const { length } = bytes
    bytes.int32(0)
    bytes.length = length
    const head = (length << MARK_BITS) | mark
    let to = this.reserve(wordsIn(head))
    const { words } = this
    words[to++] = head
    for (let at = 0; at < length; at += 4) words[to++] = bytes.view.getInt32(at) ^ TOP_BIT
  }

  /** They must fit. */
  assign(words: Int32Array): void {
    this.words.set(words)
    this.length = words.length
  }

  copy(from: Int32Array, start: number, end: number): void {
    let to = this.reserve(end - start)
    const { words } = this
    for (let at = start; at < end; at++) words[to++] = from[at]
  }
}

/** One more than the byte at this place, or 0 past the end. */
function digitOf(words: Int32Array, start: number, place: number): number {
  if (place >= words[start] >>> MARK_BITS) return 0
  return 1 + (((words[start + 1 + (place >> 2)] ^ TOP_BIT) >>> (24 - 8 * (place & 3))) & 0xff)
}

/** Puts the starts of records into the records' order, and leaves equal ones as they were. It is a radix sort. */
export function sortRecords(words: Int32Array, starts: Int32Array): void {
  const moved = new Int32Array(starts.length)
  const digits = new Uint16Array(starts.length)
  const ties = [{ from: 0, to: starts.length, place: 0 }]
  for (let tie = ties.pop(); tie; tie = ties.pop()) {
    const { from, to, place } = tie
    edges.fill(0)
    for (let i = from; i < to; i++) {
      digits[i] = digitOf(words, starts[i], place)
      edges[digits[i]]++
    }
    if (digits[from] > 0 && edges[digits[from]] === to - from) {
      ties.push({ from, to, place: place + 1 })
      continue
    }
    edges[0] += from
    for (let digit = 1; digit < DIGITS; digit++) edges[digit] += edges[digit - 1]
    for (let i = to - 1; i >= from; i--) moved[--edges[digits[i]]] = starts[i]
    for (let i = from; i < to; i++) starts[i] = moved[i]
    for (let digit = DIGITS - 1, past = to; past > from; past = edges[digit--]) {
      const count = past - edges[digit]
      if (digit > 0 && count > MOST_SORTED_BY_INSERTION) ties.push({ from: edges[digit], to: past, place: place + 1 })
      else if (count > 1) sortByInsertion(words, starts, edges[digit], past)
    }
  }
}

function sortByInsertion(words: Int32Array, starts: Int32Array, from: number, to: number): void {
  for (let i = from + 1; i < to; i++) {
    const start = starts[i]
    let place = i
    for (; place > from && compareRecords(words, starts[place - 1], words, start) > 0; place--) {
      starts[place] = starts[place - 1]
    }
    starts[place] = start
  }
}
