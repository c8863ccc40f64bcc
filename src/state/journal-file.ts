// A journal file, version 1. Numbers are little-endian.
//
//   file:   "upsinkJ" | u8 version | frame...
//   frame:  "FRAM" | u32 payload length | f64 sequence | u32 CRC-32 of the payload | u32 CRC-32 of those 20 bytes | payload
//
// A file is named after its first frame's sequence. Sequences rise by one, within a file and from file to file.

import { crc32 } from 'node:zlib'
import { UpsinkError } from '../support/errors.ts'

const VERSION = 1
export const FILE_HEADER = Buffer.from(`upsinkJ${String.fromCharCode(VERSION)}`, 'latin1')
export const FRAME_HEADER_BYTES = 24
const FRAME_TAG = Buffer.from('FRAM')

export function frameHeader(sequence: number, parts: readonly Buffer[]): Buffer {
  const header = Buffer.allocUnsafe(FRAME_HEADER_BYTES)
  let length = 0
  let checksum = 0
  for (const part of parts) {
    length += part.length
    // zlib takes an empty buffer as a call to start again.
    if (part.length > 0) checksum = crc32(part, checksum)
  }
  FRAME_TAG.copy(header)
  header.writeUInt32LE(length, 4)
  header.writeDoubleLE(sequence, 8)
  header.writeUInt32LE(checksum, 16)
  header.writeUInt32LE(crc32(header.subarray(0, 20)), 20)
  return header
}

function isHeaderAt(bytes: Buffer, at: number): boolean {
  return at + FRAME_HEADER_BYTES <= bytes.length && crc32(bytes.subarray(at, at + 20)) === bytes.readUInt32LE(at + 20)
}

/** The payload of the frame at `at`, if it is whole, sound and has this sequence. */
export function payloadAt(bytes: Buffer, at: number, sequence: number): Buffer | undefined {
  if (!isHeaderAt(bytes, at) || bytes.readDoubleLE(at + 8) !== sequence) return undefined
  const start = at + FRAME_HEADER_BYTES
  const end = start + bytes.readUInt32LE(at + 4)
  if (end > bytes.length) return undefined
  const payload = bytes.subarray(start, end)
  return crc32(payload) === bytes.readUInt32LE(at + 16) ? payload : undefined
}

export function damagedJournal(path: string, cause: string): UpsinkError {
  return new UpsinkError('STATE_DAMAGED', `The journal ${path} is damaged: ${cause}.`)
}

/**
 * Where each sound frame starts, and last where they end. Each frame is synced before the next is begun, so a crash
 * can tear only the last: a bad frame with a sound header anywhere after it is damage.
 */
export function frameOffsets(path: string, bytes: Buffer, firstSequence: number): number[] {
  const versionAt = FILE_HEADER.length - 1
  if (FILE_HEADER.compare(bytes, 0, Math.min(versionAt, bytes.length), 0, versionAt) !== 0) {
    throw damagedJournal(path, 'it does not start as a journal does')
  }
  if (bytes[versionAt] !== VERSION) {
    throw damagedJournal(path, `it has format version ${bytes[versionAt]}, and this release reads ${VERSION}`)
  }
  const offsets = [FILE_HEADER.length]
  let at = FILE_HEADER.length
  for (let sequence = firstSequence; at < bytes.length; sequence++) {
    if (!payloadAt(bytes, at, sequence)) {
      if (hasHeaderAfter(bytes, at)) throw damagedJournal(path, `commit ${sequence} fails its checksum`)
      break
    }
    at += FRAME_HEADER_BYTES + bytes.readUInt32LE(at + 4)
    offsets.push(at)
  }
  return offsets
}

function hasHeaderAfter(bytes: Buffer, start: number): boolean {
  for (let at = bytes.indexOf(FRAME_TAG, start + 1); at >= 0; at = bytes.indexOf(FRAME_TAG, at + 1)) {
    if (isHeaderAt(bytes, at)) return true
  }
  return false
}
