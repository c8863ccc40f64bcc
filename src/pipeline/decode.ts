import type { Change } from '../changelog/change.ts'
import type { Format } from '../changelog/format.ts'
import type { Message } from '../changelog/message.ts'
import { badData } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'

/** The format must have been prepared for the message. */
export function decode(format: Format, message: Message): Change[] {
  if (message.fault !== undefined) throw badData(message.fault)
  if (message.valueEnd - message.valueStart > LIMITS.messageBytes) {
    throw badData(`the message is larger than the limit of ${LIMITS.messageBytes} bytes`)
  }
  const changes: Change[] = []
  format.decode(message, changes)
  return changes
}
