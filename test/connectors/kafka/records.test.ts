import { createRequire } from 'node:module'
import fc from 'fast-check'
import { compressFrameSync } from 'lz4-napi'
import { compressSync } from 'snappy'
import { describe, expect, test } from 'vitest'
import { Refusal } from '../../../connectors/kafka/client/errors.ts'
import { positionAt } from '../../../connectors/kafka/reading/positions.ts'
import { Prefetch } from '../../../connectors/kafka/reading/prefetch.ts'
import {
  AT,
  checksumOf,
  committedBatches,
  DamagedBatch,
  RecordBatch,
  splitBatches,
} from '../../../connectors/kafka/records/batch.ts'
import { BatchWriter, spanOf, stamp } from '../../../connectors/kafka/records/batch-writer.ts'
import { CODEC_NAMES, LARGEST_BATCH_BYTES, loadCodec } from '../../../connectors/kafka/records/codecs.ts'
import { lz4ContentBytes } from '../../../connectors/kafka/records/frame-sizes.ts'
import { partitionOf } from '../../../connectors/kafka/records/partitioner.ts'
import { codecsOf, RecordReader, readMessages } from '../../../connectors/kafka/records/record-reader.ts'
import { keyOf, payloadOf } from '../../../src/changelog/message.ts'

// kafkajs's slow and plain code is the reference.
const reference = (path: string) => createRequire(import.meta.url)(`kafkajs/src/${path}`)
const Decoder = reference('protocol/decoder')
const decodeBatch = reference('protocol/recordBatch/v0/decoder')
const encodeBatch = reference('protocol/recordBatch/v0').RecordBatch
const encodeRecord = reference('protocol/recordBatch/record/v0')
const murmur2 = reference('producer/partitioners/default/murmur2')

const seeded = { seed: 20_260_101, numRuns: 150 }
const origin = { topic: 't', partition: 0 }
const none = { name: 'none', codec: await loadCodec('none') } as const

const bytes = fc.oneof(
  fc.uint8Array({ maxLength: 70 }).map((array) => Buffer.from(array)),
  fc.constantFrom(63, 64, 8191, 8192).map((length) => Buffer.alloc(length, 'abc')),
)
const headers = fc.dictionary(fc.stringMatching(/^[a-zé]{1,5}$/), bytes, { maxKeys: 2, noNullPrototype: true })
const records = fc.array(
  fc.record({ key: fc.option(bytes), value: fc.option(bytes), headers }, { noNullPrototype: true }),
  {
    minLength: 1,
    maxLength: 80,
    size: 'max',
  },
)

function written(list, compression: any = none, maxBytes = 2 ** 30) {
  const writer = new BatchWriter(maxBytes, compression)
  for (const { key, value, headers } of list) {
    writer.add(key ? spanOf(key) : undefined, value ? spanOf(value) : undefined, headers && Object.entries(headers))
  }
  return writer.finish()
}

const asRecord = (message) => ({
  key: keyOf(message) ?? null,
  value: payloadOf(message) ?? null,
  headers: Object.fromEntries(message.headers()),
})
const spelled = (list) =>
  JSON.stringify(list.map(({ key, value, headers }) => [key, value, headers].map((part) => hex(part))))
const hex = (part) =>
  Buffer.isBuffer(part) ? part.toString('hex') : part && Object.entries(part).map(([name, value]) => [name, hex(value)])

function batchAt(offset: number, values: string[], producerId?: number, isControl = false) {
  const list = values.map((value) => ({
    key: Buffer.of(0, 0, 0, value === 'commit' ? 1 : 0),
    value: Buffer.from(value),
  }))
  const [sealed] = written(list)
  sealed.bytes.writeBigInt64BE(BigInt(offset))
  sealed.bytes.writeInt32BE(offset, AT.leaderEpoch)
  if (isControl) sealed.bytes.writeInt16BE(0x20, AT.attributes)
  const author =
    producerId === undefined ? undefined : { producerId: BigInt(producerId), producerEpoch: 0, sequence: 0 }
  return new RecordBatch(stamp(sealed, author))
}

describe('record batches', () => {
  test('are written as the reference reads them, within their size', async () => {
    const property = fc.asyncProperty(records, fc.integer({ min: 80, max: 30_000 }), async (list, maxBytes) => {
      const read = []
      for (const sealed of written(list, none, maxBytes)) {
        expect(sealed.count === 1 || sealed.bytes.length <= maxBytes).toBe(true)
        read.push(...(await decodeBatch(new Decoder(stamp(sealed, undefined)))).records)
      }
      expect(spelled(read)).toBe(spelled(list))
    })
    await fc.assert(property, seeded)
  })

  test('are read as the reference writes them, with gaps in their offsets and far-apart times', async () => {
    const property = fc.asyncProperty(records, fc.nat(200), fc.nat(2 ** 30), async (list, skipped, timeStep) => {
      const firstOffset = 2 ** 40
      const encoded = list.map((record, i) =>
        encodeRecord({ ...record, offsetDelta: 3 * i, timestampDelta: i * timeStep }),
      )
      const { buffer } = await encodeBatch({ firstOffset, lastOffsetDelta: 3 * list.length, records: encoded })
      const [batch] = splitBatches(Buffer.concat([buffer, buffer.subarray(0, skipped % buffer.length)]), 't:0')
      const messages = await readMessages(batch, origin, firstOffset + skipped)
      const offsets = list.map((_, i) => firstOffset + 3 * i).filter((offset) => offset >= firstOffset + skipped)
      expect(messages.map(({ offset }) => offset)).toEqual(offsets)
      expect(spelled(messages.map(asRecord))).toBe(spelled(list.slice(list.length - offsets.length)))
    })
    await fc.assert(property, seeded)
  })

  test('fail their checksum at any flipped bit that it covers', () => {
    const { bytes } = batchAt(0, ['a', 'b'])
    for (let bit = 8 * AT.crc; bit < 8 * bytes.length; bit++) {
      const flipped = Buffer.from(bytes)
      flipped[bit >> 3] ^= 1 << (bit & 7)
      expect(() => splitBatches(flipped, 't:0')).toThrow(DamagedBatch)
    }
  })

  test('in an old message format are refused', () => {
    const old = Buffer.from(batchAt(0, ['a']).bytes)
    old[AT.magic] = 1
    expect(() => splitBatches(old, 't:0')).toThrow(Refusal)
  })

  test('that were malformed before their checksum give messages within bounds, or a fault that ends them', () => {
    const damage = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 4 })
    const property = fc.property(damage, (changes) => {
      const bytes = Buffer.from(batchAt(7, ['one', 'two', 'three']).bytes)
      for (const [at, byte] of changes) bytes[AT.count + (at % (bytes.length - AT.count))] = byte
      bytes.writeUInt32BE(checksumOf(bytes), AT.crc)
      const messages = []
      const reader = new RecordReader(splitBatches(bytes, 't:0')[0], none.codec, origin, 0)
      reader.read(messages, 2 ** 20)
      expect(reader.isDone).toBe(true)
      for (const message of messages) {
        expect(Math.max(message.keyEnd, message.valueEnd)).toBeLessThanOrEqual(message.bytes.length)
        expect(message.fault ? [9] : [7, 8, 9]).toContain(message.offset)
        expect(message.headers().length).toBeLessThan(bytes.length)
      }
    })
    fc.assert(property, { ...seeded, numRuns: 1000 })
  })
})

test('read_committed keeps just the committed records of any stretch of interleaved transactions', () => {
  const step = fc.tuple(fc.nat(2), fc.constantFrom('send', 'send', 'plain', 'commit', 'abort'))
  const property = fc.property(
    fc.array(step, { maxLength: 40, size: 'max' }),
    fc.nat(40),
    fc.nat(40),
    (steps, from, length) => {
      const log: RecordBatch[] = []
      const visible = new Set<number>()
      const aborted = []
      const open: number[][] = [[], [], []]
      for (const [producerId, action] of [...steps, ...open.map((_, id) => [id, 'abort'] as const)]) {
        const offset = log.length
        const isEnd = action === 'commit' || action === 'abort'
        const sent = open[producerId]
        if (isEnd && sent.length === 0) continue
        log.push(batchAt(offset, [action], action === 'plain' ? undefined : producerId, isEnd))
        if (action === 'plain') visible.add(offset)
        if (action === 'send') sent.push(offset)
        if (action === 'commit') for (const one of sent) visible.add(one)
        if (action === 'abort') aborted.push({ producerId, firstOffset: sent[0], lastOffset: offset })
        if (isEnd) sent.length = 0
      }
      const fetched = log.slice(from, from + length)
      const listed = aborted.filter(({ firstOffset, lastOffset }) => lastOffset >= from && firstOffset < from + length)
      const offsets = (batches: RecordBatch[]) => batches.map(({ baseOffset }) => baseOffset)
      expect(offsets(committedBatches(fetched, listed))).toEqual(
        offsets(fetched).filter((offset) => visible.has(offset)),
      )
    },
  )
  fc.assert(property, { ...seeded, numRuns: 500 })
})

test('positions pass exactly the messages taken, and what holds none', async () => {
  const prefetch = new Prefetch(new AbortController().signal)
  const other = { topic: 't', partition: 1 }
  const add = async (origin, fromOffset, batches, end) =>
    prefetch.add({
      origin,
      fromOffset,
      batches,
      codecs: await codecsOf(batches),
      end: positionAt(end, 99, 'id'),
      sizeBytes: 1,
    })
  await add(origin, 1, [batchAt(0, ['skipped', 'a', 'b']), batchAt(5, ['c'])], 8)
  await add(other, 0, [], 4)
  await add(other, 4, [batchAt(4, ['d'])], 6)
  const batch = await prefetch.take()

  const after = (count) =>
    Object.entries(batch.positionsAfter(count)).map(([name, at]: any) => `${name}:${at.offset}@${at.epoch}`)
  expect(batch.messages.map((message) => String(payloadOf(message)))).toEqual(['a', 'b', 'c', 'd'])
  expect([0, 1, 2, 3, 4].map(after)).toEqual([
    [],
    ['t:0:2@0'],
    ['t:0:3@0'],
    ['t:0:8@99', 't:1:4@99'],
    ['t:0:8@99', 't:1:6@99'],
  ])
})

test("keys go to the partition of the reference's murmur2", () => {
  const property = fc.property(fc.string({ unit: 'grapheme' }), fc.integer({ min: 1, max: 1000 }), (key, count) => {
    const { view, end } = spanOf(Buffer.from(`pad${key}`))
    expect(partitionOf(view, 3, end, count)).toBe((murmur2(key) & 0x7fffffff) % count)
  })
  fc.assert(property, { ...seeded, numRuns: 1000 })
})

describe.each(CODEC_NAMES.slice(1))('%s', (name) => {
  test('gives back the records that it took', async () => {
    const compression = { name, codec: await loadCodec(name) }
    const property = fc.asyncProperty(records, async (list) => {
      const [batch] = splitBatches(stamp(written(list, compression)[0], undefined), 't:0')
      expect(spelled((await readMessages(batch, origin, 0)).map(asRecord))).toBe(spelled(list))
    })
    await fc.assert(property, { ...seeded, numRuns: 20 })
  })

  test('refuses to grow past the limit', async () => {
    const codec = await loadCodec(name)
    expect(() => codec.decompress(codec.compress(Buffer.alloc(LARGEST_BATCH_BYTES + 1)))).toThrow('more than the limit')
  })

  test('makes a fault of a batch that is not compressed as it says', async () => {
    const batch = batchAt(0, ['a', 'b'])
    const messages = []
    new RecordReader(batch, await loadCodec(name), origin, 0).read(messages, 100)
    expect(messages).toMatchObject([{ offset: 1, fault: expect.stringContaining('offsets 0 to 1 cannot be read') }])
  })
})

test('snappy also reads a bare block', async () => {
  expect(String((await loadCodec('snappy')).decompress(compressSync('row '.repeat(50))))).toBe('row '.repeat(50))
})

test('zstd finds room for frames that do not state their size, up to the limit', async () => {
  const { decompress } = await loadCodec('zstd')
  // A header with only a window size, and blocks that each repeat one byte 128 KiB times.
  const frame = (blocks: number) => Buffer.from(`28b52ffd0038${'02001078'.repeat(blocks - 1)}03001078`, 'hex')
  expect(decompress(frame(40)).equals(Buffer.alloc(40 * 2 ** 17, 'x'))).toBe(true)
  expect(() => decompress(frame(600))).toThrow('more than the limit')
})

test('the size of LZ4 frames is found without decompressing them', () => {
  const part = fc.tuple(fc.uint8Array({ minLength: 1, maxLength: 600, size: 'max' }), fc.nat(300))
  const property = fc.property(fc.array(part), fc.boolean(), fc.boolean(), (parts, contentChecksum, blockChecksums) => {
    const content = Buffer.concat(parts.flatMap(([bytes, times]) => Array(times % 3 ? times : 1).fill(bytes)))
    const frame = compressFrameSync(content, { contentChecksum, blockChecksums })
    expect(lz4ContentBytes(Buffer.concat([frame, frame]))).toBe(2 * content.length)
  })
  fc.assert(property, seeded)
})
