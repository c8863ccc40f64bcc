import { UpsinkError } from '../../src/support/errors.ts'
import { LIMITS } from '../../src/support/limits.ts'
import { Content, type Input } from './input.ts'
import { NEWLINE } from './lines.ts'
import { extend, FILE_START, type FilePosition, NO_BYTES, type Span, startsWith } from './position.ts'
import { isHead, mayBeHead } from './recording.ts'
import { findWrongForm } from './wrong-forms.ts'

/** Enough to tell a recording by, after a byte order mark too. */
const HEAD_SIGN_BYTES = 32

export interface Resumed {
  /** Its next byte is the first after `position.read`. */
  readonly content: Content
  readonly position: FilePosition
  /** The first line of a recording that is opened past it. */
  readonly recordingHead?: Buffer | undefined
}

/** Opens an input where an earlier run stopped, having made sure that it still begins with what that run read. */
export async function resume(input: Input, stored: FilePosition | undefined, signal: AbortSignal): Promise<Resumed> {
  const isUntouched = input.stamp !== undefined && stored?.stamp === input.stamp
  if (stored && isUntouched && !stored.isGzip) {
    const start = new Content(input, 0, signal)
    const recordingHead = await peekRecordingHead(start).finally(() => start.close())
    return { content: new Content(input, stored.read.length, signal), position: stored, recordingHead }
  }
  const content = new Content(input, 0, signal)
  try {
    if (stored && !(await isAnotherPipe(input, content, stored))) {
      const recordingHead = await peekRecordingHead(content)
      if (await skipReadPart(content, stored)) return { content, position: stored, recordingHead }
      throw changedError(input, stored)
    }
    const wrongForm = findWrongForm(await content.peek(4))
    if (wrongForm) throw new UpsinkError('SOURCE', `${input.label} ${wrongForm}`)
    return { content, position: FILE_START }
  } catch (error) {
    content.close()
    throw error
  }
}

async function peekRecordingHead(content: Content): Promise<Buffer | undefined> {
  let start = await content.peek(HEAD_SIGN_BYTES)
  const braceAt = Math.max(0, start.indexOf('{'))
  if (!mayBeHead(start, braceAt)) return undefined
  for (let length = 0; !start.includes(NEWLINE) && start.length > length && length < LIMITS.messageBytes; ) {
    length = start.length
    start = await content.peek(2 * length)
  }
  const line = start.subarray(0, start.indexOf(NEWLINE) + 1)
  return isHead(line, braceAt, line.length) ? line : undefined
}

/** Whether a file begins with all that was read of another, which may be the same one under its old name. */
export async function continues(input: Input, stored: FilePosition, signal: AbortSignal): Promise<boolean> {
  const content = new Content(input, 0, signal)
  try {
    return (await hasHead(content, stored)) && (await skipReadPart(content, stored))
  } finally {
    content.close()
  }
}

/** A pipe has no name to go by, so one that starts with another line brings new messages. */
async function isAnotherPipe(input: Input, content: Content, stored: FilePosition): Promise<boolean> {
  return input.stamp === undefined && !(await hasHead(content, stored))
}

async function hasHead(content: Content, { head }: FilePosition): Promise<boolean> {
  return head !== undefined && startsWith(await content.peek(head.length), head)
}

async function skipReadPart(content: Content, { read, openLine }: FilePosition): Promise<boolean> {
  let skipped: Span = NO_BYTES
  while (skipped.length < read.length) {
    const chunk = await content.next()
    if (!chunk) return false
    const wanted = read.length - skipped.length
    skipped = extend(skipped, chunk.subarray(0, wanted))
    content.giveBack(chunk.subarray(wanted))
  }
  return skipped.crc === read.crc && (!openLine || startsWith(await content.peek(openLine.length), openLine))
}

function changedError({ label }: Input, { lines, openLine }: FilePosition): UpsinkError {
  const count = lines + (openLine ? 1 : 0)
  return new UpsinkError(
    'SOURCE',
    `${label} has changed within the ${count} lines that the state has already read, so there is no place to go on ` +
      'from. Put the old content back, give new messages a file of their own, or start over with an empty --state.',
  )
}
