// Messages that wait, in a queue for each source key. Values are JSON.
//
//   queue     the space | id              { first, end, sinceMs }
//   message   the space | id | ordinal    { message, changeIndex, novelty, number }

import type { Message } from '../changelog/message.ts'
import { restoreMessage, type StoredMessage, storeMessage } from '../changelog/stored-message.ts'
import type { Document } from '../state/documents.ts'
import type { Shard } from '../state/shard.ts'
import type { Slot } from '../state/slot.ts'
import { keyIn, ordinal, Space, wholeSpace } from '../state/spaces.ts'
import type { Novelty } from './high-marks.ts'

interface Queue {
  first: number
  end: number
  /** When the first message began to wait. */
  sinceMs: number
}

export interface HeldMessage<M = Message> {
  readonly message: M
  readonly changeIndex: number
  /** As it was when the message came. */
  readonly novelty: Novelty
}

export interface ResumedMessage extends HeldMessage {
  /** Whether it may wait no longer. */
  readonly isOverdue: boolean
}

/** A create that needs the row of a key it moved from, and that key's later messages behind it. */
export class HeldMessages {
  readonly #shard: Shard
  readonly #slot: Slot
  /** `woken` has the ids, in hex, of the queues whose first message is to be tried again. */
  readonly #document: Document<{ count: number; woken: string[]; lastNumber?: number }>
  /** Not stored: after a restart, what they wait for may yet come. */
  readonly #overdue = new Set<string>()
  readonly #marks = new Set<{ readonly lastNumber: number; left: number }>()

  constructor(shard: Shard) {
    this.#shard = shard
    this.#slot = shard.slot()
    this.#document = shard.documents.open('held', { count: 0, woken: [] })
  }

  get count(): number {
    return this.#document.value.count
  }

  get hasWoken(): boolean {
    return this.#document.value.woken.length > 0
  }

  isHolding(id: Buffer): boolean {
    return this.#queue(id) !== undefined
  }

  hold(id: Buffer, held: HeldMessage): void {
    const queue = this.#queue(id) ?? { first: 0, end: 0, sinceMs: this.#shard.nowMs() }
    const number = (this.#document.value.lastNumber ?? 0) + 1
    this.#document.value.lastNumber = number
    this.#write(keyIn(Space.heldMessage, id, ordinal(queue.end++)), {
      ...held,
      message: storeMessage(held.message),
      number,
    })
    this.#write(keyIn(Space.heldQueue, id), queue)
    this.#document.value.count++
    this.#document.changed()
  }

  /** Gives a test of whether all the messages that are held now have gone on. */
  mark(): () => boolean {
    const mark = { lastNumber: this.#document.value.lastNumber ?? 0, left: this.count }
    if (mark.left > 0) this.#marks.add(mark)
    return () => mark.left === 0
  }

  wake(id: Buffer): void {
    const { woken } = this.#document.value
    if (this.count === 0 || !this.isHolding(id) || woken.includes(id.toString('hex'))) return
    woken.push(id.toString('hex'))
    this.#document.changed()
  }

  /** Wakes, a page at a time, the queues that have waited since this time or longer, to wait no more. */
  wakeOverdue(sinceMs: number): AsyncGenerator<void> {
    const slot = this.#shard.slot()
    return this.#shard.visit(wholeSpace(Space.heldQueue), slot, () => {
      if ((JSON.parse(slot.value().toString()) as Queue).sinceMs > sinceMs) return
      const id = slot.key.copy().subarray(1)
      this.#overdue.add(id.toString('hex'))
      this.wake(id)
    })
  }

  /** The message to try next. Follow it with `keepWaiting` or `dropWoken`. */
  firstWoken(): ResumedMessage {
    const [hex] = this.#document.value.woken
    const id = Buffer.from(hex, 'hex')
    const { first } = this.#queue(id) as Queue
    const held = this.#read(keyIn(Space.heldMessage, id, ordinal(first))) as HeldMessage<StoredMessage>
    return { ...held, message: restoreMessage(held.message), isOverdue: this.#overdue.has(hex) }
  }

  keepWaiting(): void {
    this.#document.value.woken.shift()
    this.#document.changed()
  }

  dropWoken(): void {
    const [hex] = this.#document.value.woken
    const id = Buffer.from(hex, 'hex')
    const queue = this.#queue(id) as Queue
    const key = keyIn(Space.heldMessage, id, ordinal(queue.first++))
    for (const mark of this.#marks) {
      const { number = 0 } = this.#read(key) as { number?: number }
      if (number <= mark.lastNumber && --mark.left === 0) this.#marks.delete(mark)
    }
    this.#write(key, undefined)
    const isEmpty = queue.first === queue.end
    this.#write(keyIn(Space.heldQueue, id), isEmpty ? undefined : { ...queue, sinceMs: this.#shard.nowMs() })
    if (isEmpty) this.#document.value.woken.shift()
    this.#overdue.delete(hex)
    this.#document.value.count--
    this.#document.changed()
  }

  #queue(id: Buffer): Queue | undefined {
    return this.#read(keyIn(Space.heldQueue, id)) as Queue | undefined
  }

  #read(key: Buffer): unknown {
    const value = this.#slot.get(key)
    return value && JSON.parse(value.toString())
  }

  #write(key: Buffer, value: unknown): void {
    this.#slot.set(key, value === undefined ? undefined : Buffer.from(JSON.stringify(value)))
  }
}
