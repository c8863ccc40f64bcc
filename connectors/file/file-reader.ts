import type { Partition } from '../../src/changelog/message.ts'
import { LIMITS } from '../../src/support/limits.ts'
import { FileMessage } from './file-message.ts'
import type { Content, Input } from './input.ts'
import { type FileContext, isSpace, LineReader, NEWLINE } from './lines.ts'
import { extend, type FilePosition, NO_BYTES } from './position.ts'
import type { Resumed } from './resume.ts'

/** So much of a line is enough to know it by: in a position, and in the dead letter of one that is too long. */
const HEAD_BYTES = 64 * 1024

/** What a message's object takes, which for tiny lines is more than their text. */
const MESSAGE_BYTES = 128

export interface FileBatch {
  readonly messages: FileMessage[]
  readonly sizeBytes: number
  positionAfter(count: number): FilePosition
}

/** Cuts one input's chunks into batches of whole lines, and knows the position after each. */
export class FileReader {
  readonly #content: Content
  readonly #file: Partition
  readonly #lines: LineReader
  #position: FilePosition
  /** The pieces of a line whose end has not come yet. */
  #pending: Buffer[] = []
  #pendingBytes = 0

  constructor(input: Input, { content, position, recordingHead }: Resumed, context: FileContext) {
    this.#content = content
    this.#file = { topic: input.label, partition: -1 }
    this.#lines = new LineReader(this.#file, context)
    if (recordingHead) this.#lines.read(recordingHead, 0, [])
    this.#position = { ...position, stamp: input.stamp, isGzip: content.isGzip, isAtEnd: false }
  }

  async next(): Promise<FileBatch | undefined> {
    while (!this.#position.isAtEnd) {
      const chunk = await this.#content.next()
      const batch = chunk ? this.#take(chunk) : this.#finish()
      if (batch) return batch
    }
    return undefined
  }

  close(): void {
    this.#content.close()
  }

  #take(chunk: Buffer): FileBatch | undefined {
    const firstEnd = chunk.indexOf(NEWLINE) + 1
    const first = firstEnd > 0 ? chunk.subarray(0, firstEnd) : chunk
    if (this.#position.isInLongLine) {
      this.#position = { ...this.#position, read: extend(this.#position.read, first), isInLongLine: firstEnd === 0 }
      this.#content.giveBack(chunk.subarray(first.length))
      return undefined
    }
    if (this.#pendingBytes + first.length - (firstEnd > 0 ? 1 : 0) > LIMITS.messageBytes) {
      this.#content.giveBack(chunk)
      return this.#refuseLongLine()
    }
    this.#hold(first)
    if (firstEnd === 0) return undefined
    // Only the line that spans two chunks is copied.
    const lastEnd = chunk.lastIndexOf(NEWLINE) + 1
    const blocks = [Buffer.concat(this.#takePending()), chunk.subarray(firstEnd, lastEnd)]
    this.#hold(chunk.subarray(lastEnd))

    const start = this.#withHead(blocks[0])
    const messages: FileMessage[] = []
    this.#readFirstLine(blocks[0], messages)
    const lines = this.#lines.read(blocks[1], start.lines + 1, messages)
    return this.#batch(messages, this.#advance(start, blocks, lines), (line) => {
      const taken = [blocks[0], firstLines(blocks[1], line - start.lines - 1)]
      return this.#advance(start, taken, line)
    })
  }

  #finish(): FileBatch {
    const last = Buffer.concat(this.#takePending())
    const messages: FileMessage[] = []
    this.#readFirstLine(last, messages)
    const openLine = last.length > 0 ? extend(NO_BYTES, last) : undefined
    const start = openLine ? this.#withHead(last) : this.#position
    return this.#batch(messages, { ...start, openLine, fileBytes: this.#content.takenBytes, isAtEnd: true })
  }

  /** The fault goes out at once, since the line's end may be far off. */
  #refuseLongLine(): FileBatch {
    const pieces = this.#takePending()
    const head = Buffer.concat(pieces, HEAD_BYTES)
    const line = this.#position.lines + 1
    const message = new FileMessage(this.#file, line, head, 0, head.length)
    message.fault = `the line is longer than the limit of ${LIMITS.messageBytes / 2 ** 20} MiB`
    return this.#batch([message], { ...this.#advance(this.#withHead(head), pieces, line), isInLongLine: true })
  }

  /** A line that an earlier run took without its newline counts again only if it was cut short then. */
  #readFirstLine(line: Buffer, messages: FileMessage[]): void {
    const { openLine, lines } = this.#position
    if (!openLine || !line.subarray(openLine.length).every(isSpace)) this.#lines.read(line, lines, messages)
  }

  #batch(messages: FileMessage[], end: FilePosition, afterLine = (_line: number) => end): FileBatch {
    const start = this.#position
    const textBytes = end.read.length - start.read.length + (end.openLine?.length ?? 0)
    this.#position = end
    return {
      messages,
      sizeBytes: Math.max(textBytes, messages.length * MESSAGE_BYTES),
      positionAfter: (count) => (count >= messages.length ? end : count ? afterLine(messages[count - 1].line) : start),
    }
  }

  #advance(start: FilePosition, blocks: Buffer[], lines: number): FilePosition {
    const read = blocks.reduce(extend, start.read)
    const fileBytes = start.isGzip ? this.#content.takenBytes - 1 : read.length
    return { ...start, read, lines, fileBytes, openLine: undefined }
  }

  #withHead(firstLine: Buffer): FilePosition {
    const position = this.#position
    if (position.lines > 0) return position
    return { ...position, head: extend(NO_BYTES, firstLine.subarray(0, HEAD_BYTES)) }
  }

  #hold(piece: Buffer): void {
    this.#pending.push(piece)
    this.#pendingBytes += piece.length
  }

  #takePending(): Buffer[] {
    this.#pendingBytes = 0
    return this.#pending.splice(0)
  }
}

function firstLines(block: Buffer, count: number): Buffer {
  let end = 0
  for (let line = 0; line < count; line++) end = block.indexOf(NEWLINE, end) + 1
  return block.subarray(0, end)
}
