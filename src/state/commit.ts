// A commit as a journal frame's payload. A large one is several frames of one write, each numbered as a commit of its
// own, so that nobody has to read it whole. Numbers are little-endian.
//
//   f64 time in ms | u32 length of the records | records, as record-cache.ts has them | net changes, as net-changes.ts has them

import type { Frame } from './journal.ts'

const HEADER_BYTES = 12

export interface Commit {
  readonly sequence: number
  readonly timeMs: number
  /** The new value of each record that changed: histories, source positions and all else. */
  readonly records: Buffer
  readonly changes: Buffer
}

export function commitParts({ timeMs, records, changes }: Commit): Buffer[] {
  const header = Buffer.allocUnsafe(HEADER_BYTES)
  header.writeDoubleLE(timeMs)
  header.writeUInt32LE(records.length, 8)
  return [header, records, changes]
}

export function commitIn({ sequence, payload }: Frame): Commit {
  const recordsEnd = HEADER_BYTES + payload.readUInt32LE(8)
  return {
    sequence,
    timeMs: payload.readDoubleLE(),
    records: payload.subarray(HEADER_BYTES, recordsEnd),
    changes: payload.subarray(recordsEnd),
  }
}
