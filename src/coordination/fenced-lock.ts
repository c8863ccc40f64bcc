import type { ClaimRequest, Hold } from './claim.ts'
import { type Group, type WaitOptions, whileHeld } from './group.ts'

/** A fair lock whose every holder gets a higher fence. It is not reentrant: a second `lock` waits for the first. */
export class FencedLock {
  /** As `object@group`. */
  readonly name: string
  readonly #group: Group
  readonly #request: ClaimRequest

  /** @internal */
  constructor(name: string, object: string, group: Group) {
    this.name = name
    this.#group = group
    this.#request = { kind: 'lock', name, queue: group.keys.queue('lock', object), permits: 1 }
  }

  async lock(options: WaitOptions = {}): Promise<Hold> {
    return (await this.tryLock(Number.POSITIVE_INFINITY, options)) as Hold
  }

  /** Gives undefined if another still has the lock after the timeout. */
  tryLock(timeoutMs = 0, options: WaitOptions = {}): Promise<Hold | undefined> {
    return this.#group.acquire(this.#request, timeoutMs, options)
  }

  /** Rejects with LOCK_LOST if the lock was lost before the task ended. */
  async withLock<T>(task: (hold: Hold) => T | Promise<T>, options: WaitOptions = {}): Promise<T> {
    return whileHeld(await this.lock(options), task)
  }

  /** The fence of whoever holds the lock now. */
  async getFence(): Promise<bigint | undefined> {
    const [holder] = (await this.#group.readQueue(this.#request.queue)).served()
    return holder?.fence
  }

  async isLocked(): Promise<boolean> {
    return (await this.getFence()) !== undefined
  }

  /** Its holder loses it and its waiters are refused. The name can be used again, and fences go on rising. */
  destroy(): Promise<void> {
    return this.#group.destroyQueue(this.#request.queue)
  }
}
