import type { OutboxHost } from '../outbox/host.ts'
import { Backoff, DEFAULT_RETRY } from '../support/backoff.ts'
import { hasCode, type UpsinkError } from '../support/errors.ts'
import { Alarm } from './alarm.ts'
import { nextExpiryMs, spanToExpire, spanToMerge } from './compaction-plan.ts'
import { copyRuns } from './copy.ts'
import { writeFailure } from './errors.ts'
import type { Segment } from './file/segment.ts'
import type { Retention } from './retention.ts'
import type { Shelf } from './shelf.ts'

const LARGE_FROM_BYTES = 256 * 2 ** 20
/** Far more than compaction leaves. With this many it has fallen behind, and the source must wait for it. */
const MOST_SEGMENTS = 48
/**
 * Flushes this large and this close together come from a sink that is catching up. It needs the thread, and one wide merge
 * spares two narrow ones, so merging waits for a lull or for this many files.
 */
const RUSH = { leastBytes: 8 * 2 ** 20, apartMs: 3000, mostSegments: 24 }
/** A failed attempt may have filled the disk for a moment, so they are few. */
const RETRY = { ...DEFAULT_RETRY, baseMs: 5000, maxMs: 600_000 }

/** Merges a shard's segments in the background, and drops the versions that have expired. */
export class Compactor {
  compactions = 0
  /** Why the last compaction failed. */
  failure: UpsinkError | undefined
  readonly #host: OutboxHost
  readonly #shelf: Shelf
  readonly #retention: Retention
  readonly #signal: AbortSignal
  readonly #backoff: Backoff
  readonly #expiry: Alarm
  readonly #lull: Alarm
  /** Each running job, with its inputs. */
  readonly #jobs = new Map<Promise<void>, readonly Segment[]>()
  #endHold: (() => void) | undefined

  constructor(host: OutboxHost, shelf: Shelf, retention: Retention, signal: AbortSignal) {
    this.#host = host
    this.#shelf = shelf
    this.#retention = retention
    this.#signal = signal
    this.#backoff = new Backoff(RETRY, host.clock)
    this.#expiry = new Alarm(host.clock, () => this.review())
    this.#lull = new Alarm(host.clock, () => this.review())
  }

  /** Whether a merge is running, or waits for a lull. */
  get isBusy(): boolean {
    return this.#jobs.size > 0 || this.#lull.isSet
  }

  afterFlush(): void {
    const { segments } = this.#shelf
    if (segments.length >= RUSH.mostSegments) this.#lull.clear()
    else if ((segments.at(-1)?.facts.sizeBytes ?? 0) >= RUSH.leastBytes) this.#lull.set(RUSH.apartMs)
    this.review()
  }

  /** Starts what the segments call for now. */
  review(): void {
    this.#expiry.clear()
    if (this.#signal.aborted) this.#lull.clear()
    else if (!this.#lull.isSet) this.#plan()
    const isBehind = this.isBusy && this.#shelf.segments.length >= MOST_SEGMENTS
    if (isBehind) this.#endHold ??= this.#host.holdIntake('the segments wait for compaction')
    else {
      this.#endHold?.()
      this.#endHold = undefined
    }
  }

  #plan(): void {
    const { segments } = this.#shelf
    const { horizonMs, keptMs } = this.#retention
    const facts = segments.map((segment) => segment.facts)
    const taken = new Set([...this.#jobs.values()].flat())
    // Newer files go on merging while a long job runs, or behind a damaged file.
    const firstFree = segments.findLastIndex((segment) => segment.damage || taken.has(segment)) + 1
    const span = (firstFree === 0 && spanToExpire(facts, horizonMs, keptMs)) || spanToMerge(facts, firstFree)
    if (span) this.#start(segments.slice(span.start, span.end))
    const waitMs = nextExpiryMs(facts, horizonMs, keptMs) - horizonMs
    if (!this.isBusy && Number.isFinite(waitMs)) this.#expiry.set(waitMs)
  }

  #start(inputs: readonly Segment[]): void {
    const { turns } = this.#shelf.caches
    const sizeBytes = inputs.reduce((sum, { facts }) => sum + facts.sizeBytes, 0)
    const turn = sizeBytes < LARGE_FROM_BYTES ? turns.smallCompaction : turns.largeCompaction
    const job = turn
      .run(() => this.#compact(inputs), this.#signal)
      .catch((error: unknown) => this.#recover(error, inputs))
      .finally(() => {
        this.#jobs.delete(job)
        this.review()
      })
    this.#jobs.set(job, inputs)
  }

  async #compact(inputs: readonly Segment[]): Promise<void> {
    const shelf = this.#shelf
    const { horizonMs } = this.#retention
    const pruning = { horizonMs, isOldest: shelf.segments[0] === inputs[0] }
    const added = await shelf.write(pruning, async (writer) => {
      // A rewrite may have replaced the inputs while this waited.
      if (shelf.holds(inputs)) await copyRuns(inputs.toReversed(), writer, this.#signal)
    })
    await shelf.change({ added, removed: inputs, prunedMs: horizonMs })
    this.compactions++
    this.failure = undefined
    this.#backoff.reset()
  }

  async #recover(error: unknown, inputs: readonly Segment[]): Promise<void> {
    if (this.#signal.aborted) return
    // A damaged segment has reported itself, and is left out from now on.
    if (hasCode(error, 'STATE_DAMAGED') && inputs.some(({ damage }) => damage)) return
    this.failure = writeFailure(error, this.#host.dir)
    this.#host.log.error({ code: this.failure.code }, `a compaction failed: ${this.failure.message}`)
    await this.#backoff.wait(this.#signal).catch(() => undefined)
  }

  /** Call it once the signal has aborted. */
  async close(): Promise<void> {
    await Promise.all(this.#jobs.keys())
    this.review()
  }
}
