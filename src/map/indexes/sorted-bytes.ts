import type { ByteWriter } from '../../support/bytes.ts'
import { compareRecords, type Marked, markedAt, Records, sortRecords, wordsIn } from './records.ts'

const MOST_PAGE_WORDS = 2048
/** What V8 takes for a page's objects. */
const PAGE_BYTES = 250
const GROWTH = 1.125
/** Changes may wait until they take as much memory as the pages, within these bounds. */
const LEAST_WAITING_WORDS = 2 ** 14
const MOST_WAITING_WORDS = 1_000_000
const [DELETE, ADD] = [0, 1]

const merged = new Records()

/**
 * An ordered set of byte strings off the JS heap, each with a mark below 256. Changes wait, and are then sorted and merged
 * into the pages together. Made one by one, each misses the processor's cache many times, and they take as long as all
 * the rest of a sink.
 */
export class SortedBytes {
  /** In order. None is empty. */
  readonly #pages: Records[] = []
  #pageBytes = 0
  /** Each record has ADD or DELETE before it. */
  #waiting = new Records()
  #waitingCount = 0

  get sizeBytes(): number {
    return this.#pageBytes + this.#waiting.words.byteLength
  }

  add(bytes: ByteWriter, mark: number): void {
    this.#note(ADD, bytes, mark)
  }

  delete(bytes: ByteWriter, mark: number): void {
    this.#note(DELETE, bytes, mark)
  }

  /** From these bytes on or, descending, those before them. Change nothing meanwhile. */
  *from(bytes: ByteWriter, isDescending = false): Generator<Marked> {
    const edge = new Records()
    edge.write(bytes, 0)
    this.settle()
    const step = isDescending ? -1 : 1
    for (let number = this.#pageOf(edge.words, 0); this.#pages[number]; number += step) {
      const { words, length } = this.#pages[number]
      const starts: number[] = []
      for (let at = 0; at < length; at += wordsIn(words[at])) {
        if (compareRecords(words, at, edge.words, 0) < 0 === isDescending) starts.push(at)
      }
      for (const start of isDescending ? starts.reverse() : starts) yield markedAt(words, start)
    }
  }

  /** Does now what the next read would have to. */
  settle(): void {
    if (this.#waitingCount === 0) return
    this.#mergeWaiting()
    this.#waiting = new Records()
  }

  #note(kind: number, bytes: ByteWriter, mark: number): void {
    const waiting = this.#waiting
    const at = waiting.reserve(1)
    waiting.words[at] = kind
    waiting.write(bytes, mark)
    this.#waitingCount++
    if (waiting.length < LEAST_WAITING_WORDS) return
    if (waiting.length >= MOST_WAITING_WORDS || 4 * waiting.length > this.#pageBytes) this.#mergeWaiting()
  }

  #mergeWaiting(): void {
    const { words } = this.#waiting
    const starts = new Int32Array(this.#waitingCount)
    for (let i = 0, at = 1; i < starts.length; i++, at += 1 + wordsIn(words[at])) starts[i] = at
    sortRecords(words, starts)
    for (let first = 0; first < starts.length; ) {
      const number = this.#pageOf(words, starts[first])
      const next = this.#pages[number + 1]?.words
      let past = first + 1
      while (past < starts.length && (!next || compareRecords(words, starts[past], next, 0) < 0)) past++
      merge(this.#pages[number] ?? new Records(), words, starts.subarray(first, past))
      this.#replaceWithMerged(number)
      first = past
    }
    this.#waiting.length = 0
    this.#waitingCount = 0
  }

  #replaceWithMerged(number: number): void {
    const old: Records | undefined = this.#pages[number]
    const { words, length } = merged
    if (old && length <= old.words.length && 2 * length > old.words.length) {
      old.assign(words.subarray(0, length))
      return
    }
    const pages: Records[] = []
    const wordsAPage = length / Math.ceil(length / MOST_PAGE_WORDS)
    for (let start = 0, end = 0; start < length; start = end) {
      if (length - start <= wordsAPage) end = length
      while (end < length && end - start < wordsAPage) end += wordsIn(words[end])
      const page = new Records(Math.ceil(GROWTH * (end - start)))
      page.assign(words.subarray(start, end))
      pages.push(page)
      this.#pageBytes += bytesOf(page)
    }
    if (old) this.#pageBytes -= bytesOf(old)
    this.#pages.splice(number, 1, ...pages)
  }

  /** The last page that starts with no greater record, or else the first. */
  #pageOf(words: Int32Array, start: number): number {
    let low = 0
    for (let high = this.#pages.length - 1; low < high; ) {
      const middle = (low + high + 1) >> 1
      if (compareRecords(this.#pages[middle].words, 0, words, start) <= 0) low = middle
      else high = middle - 1
    }
    return low
  }
}

function bytesOf(page: Records): number {
  return PAGE_BYTES + page.words.byteLength
}

/** Leaves in `merged` what sorted changes make of a page. Of a record's changes, the last counts. */
function merge({ words, length }: Records, changes: Int32Array, starts: Int32Array): void {
  merged.length = 0
  let at = 0
  for (let i = 0; i < starts.length; i++) {
    const start = starts[i]
    if (i + 1 < starts.length && compareRecords(changes, start, changes, starts[i + 1]) === 0) continue
    const from = at
    let order = 1
    for (; at < length; at += wordsIn(words[at])) {
      order = compareRecords(words, at, changes, start)
      if (order >= 0) break
    }
    merged.copy(words, from, at)
    if (order === 0) at += wordsIn(words[at])
    if (changes[start - 1] === ADD) merged.copy(changes, start, start + wordsIn(changes[start]))
  }
  merged.copy(words, at, length)
}
