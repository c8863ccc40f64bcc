import type { Clock } from '../support/clock.ts'
import { HistoryExpiredError, spellTime } from './errors.ts'
import type { Coverage, Gap } from './manifest.ts'

/** How long after the retention a version is still kept, for whoever was just told the earliest time and asks for it. */
const LONGEST_GRACE_MS = 300_000
const MOST_PROMISES = 64
/** Shards refuse one read at slightly different moments, and each must then serve the latest time that any named. */
const PROMISE_SPREAD_MS = 500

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
    const timeMs = Math.max(heldSinceMs(coverage), this.#clock.nowMs() - this.#retentionMs)
    return gapAt(timeMs, coverage)?.untilMs ?? timeMs
  }

  check(timeMs: number, coverage: Coverage): void {
    const earliestMs = this.earliestMs(coverage)
    if (timeMs < earliestMs && !this.#isPromised(timeMs, coverage)) this.#refuse(timeMs, earliestMs, coverage)
    const gap = gapAt(timeMs, coverage)
    if (!gap) return
    const reason = `the history from ${spellTime(gap.fromMs)} was lost with a damaged segment`
    throw new HistoryExpiredError(this.#sink, timeMs, gap.untilMs, reason)
  }

  #isPromised(timeMs: number, coverage: Coverage): boolean {
    if (timeMs < Math.max(heldSinceMs(coverage), this.horizonMs)) return false
    return this.#promisedMs.some((promisedMs) => promisedMs <= timeMs && timeMs <= promisedMs + PROMISE_SPREAD_MS)
  }

  #refuse(timeMs: number, earliestMs: number, coverage: Coverage): never {
    if (this.#promisedMs.at(-1) !== earliestMs && this.#promisedMs.push(earliestMs) > MOST_PROMISES)
      this.#promisedMs.shift()
    const reason =
      earliestMs === coverage.imageMs
        ? 'history was lost, or not yet kept, when its shard moved, was restored or rebuilt, or had its segments turned on or mended'
        : 'that is before its retention'
    throw new HistoryExpiredError(this.#sink, timeMs, earliestMs, reason)
  }
}

function heldSinceMs({ imageMs, prunedMs }: Coverage): number {
  return Math.max(imageMs ?? Number.NEGATIVE_INFINITY, prunedMs ?? Number.NEGATIVE_INFINITY)
}

function gapAt(timeMs: number, { gaps }: Coverage): Gap | undefined {
  return gaps?.find(({ fromMs, untilMs }) => fromMs <= timeMs && timeMs < untilMs)
}
