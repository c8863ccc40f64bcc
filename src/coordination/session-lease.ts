import { systemClock } from '../support/clock.ts'
import { messageOf } from '../support/errors.ts'
import type { CoordinationStore, Lease } from './store.ts'

/** The share of a lease that the client does not count on, since the server's clock may run faster than its own. */
const DRIFT_MARGIN = 0.05

type Renewer = Pick<CoordinationStore, 'renew'>

export interface SessionTiming {
  readonly ttlMs: number
  readonly heartbeatMs: number
}

/** The steady clock stands still while the machine sleeps, and the wall clock can be set back, so both are read. */
export class Stopwatch {
  readonly #steadyMs = performance.now()
  readonly #wallMs = Date.now()

  get elapsedMs(): number {
    return Math.max(performance.now() - this.#steadyMs, Date.now() - this.#wallMs)
  }
}

export interface LeaseOwner {
  /** Aborts once the lease is no longer wanted. */
  readonly signal: AbortSignal
  /** Comes before each heartbeat, and may end the session instead. */
  onBeat(): void
  onLoss(cause: string): void
}

/**
 * A lease and its heartbeats. Its time is counted from when the last answered heartbeat was sent, so a client that is
 * frozen or cut off knows of the loss by its own clock, before the server can give its locks to another.
 */
export class SessionLease {
  readonly id: string
  readonly #store: Renewer
  readonly #owner: LeaseOwner
  readonly #trustedMs: number
  #sinceRenewal: Stopwatch
  #deadline: NodeJS.Timeout | undefined
  #lastFailure = ''

  constructor(store: Renewer, lease: Lease, sinceAsked: Stopwatch, owner: LeaseOwner) {
    this.id = lease.id
    this.#store = store
    this.#owner = owner
    this.#trustedMs = lease.ttlMs * (1 - DRIFT_MARGIN)
    this.#sinceRenewal = sinceAsked
    owner.signal.addEventListener('abort', () => clearTimeout(this.#deadline))
  }

  /** Runs until the owner's signal aborts. */
  async keepAlive(heartbeatMs: number): Promise<void> {
    if (!Number.isFinite(this.#trustedMs)) return
    const { signal } = this.#owner
    this.#watchDeadline()
    while (!signal.aborted) {
      try {
        await systemClock.sleep(this.#lastFailure ? heartbeatMs / 4 : heartbeatMs, signal)
        this.#owner.onBeat()
        await this.renew()
      } catch (error) {
        this.#lastFailure = messageOf(error)
      }
    }
  }

  /** Tells the owner if the time is up. A timer would be too late for code that runs first after a freeze. */
  checkDeadline(): void {
    if (this.#sinceRenewal.elapsedMs < this.#trustedMs) return
    const failure = this.#lastFailure && ` (${this.#lastFailure})`
    this.#owner.onLoss(`no heartbeat of its session was answered in time${failure}`)
  }

  /** Tells the owner if the lease has ended. */
  async renew(): Promise<void> {
    this.checkDeadline()
    this.#owner.signal.throwIfAborted()
    const sinceSent = new Stopwatch()
    if (!(await this.#store.renew(this.id, this.#owner.signal))) return this.#owner.onLoss('its session has ended')
    this.#sinceRenewal = sinceSent
    this.#lastFailure = ''
  }

  #watchDeadline(): void {
    this.checkDeadline()
    if (this.#owner.signal.aborted) return
    this.#deadline = setTimeout(() => this.#watchDeadline(), this.#trustedMs - this.#sinceRenewal.elapsedMs)
  }
}
