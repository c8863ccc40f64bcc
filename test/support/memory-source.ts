import { EventEmitter, once } from 'node:events'
import type { Message, Partition } from '../../src/changelog/message.ts'
import { restoreMessage } from '../../src/changelog/stored-message.ts'
import type { Positions, Source } from '../../src/pipeline/source.ts'

export interface Sent {
  /** A string goes as it is, and anything else but null as JSON. */
  value: unknown
  key?: unknown
  headers?: Record<string, unknown>
  partition?: number
}

function base64(part: unknown) {
  if (part === undefined || part === null) return null
  return Buffer.from(typeof part === 'string' ? part : JSON.stringify(part)).toString('base64')
}

/** A topic in memory, whose partitions are read in the order in which they were written. */
export class MemoryTopic {
  readonly messages: Message[] = []
  readonly events = new EventEmitter().setMaxListeners(0)
  batchSize = 100
  /** How many messages sources have handed out. */
  served = 0
  readonly #partitions: { origin: Partition; size: number }[] = []

  send(...all: Sent[]) {
    for (const { value, key, headers = {}, partition = 0 } of all) {
      this.#partitions[partition] ??= { origin: { topic: 'in', partition }, size: 0 }
      const { origin } = this.#partitions[partition]
      const stored = { ...origin, offset: this.#partitions[partition].size++, key: base64(key), value: base64(value) }
      const message = restoreMessage({
        ...stored,
        headers: Object.entries(headers).map(([name, text]) => [name, base64(text)]),
      })
      this.messages.push({ ...message, origin })
    }
    this.events.emit('sent')
    return this
  }

  source({ isFinite: ends = false } = {}): Source {
    const readOf = (positions: Positions) => (positions.read as number) ?? 0
    let next = 0
    let signal: AbortSignal
    return {
      checkRebuild: async () => undefined,
      open: async (start, given) => {
        next = readOf(start.positions)
        signal = given
      },
      next: async () => {
        if (next === this.messages.length && ends) return undefined
        while (next === this.messages.length) await once(this.events, 'sent', { signal })
        const first = next
        const messages = this.messages.slice(first, first + this.batchSize)
        next += messages.length
        this.served += messages.length
        const sizeBytes = messages.reduce((sum, { bytes }) => sum + bytes.length, 0)
        return { messages, sizeBytes, positionsAfter: (count) => ({ read: first + count }) }
      },
      markEnd: async () => {
        const end = this.messages.length
        return (positions) => readOf(positions) >= end
      },
      lag: (positions) => this.messages.length - readOf(positions),
      committed: () => undefined,
      close: async () => undefined,
    }
  }
}

export function change(op: string, data: unknown, partition = 0): Sent {
  return { value: { op, data }, partition }
}
