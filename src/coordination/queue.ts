import { PERMITS_LEAF, splitQueueKey } from './names.ts'
import type { Entry } from './store.ts'

export interface QueuedClaim {
  readonly key: string
  readonly permits: number
  readonly fence: bigint
}

/** The claims on one lock or semaphore, as the store has them. Every client works out the same holders from them. */
export class Queue {
  /** Oldest first. */
  readonly #claims = new Map<string, QueuedClaim>()
  #permits: number | undefined

  /** From entries that are oldest first. */
  static of(entries: readonly Entry[]): Queue {
    const queue = new Queue()
    for (const entry of entries) queue.apply(entry.key, entry)
    return queue
  }

  /** Undefined for a lock, and for a semaphore that was given none yet. */
  get permits(): number | undefined {
    return this.#permits
  }

  get isEmpty(): boolean {
    return this.#claims.size === 0 && this.#permits === undefined
  }

  /** The permits that nobody holds or waits for. */
  get free(): number {
    let free = this.#permits ?? 1
    for (const { permits } of this.#claims.values()) free -= permits
    return Math.max(0, free)
  }

  has(key: string): boolean {
    return this.#claims.has(key)
  }

  apply(key: string, entry: Entry | undefined): void {
    if (splitQueueKey(key)[1] === PERMITS_LEAF) this.#permits = entry && Number(entry.value)
    else if (entry) this.#claims.set(key, { key, permits: Number(entry.value), fence: entry.createdRevision })
    else this.#claims.delete(key)
  }

  /** The oldest claims, for as long as the permits last. None passes an older one, so none starves. */
  *served(): Iterable<QueuedClaim> {
    let left = this.#permits ?? 1
    for (const claim of this.#claims.values()) {
      left -= claim.permits
      if (left < 0) return
      yield claim
    }
  }
}
