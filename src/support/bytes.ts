// The hot path reads and writes ranges of large buffers through DataViews: slicing a Buffer costs more than
// handling a short row does.

/** Past this length one native call beats a loop of words. */
const NATIVE_FROM_BYTES = 256

export function viewOf(bytes: Uint8Array): DataView {
  return new DataView(bytes.buffer, bytes.byteOffset, bytes.byteLength)
}

/** Shares the view's memory. */
export function sliceOf(view: DataView, start: number, end: number): Buffer {
  return Buffer.from(view.buffer, view.byteOffset + start, end - start)
}

/** The ranges may overlap only if the bytes move towards the start. */
export function copyBytes(from: DataView, start: number, length: number, to: DataView, at: number): void {
  if (length >= NATIVE_FROM_BYTES) {
    const source = new Uint8Array(from.buffer, from.byteOffset + start, length)
    new Uint8Array(to.buffer, to.byteOffset + at, length).set(source)
    return
  }
  if (length < 4) {
    for (let i = 0; i < length; i++) to.setUint8(at + i, from.getUint8(start + i))
    return
  }
  // The last word may cover bytes of the one before, which spares a loop of single bytes.
  const last = length - 4
  const lastWord = from.getInt32(start + last, true)
  for (let i = 0; i < last; i += 4) to.setInt32(at + i, from.getInt32(start + i, true), true)
  to.setInt32(at + last, lastWord, true)
}

export function equalBytes(a: DataView, aStart: number, b: DataView, bStart: number, length: number): boolean {
  if (length >= NATIVE_FROM_BYTES)
    return sliceOf(a, aStart, aStart + length).equals(sliceOf(b, bStart, bStart + length))
  if (length < 4) {
    for (let i = 0; i < length; i++) if (a.getUint8(aStart + i) !== b.getUint8(bStart + i)) return false
    return true
  }
  const last = length - 4
  for (let i = 0; i < last; i += 4) if (a.getInt32(aStart + i, true) !== b.getInt32(bStart + i, true)) return false
  return a.getInt32(aStart + last, true) === b.getInt32(bStart + last, true)
}

/** One step of the hash. MAP's index stores its results, so it is part of the state's format. */
export function mixHash(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, 0x9e3779b1)
  return product ^ (product >>> 15)
}

export const HASH_SEED = 0x2545f491

/** Mixes each whole word, and then the zero to three bytes left as one more. */
export function hashBytes(view: DataView, start: number, end: number): number {
  let hash = HASH_SEED
  let at = start
  for (; at + 4 <= end; at += 4) hash = mixHash(hash, view.getInt32(at, true))
  let rest = 0
  for (let shift = 0; at < end; at++, shift += 8) rest |= view.getUint8(at) << shift
  return mixHash(hash, rest)
}

export const LONGEST_VARINT_BYTES = 8

/** Writes a non-negative safe integer, seven bits a byte, the lowest first, and gives where it ends. */
export function putVarint(bytes: Buffer, start: number, value: number): number {
  if (value >= 0x80) return putLongVarint(bytes, start, value)
  bytes[start] = value
  return start + 1
}

function putLongVarint(bytes: Buffer, start: number, value: number): number {
  let at = start
  let rest = value
  for (; rest > 0x7fffffff; rest = Math.floor(rest / 0x80)) bytes[at++] = (rest & 0x7f) | 0x80
  let small = rest | 0
  for (; small > 0x7f; small >>= 7) bytes[at++] = (small & 0x7f) | 0x80
  bytes[at] = small
  return at + 1
}

/** A growing buffer. `bytes` and `view` are replaced when it grows, so read them after writing. */
export class ByteWriter {
  bytes: Buffer
  view: DataView
  length = 0

  constructor(capacityBytes = 256) {
    this.bytes = Buffer.allocUnsafeSlow(capacityBytes)
    this.view = viewOf(this.bytes)
  }

  /** Adds `count` bytes for the caller to fill, and gives their start. */
  reserve(count: number): number {
    const start = this.length
    this.length = start + count
    if (this.length > this.bytes.length) this.#grow(start)
    return start
  }

  #grow(usedBytes: number): void {
    const grown = Buffer.allocUnsafeSlow(Math.max(this.length, this.bytes.length * 2))
    this.bytes.copy(grown, 0, 0, usedBytes)
    this.bytes = grown
    this.view = viewOf(grown)
  }

  byte(value: number): void {
    const at = this.reserve(1)
    this.bytes[at] = value
  }

  /** Little-endian. */
  int32(value: number): void {
    const at = this.reserve(4)
    this.view.setInt32(at, value, true)
  }

  varint(value: number): void {
    const at = this.reserve(LONGEST_VARINT_BYTES)
    this.length = putVarint(this.bytes, at, value)
  }

  range(from: DataView, start: number, end: number): void {
    const at = this.reserve(end - start)
    copyBytes(from, start, end - start, this.view, at)
  }

  buffer(from: Uint8Array): void {
    const at = this.reserve(from.length)
    this.bytes.set(from, at)
  }

  text(value: string): void {
    const at = this.reserve(Buffer.byteLength(value))
    this.bytes.write(value, at)
  }

  /** What was written, valid until the next write. */
  written(): Buffer {
    return this.bytes.subarray(0, this.length)
  }

  copy(): Buffer {
    return Buffer.from(this.written())
  }
}

/** Reads what `putVarint` wrote. */
export class VarintReader {
  readonly #view: DataView
  at: number

  constructor(view: DataView, at: number) {
    this.#view = view
    this.at = at
  }

  next(): number {
    let value = 0
    for (let scale = 1; ; scale *= 0x80) {
      const byte = this.#view.getUint8(this.at++)
      value += (byte & 0x7f) * scale
      if (byte < 0x80) return value
    }
  }
}
