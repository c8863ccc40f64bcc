import type { Logger } from 'pino'
import { Backoff } from '../../../src/support/backoff.ts'
import { messageOf, UpsinkError } from '../../../src/support/errors.ts'
import { CODE, isBrokerError, Refusal } from './errors.ts'

/** Elections and new internal topics take some milliseconds, so the first tries come fast. */
const OUTAGE_RETRY = { baseMs: 10, multiplier: 1.5, maxMs: 2000, jitter: 0.2 }
const SETTLING_RETRY = { baseMs: 1, multiplier: 1.4, maxMs: 250, jitter: 0 }
/** About ten seconds in all. */
const SETTLING_TRIES = 55
/** About one second. */
const NEW_LEADER_TRIES = 18
const QUIET_FOR_MS = 1000
const WARN_EVERY_MS = 30_000

/** The pauses and warnings of a loop that never gives up on Kafka. */
export class Outage {
  readonly #backoff = new Backoff(OUTAGE_RETRY)
  readonly #doing: string
  readonly #log: Logger
  #warnAtMs = 0
  #hasWarned = false

  /** `doing` completes "cannot ...". */
  constructor(doing: string, log: Logger) {
    this.#doing = doing
    this.#log = log
  }

  /** Waits before the next try, or throws the error if it is no outage. */
  async endure(error: unknown, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted()
    if (error instanceof Refusal || error instanceof UpsinkError) throw error
    if (this.#backoff.failures === 0) this.#warnAtMs = performance.now() + QUIET_FOR_MS
    if (performance.now() >= this.#warnAtMs) {
      this.#log.warn({ cause: messageOf(error) }, `cannot ${this.#doing}; trying again`)
      this.#warnAtMs = performance.now() + WARN_EVERY_MS
      this.#hasWarned = true
    }
    await this.#backoff.wait(signal)
  }

  end(): void {
    if (this.#hasWarned) this.#log.info(`can ${this.#doing} again`)
    this.#hasWarned = false
    this.#backoff.reset()
  }

  /** Repeats an attempt until it succeeds. */
  async outlast<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
    for (;;) {
      try {
        const result = await attempt()
        this.end()
        return result
      } catch (error) {
        await this.endure(error, signal)
      }
    }
  }
}

/** Asks again, for a short while, as long as a healthy broker answers "not yet" with one of these codes. */
export async function onceSettled<T>(
  codes: number[],
  attempt: () => Promise<T>,
  signal: AbortSignal,
  tries = SETTLING_TRIES,
): Promise<T> {
  for (const backoff = new Backoff(SETTLING_RETRY); ; await backoff.wait(signal)) {
    try {
      return await attempt()
    } catch (error) {
      if (!isBrokerError(error, ...codes) || backoff.failures === tries) throw error
    }
  }
}

/** What a new topic's leader answers until it has heard of the topic. So does a former leader, for good. */
export const NOT_LED = [CODE.UNKNOWN_TOPIC_OR_PARTITION, CODE.NOT_LEADER_OR_FOLLOWER]

export function onceLed<T>(attempt: () => Promise<T>, signal: AbortSignal): Promise<T> {
  return onceSettled(NOT_LED, attempt, signal, NEW_LEADER_TRIES)
}

/** Gives last words to Kafka a short time, and does not mind how they end. */
export function briefly(work: Promise<unknown>, limitMs = 1000): Promise<void> {
  return new Promise((resolve) => {
    const timer = setTimeout(resolve, limitMs)
    const end = (): void => {
      clearTimeout(timer)
      resolve()
    }
    work.then(end, end)
  })
}
