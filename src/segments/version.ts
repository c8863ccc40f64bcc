// A version is what a key held from some time on. In memory and in files it is these bytes, with numbers little-endian:
//
//   u16 key length | f64 time in ms | key | row as JSON, or nothing for a delete
//
// Versions are ordered by key, bytewise, and then from the newest to the oldest.

import { ByteWriter } from '../support/bytes.ts'
import { LIMITS } from '../support/limits.ts'

export const VERSION_HEADER_BYTES = 10

export function keyEndAt(view: DataView, at: number): number {
  return at + VERSION_HEADER_BYTES + view.getUint16(at, true)
}

export function timeMsAt(view: DataView, at: number): number {
  return view.getFloat64(at + 2, true)
}

/** The caller then appends the key and the row. */
export function writeVersionHeader(out: ByteWriter, keyBytes: number, timeMs: number): void {
  const at = out.reserve(VERSION_HEADER_BYTES)
  out.view.setUint16(at, keyBytes, true)
  out.view.setFloat64(at + 2, timeMs, true)
}

/** Compares the keys of the versions that start at these places. */
export function compareKeys(a: DataView, aAt: number, b: DataView, bAt: number): number {
  const aLength = a.getUint16(aAt, true)
  const bLength = b.getUint16(bAt, true)
  const end = VERSION_HEADER_BYTES + Math.min(aLength, bLength)
  let i = VERSION_HEADER_BYTES
  for (; i + 4 <= end; i += 4) {
    const aWord = a.getUint32(aAt + i)
    const bWord = b.getUint32(bAt + i)
    if (aWord !== bWord) return aWord < bWord ? -1 : 1
  }
  for (; i < end; i++) {
    const difference = a.getUint8(aAt + i) - b.getUint8(bAt + i)
    if (difference !== 0) return difference
  }
  return aLength - bLength
}

/** A place in the order of versions: just before what a key held at a time. It lies at 0 as a version without a row. */
export class Place extends ByteWriter {
  set(key: Uint8Array, timeMs: number): this {
    // One byte past the longest key already decides its order among them all.
    const fitting = key.length > LIMITS.keyBytes ? key.subarray(0, LIMITS.keyBytes + 1) : key
    this.length = 0
    writeVersionHeader(this, fitting.length, timeMs)
    this.buffer(fitting)
    return this
  }

  /** Takes the key of the version that starts at `at`. */
  setFrom(view: DataView, at: number, timeMs: number): this {
    this.length = 0
    this.range(view, at, keyEndAt(view, at))
    this.view.setFloat64(2, timeMs, true)
    return this
  }

  get timeMs(): number {
    return timeMsAt(this.view, 0)
  }

  isAfter(view: DataView, at: number): boolean {
    const order = compareKeys(view, at, this.view, 0)
    return order < 0 || (order === 0 && timeMsAt(view, at) > this.timeMs)
  }

  hasKeyOf(view: DataView, at: number): boolean {
    return compareKeys(view, at, this.view, 0) === 0
  }
}
