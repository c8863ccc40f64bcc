import type { Change } from '../changelog/change.ts'
import type { Format } from '../changelog/format.ts'
import type { Message } from '../changelog/message.ts'
import { hasCode } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'
import type { DecodedAhead } from './ahead/decoding-thread.ts'

/**
 * Taking a few messages through one stage before the next keeps that stage's code in the processor's cache, and their
 * rows too. One at a time loses the first, and a whole batch the second.
 */
const SLICE_MESSAGES = 128
const SLICE_BYTES = 32 * 1024

/** Decodes messages that the format has been prepared for, a slice at a time, as they are asked for in order. */
export class Decoder {
  /** Of the current slice. */
  changes: Change[] = []
  /** Where the changes of the message that was last sought lie. */
  from = 0
  to = 0
  readonly #format: Format
  readonly #messages: readonly Message[]
  readonly #ahead: DecodedAhead | undefined
  #first = 0
  /** Where each message's changes end. */
  #ends: number[] = []
  #faults: Map<number, string> | undefined

  constructor(format: Format, messages: readonly Message[], ahead?: DecodedAhead) {
    this.#ahead = ahead
    this.#format = format
    this.#messages = messages
  }

  /** Gives the cause if the message cannot be read. */
  seek(index: number): string | undefined {
    if (index >= this.#first + this.#ends.length) this.#decodeSlice(index)
    const inSlice = index - this.#first
    this.from = inSlice === 0 ? 0 : this.#ends[inSlice - 1]
    this.to = this.#ends[inSlice]
    return this.#faults?.get(index)
  }

  #decodeSlice(first: number): void {
    const changes: Change[] = []
    const ends: number[] = []
    const end = Math.min(first + SLICE_MESSAGES, this.#messages.length)
    this.#faults = undefined
    for (let i = first, bytes = 0; i < end && bytes < SLICE_BYTES; i++) {
      const message = this.#messages[i]
      bytes += message.valueEnd - message.valueStart
      const fault = this.#decode(i, message, changes)
      if (fault !== undefined) {
        changes.length = ends.at(-1) ?? 0
        this.#faults = (this.#faults ?? new Map<number, string>()).set(i, fault)
      }
      ends.push(changes.length)
    }
    this.#first = first
    this.changes = changes
    this.#ends = ends
  }

  #decode(index: number, message: Message, changes: Change[]): string | undefined {
    if (message.fault !== undefined) return message.fault
    if (message.valueEnd - message.valueStart > LIMITS.messageBytes) {
      return `the message is larger than the limit of ${LIMITS.messageBytes} bytes`
    }
    try {
      if (this.#ahead === undefined) this.#format.decode(message, changes)
      else this.#ahead.decode(index, this.#format, message, changes)
      return undefined
    } catch (error) {
      if (hasCode(error, 'BAD_DATA')) return error.message
      throw error
    }
  }
}
