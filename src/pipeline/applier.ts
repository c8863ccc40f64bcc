import type { Format } from '../changelog/format.ts'
import { describePosition, type Message } from '../changelog/message.ts'
import { NO_TTL } from '../changelog/net-changes.ts'
import { storeMessage } from '../changelog/stored-message.ts'
import type { Step } from '../materializer/step.ts'
import type { ResumedMessage } from '../normalize/held-messages.ts'
import { applyOperators, checkRows } from '../normalize/user-stages.ts'
import { badData, hasCode } from '../support/errors.ts'
import { Decoder } from './decode.ts'
import type { MessageBatch } from './source.ts'
import type { Table } from './table.ts'

/** A message that the sink cannot get past. */
export interface Fault {
  readonly position: string
  readonly cause: string
  readonly isFlood: boolean
}

/** A batch on its way into the table. */
export interface Work {
  readonly batch: MessageBatch
  readonly decoder: Decoder
  /** How many of its messages are in. */
  done: number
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
  async apply(work: Work): Promise<Fault | undefined> {
    const table = this.#table
    do {
      const fault = (await this.finishPending()) ?? table.change(() => this.#applyRun(work))
      if (fault) return fault
      await table.shard.makeRoom()
    } while (work.done < work.batch.messages.length)
    return this.finishPending()
  }

  /** Applies messages until memory runs short, or one leaves work that cannot be done without waiting. */
  #applyRun(work: Work): Fault | undefined {
    const { shard, normalizer, materializer, counters, positions, options } = this.#table
    const { messages } = work.batch
    const nowMs = shard.nowMs()
    const mostBytes = shard.sizeBytes + options.budget.roomBytes
    let fault: Fault | undefined
    for (let isLast = false; !isLast && work.done < messages.length; ) {
      const i = work.done
      const message = messages[i]
      isLast = i + 1 === messages.length || shard.sizeBytes > mostBytes
      const mayWait = (isLast || messages[i + 1].origin !== message.origin) && materializer.onEmit === undefined
      const cause = work.decoder.seek(i) ?? this.#applyMessage(message, work.decoder, nowMs, mayWait, undefined)
      if (cause !== undefined) fault = this.#refuse(message, cause)
      if (fault) break
      work.done++
      counters.value.messages++
      isLast ||= normalizer.floors.needsSweep || normalizer.held.hasWoken
    }
    materializer.flush()
    positions.value = { ...positions.value, ...work.batch.positionsAfter(work.done) }
    positions.changed()
    return fault
  }

  /** Gives the cause if the message is bad, and has then changed nothing. */
  #applyMessage(
    message: Message,
    { changes, from, to }: Decoder,
    nowMs: number,
    mayWait: boolean,
    resumed: ResumedMessage | undefined,
  ): string | undefined {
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
    materializer.accept(steps, partitionId, nowMs, mayWait, ttlMs)
    normalizer.accept(to > from ? changes[to - 1] : undefined)
    return undefined
  }

  /** Keeps a bad message as a dead letter, or gives the fault that stops the sink at it. */
  #refuse(message: Message, fault: string): Fault | undefined {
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
    const { floors, held } = this.#table.normalizer
    this.#signal.throwIfAborted()
    if (floors.needsSweep) await this.#sweepTruncated()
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
    table.change(() =>
      materializer.retractAll(
        materializer.waiting.take(() => true),
        shard.nowMs(),
      ),
    )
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
