// A record batch, Kafka's message format 2. Numbers are big-endian.
//
//   i64 base offset | i32 length of the rest | i32 leader epoch | i8 magic | u32 CRC-32C of the rest
//   i16 attributes | i32 last offset's delta | i64 first time | i64 latest time
//   i64 producer id | i16 producer epoch | i32 base sequence | i32 record count | records, compressed as one
//
// A record's numbers are zigzag varints, and a length of -1 is null:
//
//   length of the rest | i8 attributes | time delta | offset delta | key length | key | value length | value
//   header count | (name length | name | value length | value)...

import { crc32c } from '../../../src/support/checksums.ts'
import { Refusal } from '../client/errors.ts'
import type { AbortedTransaction } from '../client/fetch.ts'
import { readInt64 } from '../client/wire.ts'

/** Where each field of the header lies. */
export const AT = {
  length: 8,
  leaderEpoch: 12,
  magic: 16,
  crc: 17,
  attributes: 21,
  lastOffsetDelta: 23,
  firstTime: 27,
  latestTime: 35,
  producerId: 43,
  producerEpoch: 51,
  baseSequence: 53,
  count: 57,
  records: 61,
} as const

export const MAGIC = 2
export const TRANSACTIONAL = 0x10
const CONTROL = 0x20
const CODEC_MASK = 0x07

export class DamagedBatch extends Error {}

export function checksumOf(batch: Buffer): number {
  return crc32c(batch.subarray(AT.attributes))
}

export class RecordBatch {
  /** With the header. */
  readonly bytes: Buffer
  readonly baseOffset: number
  /** Compaction leaves this as it was, even where it takes every record. */
  readonly nextOffset: number
  readonly leaderEpoch: number
  readonly count: number
  readonly #attributes: number

  constructor(bytes: Buffer) {
    this.bytes = bytes
    this.baseOffset = readInt64(bytes, 0)
    this.nextOffset = this.baseOffset + bytes.readInt32BE(AT.lastOffsetDelta) + 1
    this.leaderEpoch = bytes.readInt32BE(AT.leaderEpoch)
    this.count = bytes.readInt32BE(AT.count)
    this.#attributes = bytes.readInt16BE(AT.attributes)
  }

  get codec(): number {
    return this.#attributes & CODEC_MASK
  }

  get producerId(): number {
    return readInt64(this.bytes, AT.producerId)
  }

  get isTransactional(): boolean {
    return (this.#attributes & TRANSACTIONAL) !== 0
  }

  /** Whether the broker wrote it, as against a producer. */
  get isControl(): boolean {
    return (this.#attributes & CONTROL) !== 0
  }

  /** How it ends its producer's transaction, if it does. */
  get marker(): 'abort' | 'commit' | undefined {
    if (!this.isControl || this.count === 0) return undefined
    // Five varints lead to the key, which is an i16 version and an i16 type.
    let at: number = AT.records
    for (let passed = 0; passed < 5; at++) if (this.bytes.readUInt8(at) < 0x80) passed++
    return (['abort', 'commit'] as const)[this.bytes.readInt16BE(at + 2)]
  }
}

/** The whole batches among fetched bytes, each checked against its CRC. `place` names the partition in errors. */
export function splitBatches(records: Buffer, place: string): RecordBatch[] {
  const batches: RecordBatch[] = []
  for (let at = 0; at + AT.magic < records.length; ) {
    const end = at + AT.leaderEpoch + records.readInt32BE(at + AT.length)
    const magic = records[at + AT.magic]
    if (magic < MAGIC) {
      const cause = `${place}:${readInt64(records, at)} is in the message format of Kafka before 0.11`
      throw new Refusal(`${cause}. Copy the topic to a new one, which converts it.`)
    }
    if (end > records.length) break
    const bytes = records.subarray(at, Math.max(at, end))
    if (magic !== MAGIC || bytes.length < AT.records || checksumOf(bytes) !== bytes.readUInt32BE(AT.crc)) {
      throw new DamagedBatch(`the record batch at ${place}:${readInt64(records, at)} fails its checksum`)
    }
    batches.push(new RecordBatch(bytes))
    at = end
  }
  return batches
}

/** The batches whose records a read_committed reader sees. `aborted` must come from the same fetch. */
export function committedBatches(
  batches: readonly RecordBatch[],
  aborted: readonly AbortedTransaction[],
): RecordBatch[] {
  const coming = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset)
  const aborting = new Set<number>()
  return batches.filter((batch) => {
    for (let next = coming.at(-1); next && next.firstOffset < batch.nextOffset; next = coming.at(-1)) {
      aborting.add(next.producerId)
      coming.pop()
    }
    if (batch.marker === 'abort') aborting.delete(batch.producerId)
    return !batch.isControl && batch.count > 0 && !(batch.isTransactional && aborting.has(batch.producerId))
  })
}
