// A record is a word for its length and its mark, and then its bytes as big-endian words, padded with zeros. Each word
// has its top bit flipped, so that the order of signed words is the order of the bytes.

import type { ByteWriter } from '../../support/bytes.ts'

const TOP_BIT = 1 << 31
const MARK_BITS = 8
/** A double holds a word and a start below this exactly, and sorts by both. */
export const MOST_SORTED_WORDS = 2 ** 21
const MOST_SORTED_BY_INSERTION = 12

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

/**
 * Puts the rising starts of records into the records' order, and leaves equal ones as they were. It sorts by one word at a
 * time, as numbers, since the native sort is many times as fast with no function to call.
 */
export function sortRecords(words: Int32Array, starts: Int32Array): void {
  const keys = new Float64Array(starts.length)
  const ties = [{ from: 0, to: starts.length, depth: 1 }]
  for (let tie = ties.pop(); tie; tie = ties.pop()) {
    const { from, to, depth } = tie
    let hasWords = false
    for (let i = from; i < to; i++) {
      const isWithin = depth < wordsIn(words[starts[i]])
      hasWords ||= isWithin
      keys[i] = (isWithin ? words[starts[i] + depth] : TOP_BIT) * MOST_SORTED_WORDS + starts[i]
    }
    if (!hasWords) for (let i = from; i < to; i++) keys[i] = words[starts[i]] * MOST_SORTED_WORDS + starts[i]
    keys.subarray(from, to).sort()
    for (let first = from, past = from; first < to; first = past) {
      const least = Math.floor(keys[first] / MOST_SORTED_WORDS) * MOST_SORTED_WORDS
      for (; past < to && keys[past] < least + MOST_SORTED_WORDS; past++) starts[past] = keys[past] - least
      if (past - first <= MOST_SORTED_BY_INSERTION) sortByInsertion(words, starts, first, past)
      else if (hasWords) ties.push({ from: first, to: past, depth: depth + 1 })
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
