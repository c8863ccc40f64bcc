import { Subject } from 'rxjs'
import { until } from '../../outbox/waiting.ts'

/** Leaves room for clocks that run at different rates. */
const TRUSTED_SHARE = 0.9

/** A time by two clocks: the one may stand still while the machine sleeps, and the other may be set back. */
export interface Moment {
  readonly steadyMs: number
  readonly wallMs: number
}

export function now(): Moment {
  return { steadyMs: performance.now(), wallMs: Date.now() }
}

const NEVER: Moment = { steadyMs: Number.NEGATIVE_INFINITY, wallMs: Number.NEGATIVE_INFINITY }

/**
 * How long a member can be sure that it is in its group, and so that nobody has been given its shards. The coordinator
 * drops a member a session after it last heard from it, or when it sits out a rebalance. Both are counted from when a
 * request was sent, so the lease ends first, however long the process was frozen and whatever answer it then finds.
 */
export class Lease {
  /** Emits when it is held again after a lapse. */
  readonly regained$ = new Subject<void>()
  readonly #sessionMs: number
  readonly #rebalanceMs: number
  readonly #now: () => Moment
  #heardAt = NEVER
  #stableAt = NEVER

  constructor(sessionMs: number, rebalanceMs: number, clock = now) {
    this.#sessionMs = sessionMs
    this.#rebalanceMs = rebalanceMs
    this.#now = clock
  }

  get isHeld(): boolean {
    const { steadyMs, wallMs } = this.#now()
    const isWithin = (since: Moment, limitMs: number): boolean =>
      Math.max(steadyMs - since.steadyMs, wallMs - since.wallMs) < TRUSTED_SHARE * limitMs
    return isWithin(this.#heardAt, this.#sessionMs) && isWithin(this.#stableAt, this.#rebalanceMs)
  }

  /** The coordinator knew the member when it got a heartbeat that was sent then. */
  renew(sentAt: Moment, { isRebalancing }: { readonly isRebalancing: boolean }): void {
    const wasHeld = this.isHeld
    this.#heardAt = sentAt
    if (!isRebalancing) this.#stableAt = sentAt
    if (!wasHeld && this.isHeld) this.regained$.next()
  }

  end(): void {
    this.#heardAt = NEVER
    this.#stableAt = NEVER
  }

  async whenHeld(signal: AbortSignal): Promise<void> {
    await until(this.regained$, () => this.isHeld, signal)
    signal.throwIfAborted()
  }
}
