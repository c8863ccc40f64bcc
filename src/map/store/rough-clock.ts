import { type Clock, systemClock } from '../../support/clock.ts'

const READS_PER_LOOK = 64

/**
 * The time for statistics. Asking the system costs as much as all the rest of a read, so once reads come faster than it
 * ticks, some share an answer, within one turn of the event loop.
 */
export class RoughClock {
  readonly #clock: Clock
  #nowMs = 0
  #readsLeft = 0
  #isTurnWatched = false

  constructor(clock: Clock) {
    this.#clock = clock
  }

  nowMs(): number {
    if (this.#readsLeft > 0) this.#readsLeft--
    else this.#look()
    return this.#nowMs
  }

  #look(): void {
    const before = this.#nowMs
    this.#nowMs = this.#clock.nowMs()
    if (this.#nowMs !== before || this.#clock !== systemClock) return
    this.#readsLeft = READS_PER_LOOK
    if (this.#isTurnWatched) return
    this.#isTurnWatched = true
    setImmediate(() => {
      this.#isTurnWatched = false
      this.#readsLeft = 0
    })
  }
}
