import { setMaxListeners } from 'node:events'
import { Subject } from 'rxjs'
import { type ErrorCode, messageOf, UpsinkError } from '../support/errors.ts'
import { Mutex } from '../support/mutex.ts'
import { Backlog } from './backlog.ts'
import { type DestinationCounters, type ForwardingContext, newCounters } from './context.ts'
import { Courier } from './courier.ts'
import { RetryLater } from './destination.ts'
import { type OutboxHost, ownerOf } from './host.ts'
import type { Ledger } from './ledger.ts'
import type { DestinationPlan, QualityOfService } from './plan.ts'
import { Quota } from './quota.ts'
import { type Difference, findDifferences } from './verify.ts'
import { until } from './waiting.ts'

export interface DestinationStatus {
  readonly state: 'connecting' | 'filling' | 'running' | 'retrying' | 'paused' | 'stopped'
  readonly qos: QualityOfService
  readonly lanes: number
  /** The last commit that the destination has all of. */
  readonly delivered: number
  readonly backlog: { readonly commits: number; readonly bytes: number; readonly isHoldingSource: boolean }
  readonly counters: DestinationCounters
  /** What stopped it, or the cause of its latest outage. */
  readonly lastError?: { readonly code: ErrorCode | 'OUTAGE'; readonly message: string; readonly timeMs: number }
}

/** What a forwarder needs of the outbox. */
export interface ForwarderOwner extends Pick<ForwardingContext, 'durable' | 'isCatchingUp'> {
  onProgress(): void
  onSinkFailure(error: UpsinkError): void
}

/** One destination: its backlog, its quota and, unless it is paused or has stopped, its courier. */
export class Forwarder {
  readonly #context: ForwardingContext
  readonly #owner: ForwarderOwner
  readonly #backlog: Backlog
  readonly #quota: Quota
  readonly #commands = new Mutex()
  readonly #closing = new AbortController()
  #courier: Courier | undefined
  #failure: UpsinkError | undefined
  #lastOutage: RetryLater | undefined
  #lastError: DestinationStatus['lastError']

  constructor(host: OutboxHost, plan: DestinationPlan, ledger: Ledger, owner: ForwarderOwner) {
    const counters = newCounters()
    const log = host.log.child({ destination: plan.name })
    const { durable, isCatchingUp } = owner
    this.#context = { host, plan, ledger, log, counters, durable, isCatchingUp, changed$: new Subject() }
    this.#owner = owner
    this.#backlog = new Backlog(this.#context)
    this.#quota = new Quota(this.#context, this.#backlog, (error) => this.#fail(error))
    setMaxListeners(0, this.#closing.signal)
  }

  get floor(): number {
    return this.#backlog.floor
  }

  start(): void {
    const { plan, log, changed$ } = this.#context
    if (plan.placementOverride) {
      log.info(
        { placement: plan.placement, setting: plan.placementOverride },
        "The destination's placement is overridden",
      )
    }
    changed$.subscribe(() => this.#observe())
    this.#dispatch()
  }

  notify(): void {
    this.#context.changed$.next()
  }

  status(): DestinationStatus {
    const { plan, ledger, counters, durable } = this.#context
    const { delivered, routes } = ledger.progress
    const bytes = this.#backlog.journalBytes + this.#backlog.spooledBytes(['fill', 'merged', 'window'])
    return {
      state: this.#state(),
      qos: plan.qos,
      lanes: routes.lanes,
      delivered,
      backlog: { commits: durable() - delivered, bytes, isHoldingSource: this.#quota.isHoldingSource },
      counters: { ...counters },
      ...(this.#lastError && { lastError: this.#lastError }),
    }
  }

  #state(): DestinationStatus['state'] {
    const { fill, spools, isPaused } = this.#context.ledger.progress
    if (this.#failure) return 'stopped'
    if (isPaused) return 'paused'
    if (this.#courier?.outage) return 'retrying'
    if (!this.#courier?.isConnected) return 'connecting'
    return fill || spools[0]?.kind === 'fill' ? 'filling' : 'running'
  }

  delivered(sequence: number): Promise<void> {
    const isDelivered = (): boolean => {
      if (this.#failure) throw this.#failure
      return this.#has(sequence)
    }
    return this.#backlog.hurry(() => until(this.#context.changed$, isDelivered, this.#closing.signal))
  }

  /** Rejects once it has stopped with a backlog that holds the source, or has been closed. */
  untilStuck(): Promise<void> {
    const throwIfStuck = (): false => {
      if (this.#failure && this.#quota.isExhausted) throw this.#failure
      return false
    }
    return until(this.#context.changed$, throwIfStuck, this.#closing.signal)
  }

  #has(sequence: number): boolean {
    const { host, ledger, plan } = this.#context
    const { fill, spools, delivered, isPaused, prefix, periods } = ledger.progress
    if (!this.#courier?.isConnected && !isPaused) return false
    if (!host.table()) return true
    const awaitsPrefix = prefix !== plan.terms.prefix && sequence >= periods[periods.length - 1].after
    return !fill && spools[0]?.kind !== 'fill' && !awaitsPrefix && delivered >= sequence
  }

  pause(): Promise<void> {
    return this.#restartWith({ isPaused: true })
  }

  /** Also starts a destination that has stopped, and cuts short the wait for a retry. */
  async resume(): Promise<void> {
    if (this.#context.ledger.progress.isPaused || this.#failure || this.#courier?.outage) {
      await this.#restartWith({ isPaused: false })
    }
  }

  resync(): Promise<void> {
    return this.#restartWith({ fill: 'level' })
  }

  async *verify(): AsyncIterable<Difference> {
    const { host, plan, ledger, changed$, durable } = this.#context
    const { signal } = this.#closing
    if (!plan.destination.rows) {
      throw new UpsinkError('CONFIG', `The destination ${plan.name} cannot list its rows, so it cannot be verified.`)
    }
    // What is in a spool cannot be told from a difference, so the destination first gets all that is stored now.
    const sequence = durable()
    const isSettled = (): boolean => this.#has(sequence) && ledger.progress.spools.length === 0
    const isMoving = (): boolean => ['connecting', 'filling', 'running'].includes(this.#state())
    await this.#backlog.hurry(() => until(changed$, () => !isMoving() || isSettled(), signal))
    const table = host.table()
    if (!table) return
    const from = isMoving() ? (ledger.progress.window?.after ?? ledger.progress.cursor) : undefined
    const unpin = this.#backlog.pin(from ?? Number.POSITIVE_INFINITY)
    try {
      yield* findDifferences(this.#context, this.#backlog, table, from, signal)
    } catch (error) {
      if (!(error instanceof RetryLater)) throw error
      throw new UpsinkError('DESTINATION', `The destination ${plan.name} cannot be listed: ${error.message}`)
    } finally {
      unpin()
    }
  }

  async close(): Promise<void> {
    const { host, ledger } = this.#context
    this.#closing.abort(this.#failure ?? new UpsinkError('STOPPED', `The ${ownerOf(host)} no longer runs.`))
    await Promise.all([this.#quota.close(), this.#commands.run(() => this.#recall())])
    await ledger.save().catch((error) => this.#fail(error))
  }

  #restartWith(change: { isPaused: boolean } | { fill: 'level' }): Promise<void> {
    const { ledger } = this.#context
    return this.#commands.run(async () => {
      this.#closing.signal.throwIfAborted()
      await this.#recall()
      Object.assign(ledger.progress, change)
      await ledger.save().catch((error) => Promise.reject(this.#fail(error)))
      this.#failure = undefined
      this.#dispatch()
    })
  }

  #dispatch(): void {
    if (!this.#context.ledger.progress.isPaused && !this.#closing.signal.aborted) {
      this.#courier = new Courier(this.#context, this.#backlog)
      this.#courier.ended.catch((error) => this.#fail(error))
    }
    this.notify()
  }

  async #recall(): Promise<void> {
    await this.#courier?.halt()
    this.#courier = undefined
  }

  #observe(): void {
    const outage = this.#courier?.outage
    if (outage && outage !== this.#lastOutage) {
      this.#lastOutage = outage
      this.#lastError = { code: 'OUTAGE', message: outage.message, timeMs: this.#context.host.clock.nowMs() }
    }
    this.#quota.check()
    this.#owner.onProgress()
  }

  #fail(cause: unknown): UpsinkError {
    const { host, plan, log } = this.#context
    const error = cause instanceof UpsinkError ? cause : localFailure(cause, plan.name)
    const isOwn = error.code === 'DESTINATION' || error.code === 'REJECTED'
    const message = `The destination ${plan.name} of the ${ownerOf(host)} has stopped: ${error.message}`
    this.#failure = isOwn ? new UpsinkError(error.code, message, { cause }) : error
    this.#lastError = { code: error.code, message: this.#failure.message, timeMs: host.clock.nowMs() }
    if (isOwn) log.error({ code: error.code }, message)
    else this.#owner.onSinkFailure(error)
    this.notify()
    return this.#failure
  }
}

function localFailure(cause: unknown, destination: string): UpsinkError {
  const code = cause instanceof Error && 'syscall' in cause ? 'DISK' : 'DESTINATION'
  return new UpsinkError(code, `The backlog of the destination ${destination} cannot be kept: ${messageOf(cause)}`, {
    cause,
  })
}
