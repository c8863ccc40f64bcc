// The field encodings of Kafka's protocol, for the requests that we write ourselves. Numbers are big-endian. In a
// "flexible" version lengths are varints, one too high so that zero is null, and each structure ends in tagged fields.

import { ByteWriter, VarintReader, viewOf } from '../../../src/support/bytes.ts'

/** What a broker that has no topic ids is taken to say. */
export const NO_TOPIC_ID = 'AAAAAAAAAAAAAAAAAAAAAA'

export class WireWriter {
  isFlexible: boolean
  readonly #parts: Buffer[] = []
  #out = new ByteWriter()

  constructor(isFlexible: boolean) {
    this.isFlexible = isFlexible
  }

  int8(value: number): this {
    return this.#integer(value, 1)
  }

  int16(value: number): this {
    return this.#integer(value, 2)
  }

  int32(value: number): this {
    return this.#integer(value, 4)
  }

  int64(value: number): this {
    return this.int32(Math.floor(value / 2 ** 32)).int32(value | 0)
  }

  uuid(id: string): this {
    this.#out.buffer(Buffer.from(id, 'base64url'))
    return this
  }

  string(value: string | undefined): this {
    this.#length(value === undefined ? -1 : Buffer.byteLength(value), 2)
    this.#out.text(value ?? '')
    return this
  }

  /** The value is not copied, so it must stay as it is until it has been sent. */
  bytes(value: Buffer): this {
    this.#length(value.length, 4)
    this.#parts.push(this.#out.written(), value)
    this.#out = new ByteWriter()
    return this
  }

  structures<Item>(items: readonly Item[], write: (item: Item) => void): this {
    this.#length(items.length, 4)
    for (const item of items) {
      write(item)
      this.noTags()
    }
    return this
  }

  noTags(): this {
    return this.isFlexible ? this.int8(0) : this
  }

  written(): Buffer[] {
    return [...this.#parts, this.#out.written()]
  }

  #integer(value: number, size: number): this {
    const at = this.#out.reserve(size)
    this.#out.bytes.writeIntBE(value, at, size)
    return this
  }

  #length(length: number, fixedSize: number): void {
    if (this.isFlexible) this.#out.varint(length + 1)
    else this.#integer(length, fixedSize)
  }
}

export function readInt64(bytes: Buffer, at: number): number {
  return bytes.readInt32BE(at) * 2 ** 32 + bytes.readUInt32BE(at + 4)
}

export class WireReader {
  readonly #bytes: Buffer
  readonly #cursor: VarintReader
  readonly #isFlexible: boolean

  constructor(bytes: Buffer, isFlexible: boolean) {
    this.#bytes = bytes
    this.#cursor = new VarintReader(viewOf(bytes), 0)
    this.#isFlexible = isFlexible
  }

  /** Gives where the skipped bytes start. */
  skip(count: number): number {
    const start = this.#cursor.at
    if (start + count > this.#bytes.length) throw new Error("a broker's answer ends too soon")
    this.#cursor.at += count
    return start
  }

  int16(): number {
    return this.#bytes.readInt16BE(this.skip(2))
  }

  int32(): number {
    return this.#bytes.readInt32BE(this.skip(4))
  }

  int64(): number {
    return readInt64(this.#bytes, this.skip(8))
  }

  /** Spelled as Kafka's tools spell it. */
  uuid(): string {
    return this.#take(16).toString('base64url')
  }

  /** Null reads as empty, here and below. */
  string(): string {
    return this.#take(this.#length(2)).toString()
  }

  /** Shares the answer's memory. */
  bytes(): Buffer {
    return this.#take(this.#length(4))
  }

  skipInt32s(): void {
    this.skip(4 * this.#length(4))
  }

  array<Item>(read: () => Item): Item[] {
    const items: Item[] = []
    for (let left = this.#length(4); left > 0; left--) items.push(read())
    return items
  }

  structures<Item>(read: () => Item): Item[] {
    return this.array(() => {
      const item = read()
      this.tags()
      return item
    })
  }

  /** Takes the tagged fields that end a structure, and gives the wanted one. */
  tags(wanted = -1): Buffer | undefined {
    let found: Buffer | undefined
    for (let left = this.#isFlexible ? this.#cursor.next() : 0; left > 0; left--) {
      const tag = this.#cursor.next()
      const field = this.#take(this.#cursor.next())
      if (tag === wanted) found = field
    }
    return found
  }

  #take(count: number): Buffer {
    const start = this.skip(count)
    return this.#bytes.subarray(start, start + count)
  }

  #length(fixedSize: number): number {
    const length = this.#isFlexible ? this.#cursor.next() - 1 : this.#bytes.readIntBE(this.skip(fixedSize), fixedSize)
    return Math.max(length, 0)
  }
}

export interface OwnRequest<Answer> {
  readonly apiName: string
  readonly apiKey: number
  readonly apiVersion: number
  readonly isFlexible: boolean
  write(out: WireWriter): void
  /** kafkajs holds later requests back for as long as a quota asks. */
  read(from: WireReader): Answer & { readonly clientSideThrottleTime: number }
}

/** The whole frame, in parts. kafkajs would copy a request three times over, which costs more than sending it. */
export function frameOf(own: OwnRequest<unknown>, correlationId: number, clientId: string): Buffer[] {
  const out = new WireWriter(false)
    .int32(0)
    .int16(own.apiKey)
    .int16(own.apiVersion)
    .int32(correlationId)
    .string(clientId)
  // A flexible header only adds tagged fields.
  out.isFlexible = own.isFlexible
  own.write(out.noTags())
  const parts = out.noTags().written()
  parts[0].writeInt32BE(parts.reduce((sum, { length }) => sum + length, -4))
  return parts
}

export function answerIn<Answer>(own: OwnRequest<Answer>, payload: Buffer): ReturnType<OwnRequest<Answer>['read']> {
  const from = new WireReader(payload, own.isFlexible)
  from.tags()
  return own.read(from)
}
