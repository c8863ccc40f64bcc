import { EventEmitter, once } from 'node:events'
import { joinParts, Partitions } from '../../connectors/file/file-message.ts'
import { partitionOf } from '../../connectors/kafka/records/partitioner.ts'
import type { Header, Message, Partition } from '../changelog/message.ts'
import type { MessageBatch, Positions, Source } from '../pipeline/source.ts'
import { viewOf } from '../support/bytes.ts'
import { UpsinkError } from '../support/errors.ts'
import { bytesOf, type TestMessage } from './messages.ts'

export interface MemorySourceOptions {
  /** By default all. */
  readonly topics?: readonly string[] | undefined
  /** Whether it ends with the last message, as a file does. */
  readonly isFinite?: boolean
}

/** Topics in memory. A source gets their messages in the order in which they were sent, across partitions too. */
export class MemoryLog {
  readonly messages: Message[] = []
  /** The most messages that a source hands out at once. */
  batchSize = 100
  /** How many messages sources have handed out. */
  served = 0
  readonly #defaultTopic: string
  readonly #partitionCount: number
  readonly #partitions = new Partitions()
  readonly #nextOffsets = new Map<Partition, number>()
  readonly #events = new EventEmitter().setMaxListeners(0)

  /** Both are for the messages that name none of their own. */
  constructor(defaultTopic: string, partitionCount = 1) {
    this.#defaultTopic = defaultTopic
    this.#partitionCount = partitionCount
  }

  send(...messages: readonly TestMessage[]): this {
    return this.sendAll(messages)
  }

  sendAll(messages: readonly TestMessage[]): this {
    for (const message of messages) this.messages.push(this.#place(message))
    this.#events.emit('sent')
    return this
  }

  #place({ topic = this.#defaultTopic, headers = [], ...given }: TestMessage): Message {
    const [key, value] = [bytesOf(given.key), bytesOf(given.value)]
    const partition = given.partition ?? (key ? partitionOf(viewOf(key), 0, key.length, this.#partitionCount) : 0)
    if (!Number.isInteger(partition) || partition < 0)
      throw new UpsinkError('CONFIG', `A partition is a whole number from 0, and ${partition} is not.`)
    const origin = this.#partitions.get(topic, partition)
    const offset = Math.max(given.offset ?? 0, this.#nextOffsets.get(origin) ?? 0)
    this.#nextOffsets.set(origin, offset + 1)
    const pairs = Array.isArray(headers) ? headers : Object.entries(headers)
    const headerList = pairs.map(([name, content]): Header => [name, bytesOf(content)])
    return { origin, offset, ...joinParts(key, value), fault: given.fault, headers: () => headerList }
  }

  /** Its one position, `read`, counts the messages of all topics that lie behind it. */
  source({ topics, isFinite: ends = false }: MemorySourceOptions = {}): Source {
    const readOf = (positions: Positions): number => (positions.read as number | undefined) ?? 0
    let next = 0
    let signal = AbortSignal.abort()
    return {
      checkRebuild: async () => undefined,
      open: async (start, given) => {
        next = readOf(start.positions)
        signal = given
      },
      next: async () => {
        if (next === this.messages.length && ends) return undefined
        while (next === this.messages.length) await once(this.#events, 'sent', { signal })
        const first = next
        next = Math.min(this.messages.length, first + this.batchSize)
        return this.#batch(first, next, topics)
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

  #batch(first: number, end: number, topics: readonly string[] | undefined): MessageBatch {
    const places: number[] = []
    for (let i = first; i < end; i++) if (topics?.includes(this.messages[i].origin.topic) ?? true) places.push(i)
    const messages = places.map((i) => this.messages[i])
    this.served += messages.length
    const sizeBytes = messages.reduce((sum, { bytes }) => sum + bytes.length, 0)
    return { messages, sizeBytes, positionsAfter: (count) => ({ read: places[count] ?? end }) }
  }
}
