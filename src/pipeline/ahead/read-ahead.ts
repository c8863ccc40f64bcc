import { setTimeout } from 'node:timers/promises'
import type { Format, FormatRecipe } from '../../changelog/format.ts'
import { systemClock } from '../../support/clock.ts'
import type { MessageBatch, Source } from '../source.ts'
import type { Table } from '../table.ts'
import { hasSpareCore } from './cores.ts'
import { type DecodedAhead, DecodingThread, type Host } from './decoding-thread.ts'

/** A source gives batches of this size only while it is behind. */
const LARGE_BYTES = 128 * 1024
/** Past this a batch is one huge message or a host of tiny ones, and several would not fit the thread's share of memory. */
const HUGE_BYTES = 4 * 2 ** 20
/** Less than this is over before a new thread has warmed up. */
const FAR_BEHIND_BYTES = 16 * 2 ** 20
/** Enough to bridge the times when the collector or the compiler has the other core. */
const BATCHES_AHEAD = 4
/** How long a batch may wait for those behind it. */
const STALL_MS = 4
/** A thread that is too late so many times in a row is left alone for some batches, and for twice as many each time. */
const MOST_MISSES = 8
const MOST_REST_BATCHES = 256

/** All sinks share it. */
const sharedThread = new DecodingThread()

export interface ReadBatch extends MessageBatch {
  readonly decoded?: DecodedAhead | undefined
}

/** Undefined where one thread has to do. Under a test's clock nothing may depend on real time. */
export function readAhead(source: Source, { recipe }: Format, { options, router, log }: Table): ReadAhead | undefined {
  const { budget, clock } = options
  const writesOut = budget.hasDestinations || router !== undefined
  if (!recipe || clock !== systemClock || !hasSpareCore({ writesOut })) return undefined
  return new ReadAhead(source, recipe, sharedThread, { budget, log })
}

/** Gives a source's batches, and its end or failure, in order. While it is far behind, the next few are with the thread. */
export class ReadAhead {
  readonly #source: Pick<Source, 'next'>
  readonly #recipe: FormatRecipe
  readonly #thread: DecodingThread
  readonly #host: Host
  /** Only the last can be under way. */
  readonly #reads: Promise<ReadBatch | undefined>[] = []
  readonly #offered = new Set<DecodedAhead>()
  #isReading = false
  #isLastOffered = false
  #isClosed = false
  #behindBytes = 0
  #misses = 0
  #restBatches = 0

  constructor(source: Pick<Source, 'next'>, recipe: FormatRecipe, thread: DecodingThread, host: Host) {
    this.#source = source
    this.#recipe = recipe
    this.#thread = thread
    this.#host = host
  }

  async next(): Promise<ReadBatch | undefined> {
    if (this.#reads.length === 0) this.#startRead()
    const batch = await this.#reads[0]
    // A source that reads one batch in each turn of the event loop would otherwise never get ahead.
    while (batch?.decoded && this.#isReading && this.#reads.length <= BATCHES_AHEAD) {
      const read = this.#reads[this.#reads.length - 1]
      if (await Promise.race([read.then(no, no), setTimeout(STALL_MS, true)])) break
    }
    this.#reads.shift()
    this.#readOn()
    return batch
  }

  /** Call it once a batch is in. */
  finish(decoded: DecodedAhead): void {
    decoded.drop()
    this.#offered.delete(decoded)
    this.#misses = decoded.wasTooLate ? this.#misses + 1 : 0
    if (this.#misses > 0 && this.#misses % MOST_MISSES === 0)
      this.#restBatches = Math.min(2 ** (this.#misses / MOST_MISSES), MOST_REST_BATCHES)
  }

  close(): void {
    this.#isClosed = true
    for (const decoded of this.#offered) decoded.drop()
    this.#thread.forget(this.#recipe)
  }

  #readOn(): void {
    if (this.#isLastOffered && !this.#isReading && !this.#isClosed && this.#reads.length <= BATCHES_AHEAD)
      this.#startRead()
  }

  #startRead(): void {
    const read = this.#read()
    this.#reads.push(read)
    // A failure is thrown by `next`, in its turn.
    read.then(() => this.#readOn(), no)
  }

  async #read(): Promise<ReadBatch | undefined> {
    this.#isReading = true
    this.#isLastOffered = false
    try {
      const batch = await this.#source.next()
      return batch && this.#offer(batch)
    } finally {
      this.#isReading = false
    }
  }

  #offer(batch: MessageBatch): ReadBatch {
    const { messages, sizeBytes } = batch
    // One small batch, as at the end of a fetch, does not mean that the source has been caught up with.
    this.#behindBytes =
      sizeBytes < LARGE_BYTES ? this.#behindBytes / 2 : Math.min(this.#behindBytes + sizeBytes, 8 * FAR_BEHIND_BYTES)
    if (this.#behindBytes < FAR_BEHIND_BYTES || sizeBytes > HUGE_BYTES || this.#isClosed) return batch
    if (this.#restBatches > 0) {
      this.#restBatches--
      return batch
    }
    const decoded = this.#thread.offer(this.#recipe, messages, this.#host)
    if (!decoded) return batch
    this.#offered.add(decoded)
    this.#isLastOffered = true
    return { messages, sizeBytes, decoded, positionsAfter: (count) => batch.positionsAfter(count) }
  }
}

const no = (): boolean => false
