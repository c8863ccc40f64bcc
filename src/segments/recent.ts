import { NetChange } from '../changelog/net-changes.ts'
import { SortedKeys } from '../state/sorted-keys.ts'
import { ByteWriter, viewOf } from '../support/bytes.ts'
import { copyVersion } from './copied-row.ts'
import type { Cursor, Run } from './run.ts'
import { compareKeys, keyEndAt, type Place, VERSION_HEADER_BYTES, writeVersionHeader } from './version.ts'

/** Each version has its length before it. */
const LENGTH_BYTES = 4
const INDEX_BYTES_PER_VERSION = 8
const TOUCHED_VERSIONS = 32

/** The versions that are in no segment yet. They are only appended, and put in order when somebody needs that. */
export class Recent implements Run {
  fromMs = Number.POSITIVE_INFINITY
  untilMs = Number.NEGATIVE_INFINITY
  readonly #versions = new ByteWriter(0)
  readonly #expectedBytes: number
  /** Where versions start, in their order. It is replaced and never changed, so a cursor keeps its moment. */
  #sorted: Uint32Array = new Uint32Array(0)
  #unsorted: number[] = []

  /** Room for `expectedBytes` spares the copies of growing. It is taken at the first change, so a quiet table holds none. */
  constructor(expectedBytes = 0) {
    this.#expectedBytes = expectedBytes
  }

  get sizeBytes(): number {
    return this.#versions.length + INDEX_BYTES_PER_VERSION * (this.#sorted.length + this.#unsorted.length)
  }

  /** Takes a commit's net changes. Times must not decrease. */
  add(changes: Buffer, timeMs: number): void {
    const out = this.#versions
    if (out.length === 0) out.length = out.reserve(this.#expectedBytes)
    const view = viewOf(changes)
    for (let at = 0; at < changes.length; ) {
      const { keyStart, keyEnd, rowStart, end } = new NetChange(changes, view, at)
      at = end
      out.int32(VERSION_HEADER_BYTES + keyEnd - keyStart + end - rowStart)
      this.#unsorted.push(out.length)
      writeVersionHeader(out, keyEnd - keyStart, timeMs)
      out.range(view, keyStart, keyEnd)
      out.range(view, rowStart, end)
    }
    this.fromMs = Math.min(this.fromMs, timeMs)
    this.untilMs = timeMs
  }

  find(place: Place): Buffer | undefined {
    const { view } = this.#versions
    const cursor = new RecentCursor(view, this.#inOrder())
    return cursor.seek(place) && place.hasKeyOf(view, cursor.at)
      ? copyVersion(view, cursor.at, cursor.end).row
      : undefined
  }

  cursors(): Cursor[] {
    return [new RecentCursor(this.#versions.view, this.#inOrder())]
  }

  #inOrder(): Uint32Array {
    if (this.#unsorted.length === 0) return this.#sorted
    const { view } = this.#versions
    const added = sortVersions(view, this.#unsorted)
    this.#sorted = this.#sorted.length === 0 ? added : mergeVersions(view, this.#sorted, added)
    this.#unsorted = []
    return this.#sorted
  }
}

/** `starts` go from the oldest to the newest. */
function sortVersions(view: DataView, starts: readonly number[]): Uint32Array {
  const keys = new SortedKeys()
  const last = starts.length - 1
  for (let i = last; i >= 0; i--) keys.add(view, starts[i] + VERSION_HEADER_BYTES, keyEndAt(view, starts[i]))
  const sorted = new Uint32Array(starts.length)
  for (let rank = 0; rank <= last; rank++) sorted[rank] = starts[last - keys.indexAt(rank)]
  return sorted
}

function mergeVersions(view: DataView, older: Uint32Array, newer: Uint32Array): Uint32Array {
  const merged = new Uint32Array(older.length + newer.length)
  let taken = 0
  newer.forEach((at, i) => {
    const until = firstNot(older, taken, (other) => compareKeys(view, other, view, at) < 0)
    if (until > taken) merged.set(older.subarray(taken, until), taken + i)
    merged[until + i] = at
    taken = until
  })
  merged.set(older.subarray(taken), taken + newer.length)
  return merged
}

function firstNot(starts: Uint32Array, from: number, isBefore: (at: number) => boolean): number {
  let low = from
  for (let high = starts.length; low < high; ) {
    const middle = (low + high) >>> 1
    if (isBefore(starts[middle])) low = middle + 1
    else high = middle
  }
  return low
}

class RecentCursor implements Cursor {
  readonly view: DataView
  at = 0
  end = 0
  readonly hasDistinctKeys = false
  /** Means nothing: storing it keeps the compiler from removing the reads of `#touchAhead`. */
  warmth = 0
  readonly #starts: Uint32Array
  #index = 0

  constructor(view: DataView, starts: Uint32Array) {
    this.view = view
    this.#starts = starts
  }

  seek(place: Place): boolean {
    return this.#goTo(firstNot(this.#starts, this.#index, (at) => place.isAfter(this.view, at)))
  }

  next(): boolean {
    if (this.#index % TOUCHED_VERSIONS === 0) this.#touchAhead()
    return this.#goTo(this.#index + 1)
  }

  /** Versions lie in the order of their coming. In a short loop, the waits for their memory overlap. */
  #touchAhead(): void {
    const { view } = this
    const starts = this.#starts
    const until = Math.min(this.#index + 1 + TOUCHED_VERSIONS, starts.length)
    const lastAt = view.byteLength - 1
    for (let line = -LENGTH_BYTES; line < 3 * 64; line += 64)
      for (let i = this.#index + 1; i < until; i++) this.warmth ^= view.getUint8(Math.min(starts[i] + line, lastAt))
  }

  close(): void {}

  #goTo(index: number): boolean {
    this.#index = index
    if (index >= this.#starts.length) return false
    this.at = this.#starts[index]
    this.end = this.at + this.view.getUint32(this.at - LENGTH_BYTES, true)
    return true
  }
}
