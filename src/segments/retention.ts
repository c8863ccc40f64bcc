import type { Clock } from '../support/clock.ts'
import { HistoryExpiredError } from './errors.ts'
import type { Coverage } from './manifest.ts'

/** How long after the retention a version is still kept, for whoever was just told the earliest time and asks for it. */
const LONGEST_GRACE_MS = 300_000
const MOST_PROMISES = 64

/** Which times can be read, and which versions can go. */
export class Retention {
  /** For how long a version is kept after a newer one has replaced it. */
  readonly keptMs: number
  readonly #sink: string
  readonly #retentionMs: number
  readonly #clock: Clock
  /** The times that refusals named last. The retention moves on as they are spoken, so they are served a little longer. */
  readonly #promisedMs: number[] = []

  constructor(sink: string, retentionMs: number, clock: Clock) {
    this.keptMs = retentionMs + Math.min(retentionMs, LONGEST_GRACE_MS)
    this.#sink = sink
    this.#retentionMs = retentionMs
    this.#clock = clock
  }

  /** No read is as of a time before this. */
  get horizonMs(): number {
    return this.#clock.nowMs() - this.keptMs
  }

  earliestMs(coverage: Coverage): number {
    return Math.max(heldSinceMs(coverage), this.#clock.nowMs() - this.#retentionMs)
  }

  check(timeMs: number, coverage: Coverage): void {
    const earliestMs = this.earliestMs(coverage)
    if (timeMs >= earliestMs) return
    if (this.#promisedMs.includes(timeMs) && timeMs >= Math.max(heldSinceMs(coverage), this.horizonMs)) return
    if (this.#promisedMs.at(-1) !== earliestMs && this.#promisedMs.push(earliestMs) > MOST_PROMISES)
      this.#promisedMs.shift()
    const reason =
      earliestMs === coverage.imageMs
        ? 'history was lost, or not yet kept, when its shard moved, was restored or rebuilt, or had its segments turned on or rewritten'
        : 'that is before its retention'
    throw new HistoryExpiredError(this.#sink, timeMs, earliestMs, reason)
  }
}

function heldSinceMs({ imageMs, prunedMs }: Coverage): number {
  return Math.max(imageMs ?? Number.NEGATIVE_INFINITY, prunedMs ?? Number.NEGATIVE_INFINITY)
}
