// A commit's net changes lie one after another, each key at most once. Numbers are little-endian:
//
//   u32 key length | u32 previous row's length | u32 row's length | f64 time-to-live in ms | key | previous | row
//
// A length of 0 means no row: no previous one for an insert, no new one for a delete.

import { type ByteWriter, viewOf } from '../support/bytes.ts'

const HEADER_BYTES = 20

/** The time-to-live of a change whose message named none. */
export const NO_TTL = -1

/** What a commit did to one key, as ranges of a shared buffer: the encoded key, then the previous row, then the row. */
export class NetChange {
  readonly bytes: Buffer
  readonly view: DataView
  readonly keyStart: number
  readonly previousStart: number
  readonly rowStart: number
  readonly end: number

  constructor(bytes: Buffer, view: DataView, start: number) {
    this.bytes = bytes
    this.view = view
    this.keyStart = start + HEADER_BYTES
    this.previousStart = this.keyStart + view.getUint32(start, true)
    this.rowStart = this.previousStart + view.getUint32(start + 4, true)
    this.end = this.rowStart + view.getUint32(start + 8, true)
  }

  get keyEnd(): number {
    return this.previousStart
  }

  get isDelete(): boolean {
    return this.rowStart === this.end
  }

  /** Encoded; `keyJson` spells it. */
  get key(): Buffer {
    return this.bytes.subarray(this.keyStart, this.previousStart)
  }

  /** As JSON. */
  get previous(): Buffer | undefined {
    return this.previousStart === this.rowStart ? undefined : this.bytes.subarray(this.previousStart, this.rowStart)
  }

  /** As JSON. */
  get row(): Buffer | undefined {
    return this.isDelete ? undefined : this.bytes.subarray(this.rowStart, this.end)
  }

  /** What the last message for this key asked for in its header, or NO_TTL. */
  get ttlMs(): number {
    return this.view.getFloat64(this.keyStart - 8, true)
  }
}

export function readNetChanges(bytes: Buffer): NetChange[] {
  const view = viewOf(bytes)
  const changes: NetChange[] = []
  for (let at = 0; at < bytes.length; ) {
    const change = new NetChange(bytes, view, at)
    changes.push(change)
    at = change.end
  }
  return changes
}

/** Starts a change. The caller then appends the key, the previous row and the row. */
export function writeNetChangeHeader(
  out: ByteWriter,
  keyBytes: number,
  previousBytes: number,
  rowBytes: number,
  ttlMs: number,
): void {
  const at = out.reserve(HEADER_BYTES)
  out.view.setUint32(at, keyBytes, true)
  out.view.setUint32(at + 4, previousBytes, true)
  out.view.setUint32(at + 8, rowBytes, true)
  out.view.setFloat64(at + 12, ttlMs, true)
}

export function writeNetChange(
  out: ByteWriter,
  key: Buffer,
  previous: Buffer | undefined,
  row: Buffer | undefined,
  ttlMs = NO_TTL,
): void {
  writeNetChangeHeader(out, key.length, previous?.length ?? 0, row?.length ?? 0, ttlMs)
  out.buffer(key)
  if (previous) out.buffer(previous)
  if (row) out.buffer(row)
}
