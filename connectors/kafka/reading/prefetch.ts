import { setImmediate } from 'node:timers/promises'
import type { Message, Partition } from '../../../src/changelog/message.ts'
import type { MessageBatch, Positions } from '../../../src/pipeline/source.ts'
import { describePartition } from '../client/metadata.ts'
import type { RecordBatch } from '../records/batch.ts'
import type { Codec } from '../records/codecs.ts'
import { RecordReader } from '../records/record-reader.ts'
import { type Position, positionAt } from './positions.ts'

const BATCH_BYTES = 1_000_000
/** What all the sources of a process may hold together, as long as that leaves each the smallest fetches. */
const PROCESS_BYTES = 32 * 2 ** 20
const SMALLEST_FETCH_BYTES = 64 * 2 ** 10
const LARGEST_FETCH_BYTES = 4 * 2 ** 20

let fetchersInProcess = 0

/** Counts one more loop of fetches against the process's allowance while it runs. */
export async function asFetcher(loop: () => Promise<void>): Promise<void> {
  fetchersInProcess++
  await loop().finally(() => fetchersInProcess--)
}

/** Each loop holds up to three fetches: one in use, one waiting and one on its way. */
export function fetchBytes(): number {
  const share = Math.floor(PROCESS_BYTES / 3 / fetchersInProcess)
  return Math.max(SMALLEST_FETCH_BYTES, Math.min(LARGEST_FETCH_BYTES, share))
}

/** What one fetch brought of one partition, still compressed. */
export interface Chunk {
  readonly origin: Partition
  readonly fromOffset: number
  /** The committed ones that have records. */
  readonly batches: readonly RecordBatch[]
  readonly codecs: readonly (Codec | undefined)[]
  /** Past all that was fetched, markers and aborted records too. */
  readonly end: Position
  readonly sizeBytes: number
}

/** A run of a batch's messages that come from one record batch, or none that only mark a chunk's end. */
interface Run {
  readonly chunk: Chunk
  readonly firstIndex: number
  readonly leaderEpoch: number
  readonly isChunkEnd: boolean
}

class FetchedBatch implements MessageBatch {
  readonly messages: Message[] = []
  readonly runs: Run[] = []
  sizeBytes = 0

  positionsAfter(count: number): Positions {
    const moved = new Map<Partition, Position>()
    for (const [i, { chunk, firstIndex, leaderEpoch, isChunkEnd }] of this.runs.entries()) {
      if (firstIndex > count) break
      const last = Math.min(count, this.runs[i + 1]?.firstIndex ?? count) - 1
      if (isChunkEnd) moved.set(chunk.origin, chunk.end)
      else if (last >= firstIndex) {
        moved.set(chunk.origin, positionAt(this.messages[last].offset + 1, leaderEpoch, chunk.end.topicId))
      }
    }
    return Object.fromEntries(Array.from(moved, ([origin, position]) => [describePartition(origin), position]))
  }
}

/** The bounded queue between the fetches and the pipeline. Messages are built only as they are taken. */
export class Prefetch {
  readonly #signal: AbortSignal
  readonly #chunks: Chunk[] = []
  #waiting: (() => void)[] = []
  #sizeBytes = 0
  /** How far the first chunk has been taken. */
  #batchIndex = 0
  #reader: RecordReader | undefined

  constructor(signal: AbortSignal) {
    this.#signal = signal
    signal.addEventListener('abort', () => this.#wake())
  }

  add(chunk: Chunk): void {
    this.#chunks.push(chunk)
    this.#sizeBytes += chunk.sizeBytes
    this.#wake()
  }

  room(): Promise<void> {
    return this.#until(() => this.#sizeBytes <= fetchBytes())
  }

  async take(): Promise<MessageBatch> {
    await this.#until(() => this.#chunks.length > 0)
    // The pipeline may keep the thread for long, so fetches, heartbeats and other sinks get their turn first.
    await setImmediate()
    this.#signal.throwIfAborted()
    const batch = new FetchedBatch()
    const maxBytes = Math.min(BATCH_BYTES, fetchBytes())
    while (this.#chunks.length > 0 && this.#takeRun(this.#chunks[0], batch, maxBytes));
    this.#wake()
    return batch
  }

  /** False once the batch is full. A chunk's end always fits, which keeps a new topic's positions together. */
  #takeRun(chunk: Chunk, batch: FetchedBatch, maxBytes: number): boolean {
    const firstIndex = batch.messages.length
    if (this.#batchIndex === chunk.batches.length) {
      batch.runs.push({ chunk, firstIndex, leaderEpoch: chunk.end.epoch, isChunkEnd: true })
      this.#chunks.shift()
      this.#sizeBytes -= chunk.sizeBytes
      this.#batchIndex = 0
      return true
    }
    if (batch.sizeBytes >= maxBytes) return false
    const records = chunk.batches[this.#batchIndex]
    this.#reader ??= new RecordReader(records, chunk.codecs[records.codec], chunk.origin, chunk.fromOffset)
    batch.runs.push({ chunk, firstIndex, leaderEpoch: records.leaderEpoch, isChunkEnd: false })
    batch.sizeBytes += this.#reader.read(batch.messages, maxBytes - batch.sizeBytes)
    if (this.#reader.isDone) {
      this.#reader = undefined
      this.#batchIndex++
    }
    return true
  }

  async #until(holds: () => boolean): Promise<void> {
    while (!this.#signal.aborted && !holds()) await new Promise<void>((wake) => this.#waiting.push(wake))
    this.#signal.throwIfAborted()
  }

  #wake(): void {
    for (const wake of this.#waiting) wake()
    this.#waiting = []
  }
}
