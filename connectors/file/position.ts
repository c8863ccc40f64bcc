import { crc32 } from '../../src/support/checksums.ts'
import { UpsinkError } from '../../src/support/errors.ts'

/** Some bytes, known by their count and their CRC-32. */
export interface Span {
  readonly length: number
  readonly crc: number
}

/** How far one input has been read. This is version 1 of what the state stores, under the input's identity. */
export interface FilePosition {
  readonly version: 1
  /** All content before the next line; of a gzip file, unpacked. */
  readonly read: Span
  readonly lines: number
  /** The start of the first line, by which a pipe is known again. */
  readonly head?: Span
  /** A line after `read` that was taken though no newline ended it, and that may yet grow. */
  readonly openLine?: Span
  /** Whether `read` ends inside a line that was refused for its length. */
  readonly isInLongLine?: boolean
  readonly isGzip?: boolean
  /** While the file has this stamp, what was read needs no check. */
  readonly stamp?: string
  /** How much of the file itself lies behind. */
  readonly fileBytes: number
  readonly isAtEnd?: boolean
}

export const NO_BYTES: Span = { length: 0, crc: 0 }
export const FILE_START: FilePosition = { version: 1, read: NO_BYTES, lines: 0, fileBytes: 0 }

export function extend(span: Span, bytes: Buffer): Span {
  return bytes.length === 0 ? span : { length: span.length + bytes.length, crc: crc32(bytes, span.crc) }
}

export function startsWith(bytes: Buffer, span: Span): boolean {
  return bytes.length >= span.length && extend(NO_BYTES, bytes.subarray(0, span.length)).crc === span.crc
}

export function storedPosition(stored: unknown): FilePosition | undefined {
  if (stored === undefined || stored === null) return undefined
  if ((stored as FilePosition).version === 1) return stored as FilePosition
  throw new UpsinkError('SOURCE', 'The state holds a file position from another version of upsink. Use a new --state.')
}
