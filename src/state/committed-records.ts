// Records as a commit holds them; record-cache.ts has the form.

import { type ByteWriter, viewOf } from '../support/bytes.ts'
import { COMMITTED_HEADER_BYTES, REMOVED } from './record-cache.ts'

/** Starts a record. The caller then appends the key and the value. */
export function writeRecordHeader(out: ByteWriter, keyLength: number, valueLength: number): void {
  const at = out.reserve(COMMITTED_HEADER_BYTES)
  out.view.setUint16(at, keyLength, true)
  out.view.setInt32(at + 2, valueLength, true)
}

/** Without a value, it removes the record. */
export function writeRecord(out: ByteWriter, key: Buffer, value: Buffer | undefined): void {
  writeRecordHeader(out, key.length, value?.length ?? REMOVED)
  out.buffer(key)
  if (value) out.buffer(value)
}

/** Steps through a commit's records. The value starts where the key ends. */
export class RecordCursor {
  readonly view: DataView
  keyStart = 0
  keyEnd = 0
  end = 0
  isRemoved = false

  constructor(records: Buffer) {
    this.view = viewOf(records)
  }

  next(): boolean {
    const { view, end } = this
    if (end === view.byteLength) return false
    const valueLength = view.getInt32(end + 2, true)
    this.keyStart = end + COMMITTED_HEADER_BYTES
    this.keyEnd = this.keyStart + view.getUint16(end, true)
    this.isRemoved = valueLength === REMOVED
    this.end = this.keyEnd + Math.max(valueLength, 0)
    return true
  }
}
