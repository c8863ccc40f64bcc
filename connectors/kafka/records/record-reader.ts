import { ABSENT, type Header, type Message, type Partition } from '../../../src/changelog/message.ts'
import { messageOf } from '../../../src/support/errors.ts'
import { Refusal } from '../client/errors.ts'
import { describePartition } from '../client/metadata.ts'
import { AT, type RecordBatch } from './batch.ts'
import { CODEC_NAMES, type Codec, loadCodec } from './codecs.ts'

class KafkaMessage implements Message {
  readonly origin: Partition
  readonly offset: number
  readonly bytes: Buffer
  readonly keyStart: number
  readonly keyEnd: number
  readonly valueStart: number
  readonly valueEnd: number
  readonly fault: string | undefined
  readonly #headersAt: number

  constructor(
    origin: Partition,
    offset: number,
    bytes: Buffer,
    keyStart: number,
    keyLength: number,
    valueStart: number,
    valueLength: number,
    fault: string | undefined,
  ) {
    this.origin = origin
    this.offset = offset
    this.bytes = bytes
    this.keyStart = keyLength < 0 ? ABSENT : keyStart
    this.keyEnd = keyLength < 0 ? ABSENT : keyStart + keyLength
    this.valueStart = valueLength < 0 ? ABSENT : valueStart
    this.valueEnd = valueLength < 0 ? ABSENT : valueStart + valueLength
    this.fault = fault
    this.#headersAt = valueLength < 0 ? valueStart : valueStart + valueLength
  }

  headers(): readonly Header[] {
    const headers: Header[] = []
    if (this.fault !== undefined) return headers
    const fields = new FieldReader(this.bytes, this.#headersAt)
    for (let left = fields.number(); left > 0 && fields.at < this.bytes.length; left--) {
      headers.push([fields.sized()?.toString() ?? '', fields.sized()])
    }
    return headers
  }
}

class FieldReader {
  readonly bytes: Buffer
  at: number

  constructor(bytes: Buffer, at: number) {
    this.bytes = bytes
    this.at = at
  }

  /** A zigzag varint of 32 bits. Past the end it gives 0 and moves on, so callers check `at` once afterwards. */
  number(): number {
    let byte = this.bytes[this.at++]
    let value = byte & 0x7f
    for (let shift = 7; byte >= 0x80; shift += 7) {
      byte = this.bytes[this.at++]
      value |= (byte & 0x7f) << shift
    }
    return (value >>> 1) ^ -(value & 1)
  }

  sized(): Buffer | null {
    const length = this.number()
    if (length < 0) return null
    this.at += length
    return this.bytes.subarray(this.at - length, this.at)
  }
}

/** The codec that each number in these batches stands for. */
export async function codecsOf(batches: readonly RecordBatch[]): Promise<(Codec | undefined)[]> {
  const used = new Set(batches.map((batch) => batch.codec))
  return Promise.all(CODEC_NAMES.map((name, number) => (used.has(number) ? loadCodec(name) : undefined)))
}

/** Takes a batch's records, some at a time. What it cannot read becomes one message with a fault, and ends the batch. */
export class RecordReader {
  readonly #batch: RecordBatch
  readonly #origin: Partition
  readonly #fromOffset: number
  readonly #codec: Codec | undefined
  #fields: FieldReader | undefined
  #left: number

  /** A fetch gives whole batches, so records before `fromOffset` are passed over. */
  constructor(batch: RecordBatch, codec: Codec | undefined, origin: Partition, fromOffset: number) {
    this.#batch = batch
    this.#codec = codec
    this.#origin = origin
    this.#fromOffset = fromOffset
    this.#left = batch.count
  }

  get isDone(): boolean {
    return this.#left <= 0
  }

  /** Appends messages until they pass `maxBytes`, and gives the bytes that they take. */
  read(messages: Message[], maxBytes: number): number {
    try {
      if (!this.#codec) throw new Error(`its compression, number ${this.#batch.codec}, is unknown`)
      this.#fields ??= new FieldReader(this.#codec.decompress(this.#batch.bytes.subarray(AT.records)), 0)
      return this.#readRecords(this.#fields, messages, maxBytes)
    } catch (error) {
      const { bytes, baseOffset, nextOffset } = this.#batch
      const fault = `the record batch of offsets ${baseOffset} to ${nextOffset - 1} cannot be read: ${messageOf(error)}`
      this.#left = 0
      // At the last offset, so that to pass this message is to pass the batch.
      messages.push(new KafkaMessage(this.#origin, nextOffset - 1, bytes, 0, -1, 0, bytes.length, fault))
      return bytes.length
    }
  }

  #readRecords(fields: FieldReader, messages: Message[], maxBytes: number): number {
    const { bytes, at: start } = fields
    const { baseOffset, nextOffset } = this.#batch
    for (; this.#left > 0 && fields.at - start < maxBytes; this.#left--) {
      const end = fields.number() + fields.at
      fields.at++ // attributes
      fields.number() // time delta
      const offset = baseOffset + fields.number()
      const keyLength = fields.number()
      const keyStart = fields.at
      if (keyLength > 0) fields.at += keyLength
      const valueLength = fields.number()
      const valueStart = fields.at
      const isWhole = valueStart + Math.max(valueLength, 0) < end && end <= bytes.length
      if (!isWhole || offset < baseOffset || offset >= nextOffset) throw new Error('a record is malformed')
      fields.at = end
      if (offset < this.#fromOffset) continue
      messages.push(
        new KafkaMessage(this.#origin, offset, bytes, keyStart, keyLength, valueStart, valueLength, undefined),
      )
    }
    return fields.at - start
  }
}

/** All of a batch's messages from an offset on, for readers that have no `on-error`. */
export async function readMessages(batch: RecordBatch, origin: Partition, fromOffset: number): Promise<Message[]> {
  const messages: Message[] = []
  const codecs = await codecsOf([batch])
  new RecordReader(batch, codecs[batch.codec], origin, fromOffset).read(messages, Number.POSITIVE_INFINITY)
  const fault = messages.at(-1)?.fault
  if (fault !== undefined) throw new Refusal(`In ${describePartition(origin)}, ${fault}.`)
  return messages
}
