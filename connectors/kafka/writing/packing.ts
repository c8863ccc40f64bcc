import { writeKeyJson } from '../../../src/changelog/key.ts'
import type { Batch } from '../../../src/outbox/destination.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import { type Allocate, BatchWriter, type Compression, type Span } from '../records/batch-writer.ts'
import { partitionOf } from '../records/partitioner.ts'
import type { OutputFormat } from './output-formats.ts'
import type { Load } from './send.ts'
import type { Topic } from './topics.ts'

/** Consumers fetch a megabyte of a partition by default, and must hold a batch whole. */
const BATCH_BYTES = 2 ** 20

/** Packs records for the partitions of one topic. */
export class Packer {
  readonly #topic: Topic
  readonly #compression: Compression
  readonly #shareBytes: number
  readonly #allocate: Allocate | undefined
  readonly #writers: (BatchWriter | undefined)[]

  constructor(topic: Topic, compression: Compression, expectedBytes = 0, allocate?: Allocate) {
    this.#allocate = allocate
    this.#topic = topic
    this.#compression = compression
    this.#shareBytes = Math.ceil(expectedBytes / topic.partitions.length)
    this.#writers = topic.partitions.map(() => undefined)
  }

  /** Records without a key go to the first partition. */
  writerFor(key: Span | undefined): BatchWriter {
    const partition = key ? partitionOf(key.view, key.start, key.end, this.#writers.length) : 0
    this.#writers[partition] ??= new BatchWriter(
      Math.min(BATCH_BYTES, this.#topic.maxBatchBytes),
      this.#compression,
      this.#shareBytes,
      this.#allocate,
    )
    return this.#writers[partition]
  }

  /** Throws REJECTED if a record is too large for the topic. */
  finish(): Load[] {
    const { name, partitions, maxBatchBytes } = this.#topic
    const loads = this.#writers.flatMap((writer, i) =>
      writer ? { placement: partitions[i], batches: writer.finish() } : [],
    )
    const tooLarge = loads.flatMap(({ batches }) => batches).find(({ bytes }) => bytes.length > maxBatchBytes)
    if (!tooLarge) return loads
    const limit = `the topic ${name} takes ${maxBatchBytes} at most (max.message.bytes)`
    throw new UpsinkError('REJECTED', `its record has ${tooLarge.bytes.length} bytes, and ${limit}`)
  }
}

const keyText = new ByteWriter()

export function packChanges(
  { changes, table }: Batch,
  format: OutputFormat,
  topic: Topic,
  compression: Compression,
  allocate?: Allocate,
): Load[] {
  let expectedBytes = 0
  for (const change of changes)
    expectedBytes += change.end - (format.isTable ? change.rowStart : change.previousStart) + 64
  const packer = new Packer(topic, compression, expectedBytes, allocate)
  const key: Span = { view: keyText.view, start: 0, end: 0 }
  for (const change of changes) {
    keyText.length = 0
    writeKeyJson(table, change.bytes, change.keyStart, change.keyEnd, keyText)
    key.view = keyText.view
    key.end = keyText.length
    format.write(change, key, packer.writerFor(key))
  }
  return packer.finish()
}
