import type { Format } from '../changelog/format.ts'
import { describePosition, type Message } from '../changelog/message.ts'
import { NO_TTL } from '../changelog/net-changes.ts'
import { storeMessage } from '../changelog/stored-message.ts'
import type { Receiver } from '../cluster/routing/receiver.ts'
import type { Settlement } from '../materializer/catalog.ts'
import type { Step } from '../materializer/step.ts'
import type { ResumedMessage } from '../normalize/held-messages.ts'
import { applyOperators, checkRows } from '../normalize/user-stages.ts'
import { badData, hasCode } from '../support/errors.ts'
import { Decoder } from './decode.ts'
import type { MessageBatch } from './source.ts'
import type { Table } from './table.ts'

/** A message that the sink cannot get past. */
export interface BadMessage {
  readonly position: string
  readonly cause: string
  readonly isFlood: boolean
}

/** The next message would be the sink's first, and must wait until another shard has settled the rules. */
export const UNSETTLED = Symbol('unsettled')

export type Fault = BadMessage | typeof UNSETTLED

/** A batch on its way into the table. */
export interface Work {
  readonly batch: MessageBatch
  /** How many of its messages are in. */
  done: number
  /** How many changes those brought: one a message, but for routed records. */
  changeCount: number
}

/** Puts messages into a table, each whole or not at all, and leaves the positions right at every await. */
export class Applier {
  /** Positions whose message is to become a dead letter, whatever `on-error` says. */
  readonly skips = new Set<string>()
  readonly #table: Table
  readonly #format: Format
  readonly #signal: AbortSignal
  #isStillHeld = false

  constructor(table: Table, format: Format, signal: AbortSignal) {
    this.#table = table
    this.#format = format
    this.#signal = signal
  }

  /** Goes on until the batch is in, or to a message that stops the sink; it can then be called again. */
  async apply(work: Work, decoder: Decoder): Promise<Fault | undefined> {
    const table = this.#table
    do {
      const fault = (await this.finishPending()) ?? table.change(() => this.#applyRun(work, decoder))
      if (fault) return fault
      await table.shard.makeRoom()
    } while (work.done < work.batch.messages.length)
    return this.finishPending()
  }

  /** As `apply`, for the records that other shards have routed here. */
  async applyRouted(work: Work, receiver: Receiver): Promise<Fault | undefined> {
    const table = this.#table
    const { messages } = work.batch
    do {
      await this.#sweepTruncated()
      table.change(() => {
        if (work.done < messages.length) work.changeCount += receiver.apply(messages[work.done++], table.shard.nowMs())
        this.#endRun(work)
      })
      await table.shard.makeRoom()
    } while (work.done < messages.length)
    const fault = await this.finishPending()
    // The settlement comes by these records, so they must not wait for it.
    return fault === UNSETTLED ? undefined : fault
  }

  /** Applies messages until memory runs short, or one leaves work that cannot be done without waiting. */
  #applyRun(work: Work, decoder: Decoder): Fault | undefined {
    const { shard, normalizer, materializer, counters, options } = this.#table
    const { messages } = work.batch
    const nowMs = shard.nowMs()
    const mostBytes = shard.sizeBytes + options.budget.roomBytes
    let fault: Fault | undefined
    for (let isLast = false; !isLast && work.done < messages.length; ) {
      const i = work.done
      const message = messages[i]
      isLast = i + 1 === messages.length || shard.sizeBytes > mostBytes
      const mayWait =
        (isLast || messages[i + 1].origin !== message.origin) && (!materializer.onEmit || materializer.mayEmitLate)
      const cause = decoder.seek(i) ?? this.#applyMessage(message, decoder, nowMs, mayWait, undefined)
      if (cause !== undefined) fault = this.#refuse(message, cause)
      if (fault) break
      work.done++
      work.changeCount++
      counters.value.messages++
      isLast ||= normalizer.floors.needsSweep || normalizer.held.hasWoken
    }
    this.#endRun(work)
    return fault
  }

  #endRun({ batch, done }: Work): void {
    const { materializer, positions } = this.#table
    materializer.flush()
    positions.value = { ...positions.value, ...batch.positionsAfter(done) }
    positions.changed()
  }

  /** Gives the cause if the message cannot go in, and has then changed nothing. */
  #applyMessage(
    message: Message,
    { changes, from, to }: Decoder,
    nowMs: number,
    mayWait: boolean,
    resumed: ResumedMessage | undefined,
  ): string | typeof UNSETTLED | undefined {
    const { normalizer, materializer, catalog, settings } = this.#table
    const partitionId = catalog.partitionId(message.origin)
    let steps: Step[] = []
    let ttlMs: number | undefined
    try {
      normalizer.begin(partitionId, steps, resumed)
      for (let i = from; i < to; i++) {
        if (!resumed || i - from === resumed.changeIndex)
          this.#isStillHeld = !normalizer.normalize(changes[i], i - from)
      }
      if (settings.operators) steps = applyOperators(steps, settings.operators)
      if (settings.schema) checkRows(steps, settings.schema)
      if (settings.ttlHeader !== undefined) ttlMs = ttlOf(message, settings.ttlHeader)
      materializer.prepare(steps, partitionId)
    } catch (error) {
      if (!hasCode(error, 'BAD_DATA')) throw error
      normalizer.revert()
      return error.message
    }
    if (steps.length > 0 && !catalog.isSettled && !this.#settle(materializer.settlementBy(steps))) {
      normalizer.revert()
      return UNSETTLED
    }
    materializer.accept(steps, partitionId, nowMs, mayWait, ttlMs)
    normalizer.accept(to > from ? changes[to - 1] : undefined)
    return undefined
  }

  #settle(settlement: Settlement): boolean {
    const { router, catalog } = this.#table
    if (router) return router.settle(settlement)
    catalog.settle(settlement)
    return true
  }

  /** Keeps a bad message as a dead letter, or gives the fault that stops the sink at it. */
  #refuse(message: Message, fault: string | typeof UNSETTLED): Fault | undefined {
    if (fault === UNSETTLED) return fault
    const cause = message.foundAt ? `${fault} (at ${message.foundAt})` : fault
    const { deadLetters, settings } = this.#table
    const position = describePosition(message.origin, message.offset)
    if (!this.skips.delete(position)) {
      if (settings.onError === 'stop') return { position, cause, isFlood: false }
      const { flood } = deadLetters
      if (flood) return { position, cause: `${cause}; and ${flood}`, isFlood: true }
    }
    deadLetters.addMessage(storeMessage(message), cause)
    return undefined
  }

  /** Does what earlier messages have left to do, before or after a restart: truncates, and held messages that can go on. */
  async finishPending(): Promise<Fault | undefined> {
    const { held } = this.#table.normalizer
    this.#signal.throwIfAborted()
    await this.#sweepTruncated()
    while (held.hasWoken) {
      const fault = await this.#resumeHeld()
      if (fault) return fault
      await this.#table.shard.makeRoom()
    }
    return undefined
  }

  async #sweepTruncated(): Promise<void> {
    const table = this.#table
    const { materializer, normalizer, shard } = table
    const { floors } = normalizer
    if (!floors.needsSweep) return
    table.change(() => materializer.flushWaiting(shard.nowMs()))
    await table.sweepHistories(
      () => materializer.truncateOpen((row) => floors.isSweptAway(row), shard.nowMs()),
      this.#signal,
    )
    for await (const _ of normalizer.sweepTruncated()) this.#signal.throwIfAborted()
    floors.finishSweep()
  }

  async #resumeHeld(): Promise<Fault | undefined> {
    const table = this.#table
    const { held } = table.normalizer
    const resumed = table.shard.access(() => held.firstWoken())
    const { message } = resumed
    await this.#format.prepare?.([message], this.#signal)
    return table.change(() => {
      this.#isStillHeld = false
      const decoder = new Decoder(this.#format, [message])
      const cause = decoder.seek(0) ?? this.#applyMessage(message, decoder, table.shard.nowMs(), false, resumed)
      table.materializer.flush()
      const fault = cause === undefined ? undefined : this.#refuse(message, cause)
      if (fault) return fault
      if (this.#isStillHeld) held.keepWaiting()
      else held.dropWoken()
      return undefined
    })
  }
}

function ttlOf(message: Message, header: string): number {
  const text = message
    .headers()
    .findLast(([name]) => name === header)?.[1]
    ?.toString()
  if (text === undefined) return NO_TTL
  if (/^(-1|\d{1,15})$/.test(text)) return Number(text)
  throw badData(
    `the header ${JSON.stringify(header)} should hold milliseconds in decimal, but holds ${JSON.stringify(text.slice(0, 40))}`,
  )
}
