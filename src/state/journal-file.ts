// A journal file, version 1. Numbers are little-endian.
//
//   file:   "upsinkJ" | u8 version | frame...
//   frame:  "FRAM" | u32 payload length | f64 sequence | u16 frames before it in its write | u16 frames after it
//           | u32 CRC-32 of the payload | u32 CRC-32 of those 24 bytes | payload
//
// A file is named after its first frame's sequence. Sequences rise by one, within a file and from file to file.
// The frames of one write are in one file, and count all or not at all.

import { closeSync, fstatSync, openSync, readSync } from 'node:fs'
import { crc32 } from '../support/checksums.ts'
import { UpsinkError } from '../support/errors.ts'

const VERSION = 1
export const FILE_HEADER = Buffer.from(`upsinkJ${String.fromCharCode(VERSION)}`, 'latin1')
const FRAME_TAG = Buffer.from('FRAM')
const [LENGTH, SEQUENCE, BEFORE, AFTER, PAYLOAD_CRC, HEADER_CRC] = [4, 8, 16, 18, 20, 24]
const HEADER_BYTES = 28

export function frameHeader(sequence: number, before: number, after: number, parts: readonly Buffer[]): Buffer {
  const header = Buffer.allocUnsafe(HEADER_BYTES)
  let length = 0
  let checksum = 0
  for (const part of parts) {
    length += part.length
    checksum = crc32(part, checksum)
  }
  FRAME_TAG.copy(header)
  header.writeUInt32LE(length, LENGTH)
  header.writeDoubleLE(sequence, SEQUENCE)
  header.writeUInt16LE(before, BEFORE)
  header.writeUInt16LE(after, AFTER)
  header.writeUInt32LE(checksum, PAYLOAD_CRC)
  header.writeUInt32LE(crc32(header.subarray(0, HEADER_CRC)), HEADER_CRC)
  return header
}

function isHeaderAt(bytes: Buffer, at: number): boolean {
  if (at + HEADER_BYTES > bytes.length) return false
  return crc32(bytes.subarray(at, at + HEADER_CRC)) === bytes.readUInt32LE(at + HEADER_CRC)
}

/** The payload of the frame at `at`, if it is whole, sound and has this sequence. */
export function payloadAt(bytes: Buffer, at: number, sequence: number): Buffer | undefined {
  if (!isHeaderAt(bytes, at) || bytes.readDoubleLE(at + SEQUENCE) !== sequence) return undefined
  const start = at + HEADER_BYTES
  const end = start + bytes.readUInt32LE(at + LENGTH)
  if (end > bytes.length) return undefined
  const payload = bytes.subarray(start, end)
  return crc32(payload) === bytes.readUInt32LE(at + PAYLOAD_CRC) ? payload : undefined
}

export function damagedJournal(path: string, cause: string): UpsinkError {
  return new UpsinkError('STATE_DAMAGED', `The journal ${path} is damaged: ${cause}.`)
}

/** Reads of a few bytes are synchronous, since a file may hold many thousand small frames. */
type ReadRange = (start: number, end: number) => Buffer

/**
 * What a crash may have torn: nothing in a finished file and, where each write is synced before the next is begun, only
 * the last write of the last file, so that a bad one with a later one after it is damage.
 */
export type Tearing = 'none' | 'last-write' | 'any-write'

/** Where each frame of the file's whole writes starts, and last where they end. */
export function frameOffsets(path: string, firstSequence: number, tearing: Tearing): number[] {
  const file = openSync(path, 'r')
  try {
    const sizeBytes = fstatSync(file).size
    const read: ReadRange = (start, end) => {
      const bytes = Buffer.allocUnsafe(end - start)
      return bytes.subarray(0, readSync(file, bytes, 0, bytes.length, start))
    }
    checkFileHeader(path, read(0, FILE_HEADER.length))
    const { offsets, writeStarts } = walkHeaders(read, sizeBytes, firstSequence)
    if (tearing === 'none') return offsets
    const suspect = tearing === 'any-write' ? 0 : (writeStarts.at(-1) ?? 0)
    const torn = offsets.slice(0, -1).findIndex((start, frame) => {
      return frame >= suspect && !payloadAt(read(start, offsets[frame + 1]), 0, firstSequence + frame)
    })
    if (torn >= 0) offsets.length = (writeStarts.findLast((frame) => frame <= torn) as number) + 1
    const nextSequence = firstSequence + offsets.length - 1
    if (tearing === 'last-write' && hasWriteAfter(read(offsets[offsets.length - 1], sizeBytes), nextSequence)) {
      throw damagedJournal(path, `commit ${nextSequence} fails its checksum`)
    }
    return offsets
  } finally {
    closeSync(file)
  }
}

function checkFileHeader(path: string, header: Buffer): void {
  if (header.equals(FILE_HEADER)) return
  const isJournal = header.subarray(0, -1).equals(FILE_HEADER.subarray(0, -1))
  const version = `it has format version ${header.at(-1)}, and this release reads ${VERSION}`
  throw damagedJournal(path, isJournal ? version : 'it does not start as a journal does')
}

function walkHeaders(
  read: ReadRange,
  sizeBytes: number,
  firstSequence: number,
): { offsets: number[]; writeStarts: number[] } {
  const offsets = [FILE_HEADER.length]
  const writeStarts: number[] = []
  let wholeFrames = 0
  for (let at = FILE_HEADER.length; ; ) {
    const header = read(at, at + HEADER_BYTES)
    if (!isHeaderAt(header, 0) || header.readDoubleLE(SEQUENCE) !== firstSequence + offsets.length - 1) break
    at += HEADER_BYTES + header.readUInt32LE(LENGTH)
    if (at > sizeBytes) break
    offsets.push(at)
    if (header.readUInt16LE(AFTER) > 0) continue
    writeStarts.push(wholeFrames)
    wholeFrames = offsets.length - 1
  }
  offsets.length = wholeFrames + 1
  return { offsets, writeStarts }
}

/** Whether these bytes hold a frame of a write that began after the sequence. */
function hasWriteAfter(bytes: Buffer, sequence: number): boolean {
  for (let at = bytes.indexOf(FRAME_TAG); at >= 0; at = bytes.indexOf(FRAME_TAG, at + 1)) {
    if (isHeaderAt(bytes, at) && bytes.readDoubleLE(at + SEQUENCE) - bytes.readUInt16LE(at + BEFORE) > sequence)
      return true
  }
  return false
}
