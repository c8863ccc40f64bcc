import type { Change } from '../changelog/change.ts'
import type { Format } from '../changelog/format.ts'
import type { Message } from '../changelog/message.ts'
import { hasCode } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'

/** Messages with their changes. Message `i` has those from `ends[i - 1]` up to `ends[i]`. */
export interface Decoded {
  readonly messages: readonly Message[]
  readonly changes: readonly Change[]
  readonly ends: readonly number[]
  /** Why each unreadable message is so, by its index. */
  readonly faults: ReadonlyMap<number, string>
}

export async function decode(format: Format, messages: readonly Message[], signal: AbortSignal): Promise<Decoded> {
  await format.prepare?.(messages, signal)
  return decodePrepared(format, messages)
}

function decodePrepared(format: Format, messages: readonly Message[]): Decoded {
  const changes: Change[] = []
  const ends: number[] = []
  const faults = new Map<number, string>()
  for (let i = 0; i < messages.length; i++) {
    const fault = decodeOne(format, messages[i], changes)
    if (fault !== undefined) {
      changes.length = i === 0 ? 0 : ends[i - 1]
      faults.set(i, fault)
    }
    ends.push(changes.length)
  }
  return { messages, changes, ends, faults }
}

function decodeOne(format: Format, message: Message, changes: Change[]): string | undefined {
  if (message.fault !== undefined) return message.fault
  if (message.valueEnd - message.valueStart > LIMITS.messageBytes) {
    return `the message is larger than the limit of ${LIMITS.messageBytes} bytes`
  }
  try {
    format.decode(message, changes)
    return undefined
  } catch (error) {
    if (hasCode(error, 'BAD_DATA')) return error.message
    throw error
  }
}
