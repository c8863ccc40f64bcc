import { Subject } from 'rxjs'
import { abortable, firstOf, until } from '../../../outbox/waiting.ts'
import { Backoff } from '../../../support/backoff.ts'
import { systemClock } from '../../../support/clock.ts'
import { hasCode, messageOf } from '../../../support/errors.ts'
import { LogLimit } from '../../../support/log-limit.ts'
import { idOf, keyOfId } from '../../keys.ts'
import type { StoreBackend } from '../../standalone/store/backend.ts'
import type { Elect, Term } from './election.ts'
import type { StoreParts } from './parts.ts'
import { type Reconcile, StoreWriter } from './store-writer.ts'

const KEYS_AT_ONCE = 10_000

export interface RunnerParts extends StoreParts {
  readonly elect: Elect
  /** The store to write to in a term. */
  lend(fence: bigint | undefined): Promise<Pick<StoreBackend, 'close'> & { readonly backend: StoreBackend }>
  readonly reconcile: Reconcile
}

/** Stands for election and, while this process is elected, gives the store the writes of all processes. */
export class StoreRunner {
  readonly #parts: RunnerParts
  readonly #closing = new AbortController()
  readonly #changed$ = new Subject<void>()
  readonly #logLimit = new LogLimit()
  /** When each key's writes are to be stored, the earliest first. It goes by this process's clock alone. */
  readonly #dueAtMs = new Map<string, number>()
  readonly #flushes = new Set<string>()
  readonly #ended: Promise<void>
  #mustScan = true

  constructor(parts: RunnerParts) {
    this.#parts = parts
    this.#ended = this.#run()
  }

  /** An elected process first stores what is pending, if the store takes it within the timeout. */
  async close(): Promise<void> {
    this.#closing.abort()
    const { closed, settings, isOnline } = this.#parts.link
    await firstOf(
      closed,
      () => this.#ended,
      (over) => systemClock.sleep(isOnline ? settings.timeout : 0, over),
    )
  }

  async #run(): Promise<void> {
    const { link, elect } = this.#parts
    const { signal } = this.#closing
    const backoff = new Backoff()
    while (!signal.aborted) {
      try {
        await abortable(link.ready(), signal)
        const term = await elect(signal)
        await this.#serve(term, backoff).finally(() => term.release())
      } catch (error) {
        if (!signal.aborted) this.#warn(error)
        await backoff.wait(signal).catch(String)
      }
    }
  }

  async #serve(term: Term, backoff: Backoff): Promise<void> {
    const { link, pending, mailbox, lend, reconcile, log } = this.#parts
    const { backend, close } = await lend(term.fence)
    const writer = new StoreWriter(this.#parts, backend, term, reconcile)
    const stops: (() => unknown)[] = [close]
    try {
      const subscription = mailbox.flushes$.subscribe((id) => this.#want(() => this.#flushes.add(id)))
      subscription.add(link.events$.subscribe(() => this.#want(() => this.#scanLater())))
      stops.push(() => subscription.unsubscribe())
      stops.push((await pending.onWrite((key) => this.#want(() => this.#schedule(key)))).remove)
      log.info({ fence: term.fence?.toString() }, "This process runs the map's store")
      this.#scanLater()
      await this.#work(writer, term, backoff)
    } finally {
      this.#dueAtMs.clear()
      this.#flushes.clear()
      await Promise.allSettled(stops.map(async (stop) => stop()))
    }
  }

  /** Returns once the map closes, and throws once the term is over. */
  async #work(writer: StoreWriter, term: Term, backoff: Backoff): Promise<void> {
    const ended = AbortSignal.any([term.signal, this.#closing.signal])
    while (!ended.aborted) {
      try {
        await this.#nextWork(ended)
        await this.#storeDue(writer)
        backoff.reset()
      } catch (error) {
        if (hasCode(error, 'CONFLICT')) throw error
        if (!ended.aborted) this.#warn(error)
        this.#scanLater()
        await backoff.wait(ended).catch(String)
      }
    }
    term.signal.throwIfAborted()
    this.#scanLater()
    await this.#storeDue(writer)
  }

  async #nextWork(signal: AbortSignal): Promise<void> {
    const isUrgent = (): boolean => this.#mustScan || this.#flushes.size > 0
    await until(this.#changed$, () => isUrgent() || this.#dueAtMs.size > 0, signal)
    const [firstMs = 0] = this.#dueAtMs.values()
    const waitMs = Math.min(firstMs - performance.now(), 2 ** 31 - 1)
    if (waitMs <= 0) return
    await firstOf(
      signal,
      (over) => until(this.#changed$, isUrgent, over),
      (over) => systemClock.sleep(waitMs, over),
    )
  }

  /** After a scan all is due, since nothing says how long it has waited. */
  async #storeDue(writer: StoreWriter): Promise<void> {
    const { pending, mailbox } = this.#parts
    const flushes = [...this.#flushes]
    const isScan = this.#mustScan || flushes.length > 0
    this.#mustScan = false
    let failure: unknown
    try {
      if (isScan) for await (const { key } of pending.all()) this.#schedule(key)
      const due = this.#takeDue(isScan ? Number.POSITIVE_INFINITY : performance.now())
      for (let start = 0; start < due.length; start += KEYS_AT_ONCE) {
        const [rejection] = (await writer.store(due.slice(start, start + KEYS_AT_ONCE))).values()
        failure ??= rejection
      }
      if (failure) this.#warn(failure)
    } catch (error) {
      failure = error
      throw error
    } finally {
      for (const id of flushes) this.#flushes.delete(id)
      // The next holder of the lock answers instead.
      if (!hasCode(failure, 'LOCK_LOST') && !hasCode(failure, 'CONFLICT'))
        await Promise.allSettled(flushes.map((id) => mailbox.answer(id, failure)))
    }
  }

  #takeDue(untilMs: number): Buffer[] {
    const keys: Buffer[] = []
    for (const [id, dueAtMs] of this.#dueAtMs) {
      if (dueAtMs > untilMs) break
      this.#dueAtMs.delete(id)
      keys.push(keyOfId(id))
    }
    return keys
  }

  #schedule(key: Buffer): void {
    const dueAtMs = performance.now() + 1000 * this.#parts.config['write-delay-seconds']
    if (!this.#dueAtMs.has(idOf(key))) this.#dueAtMs.set(idOf(key), dueAtMs)
  }

  #scanLater(): void {
    this.#mustScan = true
  }

  #want(note: () => void): void {
    note()
    this.#changed$.next()
  }

  #warn(error: unknown): void {
    if (!this.#logLimit.allows(systemClock.nowMs())) return
    this.#parts.log.warn({ cause: messageOf(error) }, "The map's store does not take its writes; they stay queued")
  }
}
