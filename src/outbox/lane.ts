import { keyJson } from '../changelog/key.ts'
import type { NetChange } from '../changelog/net-changes.ts'
import { hasCode, messageOf, UpsinkError } from '../support/errors.ts'
import { expiresAtMs } from './change-merger.ts'
import type { ForwardingContext } from './context.ts'
import { type Connection, RetryLater, Unreachable } from './destination.ts'
import { deadLetter, sweepExpired } from './expiry.ts'
import type { LaneProgress } from './ledger.ts'
import { connect, conversationOf, disconnect, type Halt } from './link.ts'
import { followMark, markOf } from './mark.ts'
import { remotely } from './outage.ts'
import type { Cut, OpenWindow } from './window.ts'

/**
 * One ordered stream of batches. The next batch follows from the window and the lane's progress alone, so the quality
 * of service comes down to where that progress is kept:
 *
 * - exactly once: in the mark, with the batch;
 * - at least once: in the ledger, after the batch;
 * - at most once: in the ledger, before the batch.
 */
export class Lane {
  readonly #context: ForwardingContext
  readonly #number: number
  readonly #onWritten: () => void
  #connection: Connection | undefined
  /** The sequence of a batch that may have arrived, and so must not change. */
  #batchInDoubt: number | undefined

  constructor(context: ForwardingContext, number: number, onWritten: () => void) {
    this.#context = context
    this.#number = number
    this.#onWritten = onWritten
    const { lanes, window } = context.ledger.progress
    lanes[number] ??= { batch: 1, done: 0, expiredUntilMs: 0 }
    if (window) this.#batchInDoubt = lanes[number].batch
  }

  get #progress(): LaneProgress {
    return this.#context.ledger.progress.lanes[this.#number]
  }

  get #followsMarks(): boolean {
    const { qos, destination } = this.#context.plan
    return qos === 'exactly-once' || (qos === 'at-least-once' && destination.keepsMarks === true)
  }

  /** The outage that the connection has found by itself, if any. */
  get breakdown(): RetryLater | undefined {
    const broken = this.#connection?.broken
    return broken?.aborted ? new RetryLater(messageOf(broken.reason), 0) : undefined
  }

  async connect(signal: AbortSignal): Promise<void> {
    if (this.#connection) return
    const { ledger, changed$ } = this.#context
    this.#connection = await this.#connectAnywhere(signal)
    this.#connection.broken?.addEventListener('abort', () => changed$.next())
    if (this.#connection.isOutOfStep) ledger.progress.fill = 'level'
    if (this.#followsMarks) await followMark(this.#context, this.#progress, this.#connection.mark)
  }

  /** A fence and a mark keep the order through any endpoint, so an exactly-once lane goes round one that is down. */
  async #connectAnywhere(signal: AbortSignal): Promise<Connection> {
    const { plan, ledger, log } = this.#context
    const { prefix, routes, address } = ledger.progress
    const isExactlyOnce = plan.qos === 'exactly-once'
    const expectsMark = this.#progress.mark !== undefined && address === plan.address
    const role = { destination: plan.name, lane: this.#number, prefix, isExactlyOnce, expectsMark }
    const own = routes.endpoints[this.#number % routes.endpoints.length]
    let outage: RetryLater | undefined
    for (const endpoint of new Set([own, ...((isExactlyOnce && plan.destination.endpoints) || [])])) {
      try {
        const connection = await connect(this.#context, plan.destination, { ...role, endpoint }, signal)
        if (outage)
          log.warn({ lane: this.#number, cause: outage.message }, "A lane's endpoint is down, so it uses another")
        return connection
      } catch (error) {
        if (!(error instanceof RetryLater)) throw error
        outage ??= error
      }
    }
    throw outage
  }

  async disconnect(): Promise<void> {
    const connection = this.#connection
    this.#connection = undefined
    await disconnect(this.#context, connection)
  }

  /** Delivers what is left of the lane's part of the window. */
  async deliver(window: OpenWindow, halt: Halt): Promise<void> {
    const { host, ledger } = this.#context
    const progress = this.#progress
    const isLive = (change: NetChange): boolean => expiresAtMs(change) > progress.expiredUntilMs
    const findNextExpiry = (): number => window.nextExpiryMs(this.#number, progress.done, progress.expiredUntilMs)
    // A fill leaves a mark even where it changes no row, so that the state it replaces is refused from then on.
    let mustMark = this.#followsMarks && ledger.progress.spools[0]?.kind === 'fill'
    await sweepExpired(this.#context, window, this.#number, halt)
    for (let nextExpiryMs = findNextExpiry(); ; ) {
      halt.soon.throwIfAborted()
      const { count, bytes } = window.record.limits
      const cut = window.cut(
        this.#number,
        progress.done,
        { count: Math.min(count, progress.most ?? count), bytes },
        isLive,
      )
      const nowMs = host.clock.nowMs()
      if (nextExpiryMs <= nowMs && this.#mayExpire(cut, nowMs)) {
        if (this.#batchInDoubt === progress.batch) progress.batch++
        progress.sweep = { untilMs: nowMs, done: progress.done }
        await sweepExpired(this.#context, window, this.#number, halt)
        nextExpiryMs = findNextExpiry()
      } else if (cut.changes.length > 0 || (mustMark && progress.done === 0)) {
        await this.#send(window, cut, halt)
        mustMark = false
      } else return
    }
  }

  /** A batch that may have arrived is sent again whole, or not at all. A mark leaves no such doubt. */
  #mayExpire({ changes }: Cut, nowMs: number): boolean {
    const isInDoubt = this.#context.plan.qos === 'at-least-once' && this.#batchInDoubt === this.#progress.batch
    return !isInDoubt || changes.every((change) => expiresAtMs(change) <= nowMs)
  }

  async #send(window: OpenWindow, { changes, done }: Cut, halt: Halt): Promise<void> {
    const { host, plan, ledger, counters } = this.#context
    const progress = this.#progress
    const before = progress.done
    const sequence = progress.batch
    const mark = markOf(this.#context, window.record, this.#number, done)
    const batch = {
      changes,
      table: window.table,
      commit: window.commitOf(host),
      mark,
      conversation: conversationOf(this.#context, this.#number),
      sequence,
    }
    const advance = (): void => {
      progress.done = done
      progress.batch = sequence + 1
    }
    if (plan.qos === 'at-most-once') {
      advance()
      await ledger.save()
    }
    await this.#context.host.share?.whenSure(halt.soon)
    const earlierDoubt = this.#batchInDoubt
    this.#batchInDoubt = sequence
    try {
      await remotely(() => (this.#connection as Connection).write(batch), halt.now)
    } catch (error) {
      if (hasCode(error, 'REJECTED')) {
        progress.done = before
        progress.batch = sequence + 1
        return this.#isolate(window, { changes, done }, error).finally(() => ledger.save())
      }
      if (error instanceof Unreachable) {
        progress.done = before
        progress.batch = sequence
        this.#batchInDoubt = earlierDoubt
        await ledger.save()
      } else if (plan.qos === 'at-most-once') counters.abandoned += changes.length
      throw error
    }
    advance()
    progress.most &&= Math.min(2 * progress.most, window.record.limits.count)
    counters.written += changes.length
    counters.batches++
    this.#onWritten()
    if (this.#followsMarks) progress.mark = mark
    else if (plan.qos === 'at-least-once') await ledger.save()
  }

  /** Halves the batch until the rejected row is alone in it. Each batch that is accepted doubles it again. */
  async #isolate({ table }: OpenWindow, { changes, done }: Cut, rejection: UpsinkError): Promise<void> {
    const { host, plan, counters, log } = this.#context
    this.#progress.most = Math.max(1, changes.length >> 1)
    if (changes.length > 1) return
    if (changes.length === 0)
      throw new UpsinkError('DESTINATION', `it rejects a batch with no rows: ${rejection.message}`)
    const key = keyJson(table, changes[0].key)
    if (plan.onError === 'stop') {
      const mend = `Mend the destination and resume it${host.kind === 'map' ? '' : ', or mend the row at its source and resync'}`
      const wayOn = `${mend}, or set on-error: dead-letter to pass such rows over.`
      throw new UpsinkError('REJECTED', `it rejects the row ${key}: ${rejection.message}. ${wayOn}`, {
        cause: rejection,
      })
    }
    await deadLetter(this.#context, table, changes[0], rejection.message)
    log.debug({ key, cause: rejection.message }, 'A rejected row became a dead letter')
    counters.rejected++
    this.#progress.done = done
  }
}
