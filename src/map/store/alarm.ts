import type { Clock } from '../../support/clock.ts'

/** Node's timers cannot wait for much longer. Ringing early does no harm, since the owner looks at the time. */
const LONGEST_WAIT_MS = 24 * 3_600_000

/** One timer, which rings at the earliest time that it was set for. */
export class Alarm {
  readonly #clock: Clock
  readonly #ring: () => void
  #dueMs = Number.POSITIVE_INFINITY
  #waiting: AbortController | undefined

  constructor(clock: Clock, ring: () => void) {
    this.#clock = clock
    this.#ring = ring
  }

  setFor(dueMs: number): void {
    if (dueMs >= this.#dueMs) return
    this.cancel()
    const waiting = new AbortController()
    this.#waiting = waiting
    this.#dueMs = dueMs
    const waitMs = Math.min(LONGEST_WAIT_MS, Math.max(1, dueMs - this.#clock.nowMs()))
    this.#clock.sleep(waitMs, waiting.signal).then(
      () => {
        if (waiting.signal.aborted) return
        this.cancel()
        this.#ring()
      },
      () => undefined,
    )
  }

  cancel(): void {
    this.#waiting?.abort()
    this.#waiting = undefined
    this.#dueMs = Number.POSITIVE_INFINITY
  }
}
