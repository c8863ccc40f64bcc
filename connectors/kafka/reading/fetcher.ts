import { setTimeout as sleep } from 'node:timers/promises'
import type { Logger } from 'pino'
import { rebuildAdvice, UpsinkError } from '../../../src/support/errors.ts'
import { type Cluster, ISOLATION } from '../client/cluster.ts'
import { CODE } from '../client/errors.ts'
import { type Fetched, fetchError, fetchRecords, type Wanted } from '../client/fetch.ts'
import type { Address } from '../client/framed-socket.ts'
import { describeAddress } from '../client/link.ts'
import { describePartition, leaderOf } from '../client/metadata.ts'
import { Outage } from '../client/retry.ts'
import { committedBatches, DamagedBatch, type RecordBatch, splitBatches } from '../records/batch.ts'
import { codecsOf } from '../records/record-reader.ts'
import type { LayoutWatch } from './layout-watch.ts'
import { positionAt } from './positions.ts'
import { asFetcher, fetchBytes, type Prefetch } from './prefetch.ts'
import type { Cursor, Subscription } from './subscription.ts'

/** The broker answers as soon as it has a byte, so this only sets how often an idle source asks. */
const LONG_POLL_MS = 25_000
const SURVEY_WHILE_WAITING_MS = 500
const PURPOSE = 'fetch'
/** The network may have done the damage, but hardly this many times in a row. */
const DAMAGED_FETCHES = 3

export const ACCEPT_CUT_ADVICE = 'Add --accept-cut-source to build the table from the messages that are left.'

interface Asked extends Wanted {
  readonly cursor: Cursor
}

export interface FetcherOptions {
  readonly cluster: Cluster
  readonly layouts: LayoutWatch
  readonly sink: string
  readonly subscription: Subscription
  readonly prefetch: Prefetch
  readonly log: Logger
  /** Takes the error that ends a loop: one that stops the source, or any once the cluster is closed. */
  readonly onEnd: (error: unknown) => void
}

/** Fills the prefetch queue, with one loop of fetches for each broker that leads a partition. */
export class Fetcher {
  readonly #options: FetcherOptions
  /** Each running loop's partitions, with those that it served last at the end. */
  readonly #loops = new Map<string, Set<Cursor>>()
  readonly #damagedFetches = new Map<Cursor, number>()
  #rest = new AbortController()

  constructor(options: FetcherOptions) {
    this.#options = options
  }

  start(): void {
    this.#options.cluster.signal.addEventListener('abort', () => this.#rest.abort())
    this.#watch().catch(this.#options.onEnd)
  }

  /** Gives each partition to its leader's loop. Call it after each survey. */
  assign(): void {
    const { cluster, subscription, onEnd } = this.#options
    for (const cursor of subscription.cursors) {
      const { leader } = cursor.placement
      const broker = leader && describeAddress(leader)
      for (const [other, led] of this.#loops) if (other !== broker) led.delete(cursor)
      if (!leader || !broker) continue
      const led = this.#loops.get(broker)
      if (led?.has(cursor)) continue
      if (led) {
        led.add(cursor)
        cluster.hangUp(leader, PURPOSE)
      } else {
        const fresh = new Set([cursor])
        this.#loops.set(broker, fresh)
        asFetcher(() => this.#fetchFrom(leader, fresh)).catch(onEnd)
      }
    }
  }

  async #watch(): Promise<void> {
    const { cluster, layouts, subscription, log } = this.#options
    const outage = new Outage("find the source's partitions", log)
    for (;;) {
      await outage.outlast(async () => {
        this.#rest = new AbortController()
        await subscription.survey().finally(() => this.assign())
        if (subscription.missingTopics.length === 0)
          for (const { placement } of subscription.cursors) leaderOf(placement)
      }, cluster.signal)
      cluster.signal.throwIfAborted()
      const { signal } = this.#rest
      if (subscription.missingTopics.length > 0)
        await sleep(SURVEY_WHILE_WAITING_MS, undefined, { signal }).catch(() => {})
      else await layouts.untilChanged(subscription.topics, () => subscription.surveyed, signal)
    }
  }

  async #fetchFrom(leader: Address, led: Set<Cursor>): Promise<void> {
    const { cluster, prefetch, log } = this.#options
    const outage = new Outage(`fetch from ${describeAddress(leader)}`, log)
    while (led.size > 0) {
      try {
        await prefetch.room()
        await this.#fetchOnce(leader, led)
        outage.end()
      } catch (error) {
        await outage.endure(error, cluster.signal)
        this.#rest.abort()
      }
    }
    this.#loops.delete(describeAddress(leader))
  }

  async #fetchOnce(leader: Address, led: Set<Cursor>): Promise<void> {
    const link = await this.#options.cluster.link(leader, PURPOSE)
    const asked = Array.from(led, (cursor): Asked => {
      return { cursor, placement: cursor.placement, offset: cursor.next.offset, lastEpoch: cursor.next.epoch }
    })
    const maxWaitMs = asked.some(({ cursor }) => cursor.stableOffset === undefined) ? 0 : LONG_POLL_MS
    const limits = { isolationLevel: ISOLATION.readCommitted, maxWaitMs, maxBytes: fetchBytes() }
    const failures: unknown[] = []
    for (const fetched of await fetchRecords(link, asked, limits)) {
      await this.#take(fetched).catch((error) => failures.push(error))
      const { cursor } = fetched.wanted
      if (fetched.records.length > 0 && led.delete(cursor)) led.add(cursor)
    }
    if (failures.length > 0) throw failures.find((error) => error instanceof UpsinkError) ?? failures[0]
  }

  async #take(fetched: Fetched<Asked>): Promise<void> {
    const { cursor, placement, offset } = fetched.wanted
    if (fetched.errorCode === CODE.OFFSET_OUT_OF_RANGE) throw await this.#outOfRange(fetched.wanted)
    if (fetched.errorCode !== 0) throw fetchError(fetched)
    if (fetched.divergedAt !== undefined) {
      const cause = `${describePartition(placement)} has lost messages that this sink has read`
      throw this.#stop(`${cause}: the sink is at offset ${offset}, and the log was cut back to ${fetched.divergedAt}`)
    }
    cursor.stableOffset = fetched.stableOffset
    const all = this.#split(fetched)
    const last = all.at(-1)
    if (!last || last.nextOffset <= offset) return
    const batches = committedBatches(all, fetched.aborted)
    const codecs = await codecsOf(batches)
    // After a change of leader, two loops can have asked for the same offset.
    if (cursor.next.offset !== offset) return
    cursor.next = positionAt(last.nextOffset, last.leaderEpoch, placement.topicId)
    const sizeBytes = fetched.records.length
    this.#options.prefetch.add({
      origin: cursor.origin,
      fromOffset: offset,
      batches,
      codecs,
      end: cursor.next,
      sizeBytes,
    })
  }

  #split({ records, wanted: { cursor } }: Fetched<Asked>): RecordBatch[] {
    try {
      const batches = splitBatches(records, describePartition(cursor.origin))
      if (batches.length > 0) this.#damagedFetches.delete(cursor)
      return batches
    } catch (error) {
      const count = (this.#damagedFetches.get(cursor) ?? 0) + 1
      this.#damagedFetches.set(cursor, count)
      if (!(error instanceof DamagedBatch) || count < DAMAGED_FETCHES) throw error
      const advice = 'Have a sound replica lead the partition, or restore its log, and start again.'
      throw new UpsinkError('SOURCE', `The source is damaged: ${error.message}. ${advice}`)
    }
  }

  async #outOfRange({ placement, offset }: Wanted): Promise<Error> {
    const { cluster } = this.#options
    const [[start], [end]] = await Promise.all([
      cluster.offsets([placement], 'start'),
      cluster.offsets([placement], 'end'),
    ])
    const cause = `Offset ${offset} of ${describePartition(placement)} is out of range: the log runs from ${start} to ${end}`
    if (offset >= start) return this.#stop(`${cause}, so it has lost messages that this sink has read`)
    return this.#stop(`${cause}, so messages were deleted before this sink read them`, ` ${ACCEPT_CUT_ADVICE}`)
  }

  #stop(cause: string, more = ''): UpsinkError {
    return new UpsinkError('SOURCE', `${cause}. ${rebuildAdvice(this.#options.sink)}${more}`)
  }
}
