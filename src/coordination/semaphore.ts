import { UpsinkError } from '../support/errors.ts'
import type { Hold } from './claim.ts'
import { type Group, type WaitOptions, whileHeld } from './group.ts'
import { PERMITS_LEAF } from './names.ts'

/** A fair semaphore. The permits of a client that dies come back when its session ends. */
export class Semaphore {
  /** As `object@group`. */
  readonly name: string
  readonly #group: Group
  readonly #queue: string
  /** What the config gives it, until this client has stored that. */
  #pendingPermits: number | undefined
  readonly #configuredPermits: number | undefined

  /** @internal */
  constructor(name: string, object: string, group: Group, configuredPermits: number | undefined) {
    this.name = name
    this.#group = group
    this.#queue = group.keys.queue('semaphore', object)
    this.#configuredPermits = configuredPermits
    this.#pendingPermits = configuredPermits
  }

  /** Gives it this many permits unless it has some, and says whether it did. */
  async init(permits: number): Promise<boolean> {
    await this.#configure()
    const outcome = await this.#storePermits(permits, 0n)
    if (outcome !== 'unsure') return outcome !== 'refused'
    return (await this.#group.readQueue(this.#queue)).permits === permits
  }

  /** Changes how many there are in all. Those that are held stay held. */
  async setPermits(permits: number): Promise<void> {
    await this.#storePermits(permits)
    this.#pendingPermits = undefined
  }

  /** Those that nobody holds or waits for. */
  async availablePermits(): Promise<number> {
    await this.#configure()
    const queue = await this.#group.readQueue(this.#queue)
    return queue.permits === undefined ? 0 : queue.free
  }

  async acquire(permits = 1, options: WaitOptions = {}): Promise<Hold> {
    return (await this.tryAcquire(permits, Number.POSITIVE_INFINITY, options)) as Hold
  }

  /** Gives undefined if they are still not free after the timeout. */
  async tryAcquire(permits = 1, timeoutMs = 0, options: WaitOptions = {}): Promise<Hold | undefined> {
    this.#requireCount(permits, 1)
    await this.#configure()
    return this.#group.acquire({ kind: 'semaphore', name: this.name, queue: this.#queue, permits }, timeoutMs, options)
  }

  /** Rejects with LOCK_LOST if the permits were lost before the task ended. */
  async withPermits<T>(permits: number, task: (hold: Hold) => T | Promise<T>, options: WaitOptions = {}): Promise<T> {
    return whileHeld(await this.acquire(permits, options), task)
  }

  /** Its holders lose their permits and its waiters are refused. The name can be used again. */
  async destroy(): Promise<void> {
    await this.#group.destroyQueue(this.#queue)
    this.#pendingPermits = this.#configuredPermits
  }

  async #configure(): Promise<void> {
    if (this.#pendingPermits !== undefined) await this.setPermits(this.#pendingPermits)
  }

  #storePermits(permits: number, ifRevision?: bigint) {
    this.#requireCount(permits, 0)
    const put = { key: this.#queue + PERMITS_LEAF, value: String(permits), ifRevision }
    return this.#group.use((store, signal) => store.put(put, signal))
  }

  #requireCount(permits: number, least: number): void {
    if (Number.isSafeInteger(permits) && permits >= least) return
    throw new UpsinkError(
      'CONFIG',
      `The semaphore ${this.name} takes a whole number of permits from ${least}, not ${permits}.`,
    )
  }
}
