import { readNetChanges } from '../changelog/net-changes.ts'
import { ByteWriter } from '../support/bytes.ts'
import { roughlySorted } from '../support/rough-sort.ts'
import { copyVersion } from './copied-row.ts'
import type { Cursor, Run } from './run.ts'
import { compareKeys, type Place, VERSION_HEADER_BYTES, writeVersionHeader } from './version.ts'

/** Each version has its length before it. */
const LENGTH_BYTES = 4
const INDEX_BYTES_PER_VERSION = 8

/** The versions that are in no segment yet. They are only appended, and put in order when somebody needs that. */
export class Recent implements Run {
  fromMs = Number.POSITIVE_INFINITY
  untilMs = Number.NEGATIVE_INFINITY
  readonly #versions = new ByteWriter(0)
  /** Where versions start, in their order. It is replaced and never changed, so a cursor keeps its moment. */
  #sorted = new Uint32Array(0)
  #unsorted: number[] = []

  get sizeBytes(): number {
    return this.#versions.length + INDEX_BYTES_PER_VERSION * (this.#sorted.length + this.#unsorted.length)
  }

  /** Takes a commit's net changes. Times must not decrease. */
  add(changes: Buffer, timeMs: number): void {
    const out = this.#versions
    for (const { view, keyStart, keyEnd, rowStart, end } of readNetChanges(changes)) {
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
    const keys = {
      view: () => view,
      start: (at: number) => at + VERSION_HEADER_BYTES,
      length: (at: number) => view.getUint16(at, true),
    }
    // After the rough sort the exact one has little left to do.
    const added = roughlySorted(this.#unsorted, keys).toSorted((a, b) => compareKeys(view, a, view, b) || b - a)
    const old = this.#sorted
    const merged = new Uint32Array(old.length + added.length)
    let taken = 0
    added.forEach((at, i) => {
      const until = firstNot(old, taken, (other) => compareKeys(view, other, view, at) < 0)
      if (until > taken) merged.set(old.subarray(taken, until), taken + i)
      merged[until + i] = at
      taken = until
    })
    merged.set(old.subarray(taken), taken + added.length)
    this.#sorted = merged
    this.#unsorted = []
    return merged
  }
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
    return this.#goTo(this.#index + 1)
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
