import { type Clock, systemClock } from './clock.ts'

export interface RetryPolicy {
  readonly baseMs: number
  readonly multiplier: number
  readonly maxMs: number
  /** The share of a delay, from 0 to 1, that chance may take off it. */
  readonly jitter: number
}

export const DEFAULT_RETRY: RetryPolicy = { baseMs: 100, multiplier: 2, maxMs: 10_000, jitter: 0.2 }

/** The pauses of one retry loop. */
export class Backoff {
  readonly #policy: RetryPolicy
  readonly #clock: Clock
  #failures = 0

  constructor(policy: RetryPolicy = DEFAULT_RETRY, clock: Clock = systemClock) {
    this.#policy = policy
    this.#clock = clock
  }

  get failures(): number {
    return this.#failures
  }

  /** Waits out one more failure, for no less than the other side asked. Rejects once the signal aborts. */
  wait(signal: AbortSignal, atLeastMs = 0): Promise<void> {
    const { baseMs, multiplier, maxMs, jitter } = this.#policy
    const delayMs = Math.min(maxMs, baseMs * multiplier ** this.#failures++) * (1 - jitter * Math.random())
    return this.#clock.sleep(Math.max(delayMs, atLeastMs), signal)
  }

  reset(): void {
    this.#failures = 0
  }
}
