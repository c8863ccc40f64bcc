import type { Clock } from '../support/clock.ts'

/** Node's timers cannot wait for much longer. */
const LONGEST_MS = 24 * 3_600_000

/** A timer that is set at most once at a time. It may ring early for a wait of more than a day. */
export class Alarm {
  readonly #clock: Clock
  readonly #ring: () => void
  #waiting: AbortController | undefined

  constructor(clock: Clock, ring: () => void) {
    this.#clock = clock
    this.#ring = ring
  }

  get isSet(): boolean {
    return this.#waiting !== undefined
  }

  set(afterMs: number): void {
    this.clear()
    const waiting = new AbortController()
    this.#waiting = waiting
    const ring = (): void => {
      if (this.#waiting !== waiting) return
      this.#waiting = undefined
      this.#ring()
    }
    this.#clock.sleep(Math.min(afterMs, LONGEST_MS), waiting.signal).then(ring, () => undefined)
  }

  clear(): void {
    this.#waiting?.abort()
    this.#waiting = undefined
  }
}
