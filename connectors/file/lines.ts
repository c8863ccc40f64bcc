import { ABSENT, type Partition } from '../../src/changelog/message.ts'
import { ConsoleDump } from './console-dump.ts'
import { FileMessage, isNullWord, type Partitions } from './file-message.ts'
import { KcatDump } from './kcat-dump.ts'
import { isHead, type RecordedSchemas, RecordingDump, readHead } from './recording.ts'

export const NEWLINE = 0x0a

/** A dump shows itself within this many lines, even if its first few are damaged. */
const TRIAL_LINES = 16
/** What the two tools print on standard error, which `2>&1` puts among the messages. */
const TOOL_NOTE = /^(?:% (?:Reached end of topic|Auto-selecting Consumer mode)|Processed a total of \d+ messages$)/

/** What the files of one source share. */
export interface FileContext {
  readonly partitions: Partitions
  /** Takes the schemas of each recording, before any of its messages. */
  onSchemas(schemas: RecordedSchemas): void
}

/** Turns one file's lines into messages, and finds out on the way whether the file is a dump. */
export class LineReader {
  readonly #file: Partition
  readonly #context: FileContext
  #dumps: (KcatDump | ConsoleDump | RecordingDump)[]
  #trialsLeft = TRIAL_LINES

  constructor(file: Partition, context: FileContext) {
    this.#file = file
    this.#context = context
    this.#dumps = [new KcatDump(context.partitions), new ConsoleDump(context.partitions)]
  }

  /** Appends a message for each line that is not blank, and gives the number of the last line. */
  read(block: Buffer, linesBefore: number, messages: FileMessage[]): number {
    let line = linesBefore
    for (let next = 0; next < block.length; ) {
      let start = next
      let end = block.indexOf(NEWLINE, start)
      if (end < 0) end = block.length
      next = end + 1
      line++
      if (block[start] === 0xef && block[start + 1] === 0xbb && block[start + 2] === 0xbf) start += 3
      while (start < end && isSpace(block[end - 1])) end--
      while (start < end && isSpace(block[start])) start++
      if (start === end) continue
      if (this.#dumps.length > 0 && isHead(block, start, end)) {
        this.#beginRecording(block.subarray(start, end), line)
        continue
      }
      const message = new FileMessage(this.#file, line, block, start, end)
      if (isNullWord(block, start, end)) {
        message.valueStart = ABSENT
        message.valueEnd = ABSENT
      } else if (!this.#unpack(message) && isToolNote(block, start, end)) continue
      messages.push(message)
    }
    return line
  }

  #beginRecording(head: Buffer, line: number): void {
    this.#context.onSchemas(readHead(head, `${this.#file.topic}:${line}`))
    this.#dumps = [new RecordingDump(this.#context.partitions)]
  }

  #unpack(message: FileMessage): boolean {
    if (this.#dumps.length === 0) return false
    const dump = this.#dumps.find((form) => form.unpack(message))
    if (this.#dumps.length > 1) {
      if (dump) this.#dumps = [dump]
      else if (--this.#trialsLeft === 0) this.#dumps = []
    }
    return dump !== undefined
  }
}

export function isSpace(byte: number): boolean {
  return byte <= 0x20 && (byte === 0x20 || byte === 0x0d || byte === 0x09 || byte === NEWLINE)
}

function isToolNote(block: Buffer, start: number, end: number): boolean {
  return block[start] < 0x7b && TOOL_NOTE.test(block.toString('latin1', start, Math.min(end, start + 60)))
}
