// A dead letter's key is its space and its ordinal, and its value a `DeadLetter` as JSON.

import type { Logger } from 'pino'
import { describePosition } from '../changelog/message.ts'
import type { StoredMessage } from '../changelog/stored-message.ts'
import type { Counters } from '../materializer/counters.ts'
import type { Document } from '../state/documents.ts'
import type { Shard } from '../state/shard.ts'
import type { Slot } from '../state/slot.ts'
import { keyIn, ordinal, Space } from '../state/spaces.ts'
import { LogLimit } from '../support/log-limit.ts'

export const DEFAULT_FLOOD_COUNT = 1000
/** This many good messages make up for one dead letter. */
const GOOD_MESSAGES_PER_LETTER = 10
const PAGE_LETTERS = 500
const PAGE_BYTES = 2 ** 20

/** A message that could not be used, or a row that a destination refused. Keys, values and headers are in base64. */
export interface DeadLetter extends Partial<StoredMessage> {
  /** From 1, in each sink. */
  readonly number: number
  readonly time: string
  readonly cause: string
  /** Of the message, as `--skip` takes it. */
  readonly position?: string
  /** That refused the row. */
  readonly destination?: string
}

export class DeadLetters {
  readonly #shard: Shard
  readonly #slot: Slot
  readonly #counters: Counters
  readonly #floodCount: number
  readonly #log: Logger
  readonly #logLimit = new LogLimit()
  /** The numbers of the last letter that was removed, and of the last that was sent to the topic. */
  readonly #cursors: Document<{ cleared: number; sent: number }>
  #level = 0
  #messagesAtLevel: number

  constructor(shard: Shard, counters: Counters, floodCount: number, log: Logger) {
    this.#shard = shard
    this.#slot = shard.slot()
    this.#counters = counters
    this.#floodCount = floodCount
    this.#log = log
    this.#cursors = shard.documents.open('dead-letters', { cleared: 0, sent: 0 })
    this.#messagesAtLevel = counters.messages
  }

  /** Why no more letters are taken, if there has been a flood. */
  get flood(): string | undefined {
    const goodMessages = this.#counters.messages - this.#messagesAtLevel
    this.#level = Math.max(0, this.#level - Math.max(0, goodMessages) / GOOD_MESSAGES_PER_LETTER)
    this.#messagesAtLevel = this.#counters.messages
    if (this.#level < this.#floodCount) return undefined
    return `there is a flood of dead letters: ${this.#floodCount} more than one in ${GOOD_MESSAGES_PER_LETTER} messages allows`
  }

  addMessage(message: StoredMessage, cause: string): void {
    this.#add({ cause, position: describePosition(message, message.offset), ...message })
    // The message itself is about to be counted, and is not a good one.
    this.#messagesAtLevel++
  }

  addRefusedRow(destination: string, key: Buffer, row: Buffer | undefined, cause: string): void {
    this.#add({ cause, destination, key: key.toString('base64'), value: row?.toString('base64') ?? null })
  }

  #add(facts: Omit<DeadLetter, 'number' | 'time'>): void {
    const nowMs = this.#shard.nowMs()
    const number = ++this.#counters.deadLetters
    const letter: DeadLetter = { number, time: new Date(nowMs).toISOString(), ...facts }
    this.#slot.set(keyOf(number), Buffer.from(JSON.stringify(letter)))
    this.#level++
    const { position, destination, cause } = facts
    if (this.#logLimit.allows(nowMs)) this.#log.warn({ number, position, destination, cause }, 'kept a dead letter')
  }

  /** The first durable letters after a number; none only if there are none. */
  async pageAfter(number: number): Promise<DeadLetter[]> {
    const letters: DeadLetter[] = []
    this.#shard.access(() => {
      let next = Math.max(number, this.#cursors.value.cleared) + 1
      for (let bytes = 0; next <= this.#counters.deadLetters && letters.length < PAGE_LETTERS && bytes < PAGE_BYTES; ) {
        const stored = this.#slot.get(keyOf(next++)) as Buffer
        letters.push(JSON.parse(stored.toString()))
        bytes += stored.length
      }
    })
    await this.#shard.commit()
    await this.#shard.makeRoom()
    return letters
  }

  async *list(): AsyncGenerator<DeadLetter> {
    for (
      let page = await this.pageAfter(0);
      page.length > 0;
      page = await this.pageAfter(page[page.length - 1].number)
    ) {
      yield* page
    }
  }

  /** Removes the letters up to a number. */
  async clear(upTo: number): Promise<void> {
    const cursors = this.#cursors.value
    const last = Math.min(upTo, this.#counters.deadLetters)
    while (cursors.cleared < last) {
      this.#shard.access(() => {
        const pageEnd = Math.min(last, cursors.cleared + PAGE_LETTERS)
        while (cursors.cleared < pageEnd) this.#slot.set(keyOf(++cursors.cleared), undefined)
        this.#cursors.changed()
      })
      await this.#shard.commit()
      await this.#shard.makeRoom()
    }
  }

  get lastSent(): number {
    return this.#cursors.value.sent
  }

  get hasUnsent(): boolean {
    return Math.max(this.lastSent, this.#cursors.value.cleared) < this.#counters.deadLetters
  }

  markSent(number: number): Promise<void> {
    this.#cursors.value.sent = number
    this.#cursors.changed()
    return this.#shard.commit()
  }
}

function keyOf(number: number): Buffer {
  return keyIn(Space.deadLetter, ordinal(number))
}
