import type { Logger } from 'pino'
import type { Message, Partition } from '../../src/changelog/message.ts'
import type { MessageBatch, Positions, Source, SourceStart } from '../../src/pipeline/source.ts'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'
import { Cluster, ISOLATION } from './client/cluster.ts'
import { withCode } from './client/errors.ts'
import { Access } from './client/link.ts'
import { describePartition, isOtherTopic } from './client/metadata.ts'
import { Outage } from './client/retry.ts'
import { readInt64 } from './client/wire.ts'
import type { KafkaConnection } from './config.ts'
import { type Position, positionAt, positionOf } from './reading/positions.ts'
import { findRanges, type PartitionRange, type TopicRange } from './reading/range.ts'
import { type ScannedPage, scan } from './reading/scan.ts'
import { AT, committedBatches, type RecordBatch } from './records/batch.ts'
import { codecsOf, RecordReader } from './records/record-reader.ts'

/** Someone is waiting at a terminal, so an outage is ridden out for only this long. */
const PATIENCE_MS = 10_000
const BATCH_BYTES = 1_000_000
/** Each holds a fetch while it waits for its turn. */
const MOST_OPEN_PARTITIONS = 64

export interface RangeSourceOptions extends TopicRange {
  readonly connection: KafkaConnection
  readonly log: Logger
}

/**
 * The committed messages of a range, and then the end. It joins no group and stores nothing in Kafka. Record batches
 * come in the order of their times, which is about how a consumer that kept up saw them.
 */
export function createRangeSource(options: RangeSourceOptions): Source {
  return new RangeSource(options)
}

interface OpenPartition {
  readonly range: PartitionRange
  readonly origin: Partition
  readonly rest: AsyncIterator<RecordBatch, undefined>
  batch: RecordBatch
}

class RangeSource implements Source {
  readonly #options: RangeSourceOptions
  readonly #cluster: Cluster
  #ranges: readonly PartitionRange[] = []
  #runs: AsyncIterator<{ messages: Message[]; sizeBytes: number }, undefined> | undefined
  #hasEnded = false

  constructor(options: RangeSourceOptions) {
    this.#options = options
    this.#cluster = new Cluster(new Access(options.connection))
  }

  async checkRebuild(): Promise<void> {
    await this.#patiently(() => findRanges(this.#cluster, this.#options))
  }

  async open({ positions }: SourceStart, signal: AbortSignal): Promise<void> {
    this.#cluster.closeOn(signal)
    const ranges = await this.#patiently(() => findRanges(this.#cluster, this.#options))
    this.#ranges = ranges.map((range) => resumed(range, positionOf(positions, range.placement)))
    if (this.#options.from === undefined && this.#ranges.some((one) => one.startOffset > 0))
      this.#options.log.warn('the topic has lost its oldest messages, and with them any rows that only they held')
    this.#runs = this.#merged()
  }

  async next(): Promise<MessageBatch | undefined> {
    if (this.#hasEnded) return undefined
    const messages: Message[] = []
    let sizeBytes = 0
    while (sizeBytes < BATCH_BYTES && !this.#hasEnded) {
      const run = (await this.#runs?.next())?.value
      this.#hasEnded = !run
      for (const message of run?.messages ?? []) messages.push(message)
      sizeBytes += run?.sizeBytes ?? 0
    }
    const isLast = this.#hasEnded
    const positionsAfter = (count: number): Positions => {
      const offsets = new Map<Partition, number>()
      for (let i = 0; i < count; i++) offsets.set(messages[i].origin, messages[i].offset + 1)
      const byName = new Map([...offsets].map(([origin, offset]) => [describePartition(origin), offset]))
      const moved = this.#ranges.flatMap(({ placement, toOffset }) => {
        const name = describePartition(placement)
        // A range may end in markers and aborted records, which no message stands for.
        const offset = isLast && count === messages.length ? toOffset : byName.get(name)
        return offset === undefined ? [] : [[name, positionAt(offset, -1, placement.topicId)]]
      })
      return Object.fromEntries(moved)
    }
    return { messages, sizeBytes, positionsAfter }
  }

  async markEnd(): Promise<(positions: Positions) => boolean> {
    return (positions) => this.lag(positions) === 0
  }

  lag(positions: Positions): number {
    const left = ({ placement, fromOffset, toOffset }: PartitionRange): number =>
      Math.max(0, toOffset - Math.max(fromOffset, positionOf(positions, placement)?.offset ?? 0))
    return this.#ranges.reduce((sum, range) => sum + left(range), 0)
  }

  committed(): void {}

  async close(): Promise<void> {
    this.#cluster.close()
  }

  async *#merged(): AsyncGenerator<{ messages: Message[]; sizeBytes: number }, undefined> {
    const unopened = this.#ranges.toReversed()
    const open = new Set<OpenPartition>()
    for (;;) {
      while (unopened.length > 0 && open.size < MOST_OPEN_PARTITIONS) {
        const range = unopened.pop() as PartitionRange
        const { topic, partition } = range.placement
        const rest = this.#batchesOf(range)
        const { value: batch } = await rest.next()
        if (batch) open.add({ range, origin: { topic, partition }, rest, batch })
      }
      let first: OpenPartition | undefined
      for (const one of open) if (!first || timeOf(one.batch) < timeOf(first.batch)) first = one
      if (!first) return
      const { range, origin, batch } = first
      const reader = new RecordReader(batch, (await codecsOf([batch]))[batch.codec], origin, range.fromOffset)
      while (!reader.isDone) {
        const messages: Message[] = []
        const sizeBytes = reader.read(messages, BATCH_BYTES)
        yield { messages: messages.filter(({ offset, fault }) => offset < range.toOffset || fault), sizeBytes }
      }
      const { value: next } = await first.rest.next()
      if (next) first.batch = next
      else open.delete(first)
    }
  }

  async *#batchesOf({ placement, fromOffset, toOffset }: PartitionRange): AsyncGenerator<RecordBatch, undefined> {
    const stretch = { placement, fromOffset, toOffset, isolationLevel: ISOLATION.readCommitted }
    let pages: AsyncIterator<ScannedPage> | undefined = scan(this.#cluster, stretch)
    const nextPage = async (): Promise<IteratorResult<ScannedPage>> => {
      if (!pages) {
        const now = await this.#cluster.partitions([placement.topic])
        const moved = now.find(({ partition }) => partition === placement.partition) ?? placement
        pages = scan(this.#cluster, { ...stretch, placement: moved })
      }
      return pages.next().catch((error: unknown) => {
        pages = undefined
        throw error
      })
    }
    for (let page = await this.#patiently(nextPage); !page.done; page = await this.#patiently(nextPage)) {
      const { batches, aborted } = page.value
      yield* committedBatches(batches, aborted)
      stretch.fromOffset = batches.at(-1)?.nextOffset ?? toOffset
    }
  }

  async #patiently<T>(attempt: () => Promise<T>): Promise<T> {
    const { connection, topics, log } = this.#options
    const doing = `read ${topics.join(', ')} from ${connection.brokers.join(', ')}`
    const outage = new Outage(doing, log)
    for (const giveUpAtMs = performance.now() + PATIENCE_MS; ; ) {
      try {
        return await attempt()
      } catch (error) {
        await outage.endure(error, this.#cluster.signal).catch((cause) => Promise.reject(withCode(cause, 'SOURCE')))
        if (performance.now() > giveUpAtMs) throw new UpsinkError('SOURCE', `Cannot ${doing}: ${messageOf(error)}.`)
      }
    }
  }
}

function timeOf(batch: RecordBatch): number {
  return readInt64(batch.bytes, AT.latestTime)
}

/** What is left of a range for a state that has read up to a position. */
function resumed(range: PartitionRange, stored: Position | undefined): PartitionRange {
  if (!stored) return range
  const { placement, startOffset } = range
  const refusal = (cause: string): UpsinkError =>
    new UpsinkError('SOURCE', `${describePartition(placement)} ${cause}. Start over with --rebuild.`)
  if (isOtherTopic(placement.topicId, stored.topicId)) throw refusal('was created again since the state read it')
  if (stored.offset < startOffset) throw refusal('has lost messages that the state had yet to read')
  const fromOffset = Math.max(range.fromOffset, stored.offset)
  return { ...range, fromOffset, toOffset: Math.max(range.toOffset, fromOffset) }
}
