import type { UpsinkError } from '../support/errors.ts'
import type { QueueKind } from './names.ts'

/** A lock, or permits of a semaphore, while they are held. */
export interface Hold {
  /** Higher than that of every earlier holder. Give it to the resource, which must refuse one lower than it has seen. */
  readonly fence: bigint
  /** Aborts when the hold ends: with a LOCK_LOST error if it was lost, and with STOPPED if it was released. */
  readonly signal: AbortSignal
  /** Reads this process's clock, so it is right even in the first statement after a long pause. */
  readonly isHeld: boolean
  /** Never rejects: what cannot be released now goes with a later heartbeat, or with the session. */
  release(): Promise<void>
}

export interface ClaimRequest {
  readonly kind: QueueKind
  /** As `object@group`, for messages. */
  readonly name: string
  /** The prefix of the queue's keys. */
  readonly queue: string
  readonly permits: number
}

/** A place in a queue, from when it is asked for until it is given up or lost. */
export class Claim {
  readonly key: string
  readonly request: ClaimRequest
  /** Of its write, once that is answered. */
  revision: bigint | undefined
  /** Set when it is served. */
  fence: bigint | undefined
  /** Whether the client has seen where it stands in the queue. */
  isPlaced = false
  readonly #ended = new AbortController()
  #onChange: (() => void) | undefined

  constructor(key: string, request: ClaimRequest) {
    this.key = key
    this.request = request
  }

  get signal(): AbortSignal {
    return this.#ended.signal
  }

  place(fence: bigint | undefined): void {
    this.isPlaced = true
    this.fence ??= fence
    this.#onChange?.()
  }

  end(reason: UpsinkError): void {
    this.#ended.abort(reason)
    this.#onChange?.()
  }

  /** Resolves once it is served or has ended, or is still waiting in the queue after this long. */
  settled(timeoutMs: number): Promise<void> {
    return new Promise((resolve) => {
      let isLate = timeoutMs <= 0
      const check = (): void => {
        if (this.fence === undefined && !this.signal.aborted && !(isLate && this.isPlaced)) return
        clearTimeout(timer)
        resolve()
      }
      const giveUp = (): void => {
        isLate = true
        check()
      }
      const timer = isLate || !Number.isFinite(timeoutMs) ? undefined : setTimeout(giveUp, timeoutMs)
      this.#onChange = check
      check()
    })
  }
}
