import { setMaxListeners } from 'node:events'
import { abortable } from '../outbox/waiting.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import type { ClaimRequest, Hold } from './claim.ts'
import { GroupKeys } from './names.ts'
import { Queue } from './queue.ts'
import { refusalOf, Session } from './session.ts'
import type { SessionTiming } from './session-lease.ts'
import type { CoordinationStore } from './store.ts'

/** Node's timers cannot wait for longer. */
const LONGEST_TIMEOUT_MS = 2 ** 31 - 1

export interface WaitOptions {
  /** Gives up the wait, which then rejects with the signal's reason. */
  readonly signal?: AbortSignal | undefined
}

export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return signal ? abortable(work, signal) : work
}

/** One client's view of one group: its store, and the session that its locks and semaphores share. */
export class Group {
  readonly keys: GroupKeys
  readonly #store: CoordinationStore
  readonly #timing: SessionTiming
  readonly #closed = new AbortController()
  #session: Session | undefined
  #opening: Promise<void> | undefined

  constructor(store: CoordinationStore, namespace: string, name: string, timing: SessionTiming) {
    this.#store = store
    this.keys = new GroupKeys(namespace, name)
    this.#timing = timing
    setMaxListeners(0, this.#closed.signal)
  }

  /** The task's signal aborts when the client closes. */
  async use<T>(task: (store: CoordinationStore, signal: AbortSignal) => Promise<T>): Promise<T> {
    const { signal } = this.#closed
    signal.throwIfAborted()
    return unlessAborted(task(this.#store, signal), signal)
  }

  async readQueue(prefix: string): Promise<Queue> {
    return Queue.of((await this.use((store, signal) => store.read({ key: prefix, isPrefix: true }, signal))).entries)
  }

  destroyQueue(prefix: string): Promise<void> {
    return this.use((store, signal) => store.delete({ key: prefix, isPrefix: true }, signal))
  }

  /** Gives undefined if others still stand in the way after the timeout. */
  async acquire(request: ClaimRequest, timeoutMs: number, { signal }: WaitOptions): Promise<Hold | undefined> {
    if (!(timeoutMs >= 0 && (timeoutMs <= LONGEST_TIMEOUT_MS || timeoutMs === Number.POSITIVE_INFINITY)))
      throw new UpsinkError('CONFIG', `A timeout is from 0 to ${LONGEST_TIMEOUT_MS} milliseconds, not ${timeoutMs}.`)
    signal?.throwIfAborted()
    // A claim that is sure to be withdrawn would only stand in the way of other tries.
    if (timeoutMs === 0 && !(await unlessAborted(this.#hasRoom(request), signal))) return undefined
    const deadlineMs = performance.now() + timeoutMs
    for (;;) {
      try {
        return await this.#wait(request, deadlineMs, signal)
      } catch (error) {
        // A waiter whose session ended has lost only its place.
        if (signal?.aborted || !hasCode(error, 'LOCK_LOST')) throw error
      }
    }
  }

  async close(reason: UpsinkError): Promise<void> {
    this.#closed.abort(reason)
    await this.#opening?.catch(() => undefined)
    await this.#session?.close(reason)
  }

  async #hasRoom(request: ClaimRequest): Promise<boolean> {
    const queue = await this.readQueue(request.queue)
    const refusal = refusalOf(request, queue)
    if (refusal) throw refusal
    return queue.free >= request.permits
  }

  async #wait(request: ClaimRequest, deadlineMs: number, signal: AbortSignal | undefined): Promise<Hold | undefined> {
    while (!this.#session?.isOpen) await unlessAborted(this.#openSession(), signal)
    const session = this.#session
    const claim = session.claim(request)
    const givenUp = (): Promise<void> => session.withdraw(claim, new UpsinkError('STOPPED', 'The wait was given up.'))
    try {
      await unlessAborted(claim.settled(deadlineMs - performance.now()), signal)
    } catch (error) {
      void givenUp()
      throw error
    }
    claim.signal.throwIfAborted()
    if (claim.fence !== undefined) return session.holdOf(claim, claim.fence)
    await givenUp()
    return undefined
  }

  #openSession(): Promise<void> {
    this.#opening ??= this.use(async (store, signal) => {
      const session = await Session.open(store, this.keys.queues, this.#timing, signal)
      if (signal.aborted) await session.close(signal.reason)
      this.#session = session
    }).finally(() => {
      this.#opening = undefined
    })
    return this.#opening
  }
}

/** Runs a task under a hold. One that was lost meanwhile rejects, even if the task went well, since it was not alone. */
export async function whileHeld<T>(hold: Hold, task: (hold: Hold) => T | Promise<T>): Promise<T> {
  try {
    const result = await task(hold)
    if (hasCode(hold.signal.reason, 'LOCK_LOST')) throw hold.signal.reason
    return result
  } finally {
    await hold.release()
  }
}
