import { setTimeout } from 'node:timers/promises'
import type { Table } from '../pipeline/table.ts'
import { classOf, type HistorySizes, surveyHistories } from './history-sizes.ts'

export const COMMIT_BOUNDS_MS: readonly number[] = [1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 10_000]

/** However often it is asked, surveying takes at most one part in this many of the time, beyond a small allowance. */
const TIME_PER_SURVEY_TIME = 50
const FREE_SURVEY_MS = 25
const LONGEST_WAIT_MS = 1000

/** What the metrics need of a shard beside its counters. Nothing here runs for a message, nor while nobody asks. */
export class ShardWatch {
  /** From sealed to durable: how many commits each class has, and their total. */
  readonly commitTimes = { counts: [0, ...COMMIT_BOUNDS_MS.map(() => 0)], sumMs: 0 }
  readonly #table: Table
  #sizes: HistorySizes | undefined
  #surveyedSequence = -1
  #surveying: Promise<void> | undefined
  #nextSurveyAtMs = 0

  constructor(table: Table) {
    this.#table = table
    table.shard.log.commits$.subscribe(({ timeMs }) => {
      const tookMs = table.shard.nowMs() - timeMs
      this.commitTimes.counts[classOf(tookMs, COMMIT_BOUNDS_MS)]++
      this.commitTimes.sumMs += tookMs
    })
  }

  /** As of the last survey, which for a large table may be minutes old. Undefined until the first is through. */
  async historySizes(): Promise<HistorySizes | undefined> {
    const sequence = this.#table.shard.log.durable$.value
    if (!this.#surveying && sequence !== this.#surveyedSequence && performance.now() >= this.#nextSurveyAtMs) {
      this.#surveyedSequence = sequence
      this.#surveying = this.#survey()
      await Promise.race([this.#surveying, setTimeout(LONGEST_WAIT_MS, undefined, { ref: false })])
    }
    return this.#sizes
  }

  async #survey(): Promise<void> {
    const startMs = performance.now()
    // A shard that has failed or closed says so by itself.
    this.#sizes = await surveyHistories(this.#table).catch(() => undefined)
    const endMs = performance.now()
    this.#nextSurveyAtMs = endMs + TIME_PER_SURVEY_TIME * (endMs - startMs - FREE_SURVEY_MS)
    this.#surveying = undefined
  }
}
