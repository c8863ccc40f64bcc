import type { Logger } from 'pino'
import type { Clock } from '../support/clock.ts'
import { messageOf } from '../support/errors.ts'
import { LogLimit } from '../support/log-limit.ts'

export interface Surroundings {
  readonly clock: Clock
  readonly log: Logger
}

/** Runs users' listeners, extractors and comparators so that a fault in one is logged, and harms nothing else. */
export class UserCode {
  readonly #surroundings: Surroundings
  readonly #limit = new LogLimit()

  constructor(surroundings: Surroundings) {
    this.#surroundings = surroundings
  }

  /** The result is undefined where the function throws. */
  guard<Given extends unknown[], Result>(
    role: string,
    work: (...given: Given) => Result,
  ): (...given: Given) => Result | undefined {
    return (...given) => {
      try {
        const result = work(...given)
        if (result instanceof Promise) result.catch((error: unknown) => this.report(role, error))
        return result
      } catch (error) {
        this.report(role, error)
        return undefined
      }
    }
  }

  report(role: string, error: unknown): void {
    const { clock, log } = this.#surroundings
    if (this.#limit.allows(clock.nowMs())) log.error(`${role} failed: ${messageOf(error)}`)
  }
}
