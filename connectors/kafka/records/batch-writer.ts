import type { Header } from '../../../src/changelog/message.ts'
import { ByteWriter, copyBytes, viewOf } from '../../../src/support/bytes.ts'
import { AT, checksumOf, MAGIC, TRANSACTIONAL } from './batch.ts'
import { CODEC_NAMES, type Codec, type CodecName } from './codecs.ts'

/** Bytes in a larger buffer. Hot paths point one such object at each record in turn. */
export interface Span {
  view: DataView
  start: number
  end: number
}

export function spanOf(bytes: Buffer): Span {
  return { view: viewOf(bytes), start: 0, end: bytes.length }
}

export interface Compression {
  readonly name: CodecName
  readonly codec: Codec
}

/** A batch that lacks only what `stamp` adds. */
export interface SealedBatch {
  readonly bytes: Buffer
  readonly count: number
}

/** A transactional producer, and the sequence of the batch's first record. */
export interface Authorship {
  readonly producerId: bigint
  readonly producerEpoch: number
  readonly sequence: number
}

/** Gives an empty buffer, of about this size or more. */
export type Allocate = (bytes: number) => ByteWriter

const NO_HEADERS = spanOf(Buffer.of(0))

/** Packs one partition's records into batches. A batch passes `maxBytes` only if it holds a single record. */
export class BatchWriter {
  readonly #maxBytes: number
  readonly #compression: Compression
  readonly #sealed: SealedBatch[] = []
  readonly #allocate: Allocate
  #out: ByteWriter
  #count = 0

  constructor(
    maxBytes: number,
    compression: Compression,
    expectedBytes = 0,
    allocate: Allocate = (bytes) => new ByteWriter(bytes),
  ) {
    this.#allocate = allocate
    this.#maxBytes = maxBytes
    this.#compression = compression
    this.#out = allocate(Math.min(maxBytes, AT.records + expectedBytes))
    this.#out.reserve(AT.records)
  }

  add(key: Span | undefined, value: Span | undefined, headers?: readonly Header[]): void {
    const tail = headers ? spanOf(encodeHeaders(headers)) : NO_HEADERS
    const fieldBytes = 2 + sizedBytes(key) + sizedBytes(value) + tail.end
    // Ten bytes hold the two varints that are not counted yet.
    if (this.#count > 0 && this.#out.length + fieldBytes + 10 > this.#maxBytes) this.#seal(this.#maxBytes)
    const offsetDelta = this.#count++
    const length = fieldBytes + varintBytes(offsetDelta)
    let at = this.#out.reserve(varintBytes(length) + length)
    const to = this.#out.view
    at = putVarint(to, at, length)
    to.setInt16(at, 0) // attributes and time delta
    at = putVarint(to, at + 2, offsetDelta)
    put(to, putSized(to, putSized(to, at, key), value), tail)
  }

  finish(): SealedBatch[] {
    if (this.#count > 0) this.#seal(AT.records)
    return this.#sealed
  }

  #seal(nextCapacityBytes: number): void {
    const plain = this.#out.written()
    const packed = this.#compression.codec.compress(plain.subarray(AT.records))
    const isSmaller = AT.records + packed.length < plain.length
    const bytes = isSmaller ? Buffer.concat([plain.subarray(0, AT.records), packed]) : plain
    const now = BigInt(Date.now())
    bytes.fill(0xff, 0, AT.records).fill(0, 0, AT.length) // -1 stands for no leader epoch and no producer
    bytes.writeInt32BE(bytes.length - AT.leaderEpoch, AT.length)
    bytes.writeInt8(MAGIC, AT.magic)
    bytes.writeInt16BE(isSmaller ? CODEC_NAMES.indexOf(this.#compression.name) : 0, AT.attributes)
    bytes.writeInt32BE(this.#count - 1, AT.lastOffsetDelta)
    bytes.writeBigInt64BE(now, AT.firstTime)
    bytes.writeBigInt64BE(now, AT.latestTime)
    bytes.writeInt32BE(this.#count, AT.count)
    this.#sealed.push({ bytes, count: this.#count })
    this.#out = this.#allocate(nextCapacityBytes)
    this.#out.reserve(AT.records)
    this.#count = 0
  }
}

/** Finishes a batch in place, as part of a transaction or of none. */
export function stamp({ bytes }: SealedBatch, author: Authorship | undefined): Buffer {
  if (author) {
    bytes.writeInt16BE(bytes.readInt16BE(AT.attributes) | TRANSACTIONAL, AT.attributes)
    bytes.writeBigInt64BE(author.producerId, AT.producerId)
    bytes.writeInt16BE(author.producerEpoch, AT.producerEpoch)
    bytes.writeInt32BE(author.sequence, AT.baseSequence)
  }
  bytes.writeUInt32BE(checksumOf(bytes), AT.crc)
  return bytes
}

/** Of a number that is not negative, once zigzag has doubled it. */
function varintBytes(value: number): number {
  return (((32 - Math.clz32(value)) / 7) | 0) + 1
}

function sizedBytes(span: Span | undefined): number {
  return span ? varintBytes(span.end - span.start) + span.end - span.start : 1
}

/** Each of these writes at `at`, in room that is reserved, and gives where it ended. */
function putVarint(to: DataView, at: number, value: number): number {
  let next = at
  let rest = (value << 1) ^ (value >> 31)
  for (; rest > 0x7f; rest >>>= 7) to.setUint8(next++, rest | 0x80)
  to.setUint8(next, rest)
  return next + 1
}

function put(to: DataView, at: number, { view, start, end }: Span): number {
  copyBytes(view, start, end - start, to, at)
  return at + end - start
}

function putSized(to: DataView, at: number, span: Span | undefined): number {
  return span ? put(to, putVarint(to, at, span.end - span.start), span) : putVarint(to, at, -1)
}

function encodeHeaders(headers: readonly Header[]): Buffer {
  const spans = headers.flatMap(([name, value]) => [spanOf(Buffer.from(name)), value ? spanOf(value) : undefined])
  const bytes = Buffer.allocUnsafe(spans.reduce((sum, span) => sum + sizedBytes(span), varintBytes(headers.length)))
  const to = viewOf(bytes)
  spans.reduce((at, span) => putSized(to, at, span), putVarint(to, 0, headers.length))
  return bytes
}
