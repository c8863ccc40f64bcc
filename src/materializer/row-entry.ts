// A row as a history stores it. Numbers are little-endian.
//
//   i32 length of all this | i32 hash | u16 identity's length | u16 provenance's length | identity | provenance | row as JSON
//
// The identity is the match's columns, encoded as a key is. It is empty under `row`, and where the key holds them all.

import { type Entry, entryLength } from '../../strategies/history.ts'
import type { RowText } from '../changelog/row.ts'
import { ByteWriter, copyBytes, equalBytes } from '../support/bytes.ts'
import type { RowEquality } from './row-equality.ts'

const IDENTITY_LENGTH = 8
const PROVENANCE_LENGTH = 10
const HEADER_BYTES = 12

export function provenanceStart(view: DataView, at: number): number {
  return at + HEADER_BYTES + view.getUint16(at + IDENTITY_LENGTH, true)
}

export function rowStart(view: DataView, at: number): number {
  return provenanceStart(view, at) + view.getUint16(at + PROVENANCE_LENGTH, true)
}

export function rowEnd(view: DataView, at: number): number {
  return at + entryLength(view, at)
}

/** The owner of a key that this shard has. */
export const HERE = -1

const NO_ROW: RowText = { view: new DataView(new ArrayBuffer(0)), start: 0, end: 0 }

/** `retract if visible` leaves the history alone unless it shows these very bytes. Neither `if` counts a miss. */
type Action =
  'add' | 'retract' | 'retract if there' | 'retract if visible' | 'wait for +U' | 'wait for an add' | 'nothing'

/** A step made ready for a history. The materializer fills a few of these again and again. */
export class RowEntry implements Entry {
  /** The key of the history's record, the identity and the provenance, one after another. */
  readonly parts = new ByteWriter(64)
  keyEnd = 0
  keyHash = 0
  identityEnd = 0
  hash = 0
  replaces = false
  row: RowText = NO_ROW
  /** Under `row`; otherwise the identity decides. */
  equality: RowEquality | undefined = undefined

  action: Action = 'retract'
  partitionId = 0
  tableId = 0
  /** The shard that has its key. */
  owner = HERE
  /** Whether a later message may need its row, should that go to another shard. */
  isNeededToFill = false
  /** For destinations, where messages can name one. */
  ttlMs: number | undefined = undefined

  get sizeBytes(): number {
    return HEADER_BYTES + this.parts.length - this.keyEnd + this.row.end - this.row.start
  }

  writeTo(view: DataView, at: number): void {
    const { parts, row, keyEnd } = this
    view.setInt32(at, this.sizeBytes, true)
    view.setInt32(at + 4, this.hash, true)
    view.setUint16(at + IDENTITY_LENGTH, this.identityEnd - keyEnd, true)
    view.setUint16(at + PROVENANCE_LENGTH, parts.length - this.identityEnd, true)
    copyBytes(parts.view, keyEnd, parts.length - keyEnd, view, at + HEADER_BYTES)
    copyBytes(row.view, row.start, row.end - row.start, view, at + HEADER_BYTES + parts.length - keyEnd)
  }

  matches(view: DataView, at: number): boolean {
    if (this.equality !== undefined) return this.equality.equals(this.row, view, rowStart(view, at), rowEnd(view, at))
    const length = this.identityEnd - this.keyEnd
    if (view.getUint16(at + IDENTITY_LENGTH, true) !== length) return false
    return equalBytes(this.parts.view, this.keyEnd, view, at + HEADER_BYTES, length)
  }

  hasRowOf(view: DataView, at: number): boolean {
    const { row } = this
    const start = rowStart(view, at)
    const length = row.end - row.start
    return rowEnd(view, at) - start === length && equalBytes(row.view, row.start, view, start, length)
  }

  hasKeyOf(other: RowEntry): boolean {
    return this.keyEnd === other.keyEnd && equalBytes(this.parts.view, 0, other.parts.view, 0, this.keyEnd)
  }

  /** Whether both have the same key and would match the same stored rows. */
  isSameAs(other: RowEntry): boolean {
    if (this.hash !== other.hash || this.identityEnd !== other.identityEnd) return false
    if (!equalBytes(this.parts.view, 0, other.parts.view, 0, this.identityEnd)) return false
    return this.equality?.equals(this.row, other.row.view, other.row.start, other.row.end) ?? true
  }

  /** Encoded, without its space. */
  key(): Buffer {
    return Buffer.from(this.parts.bytes.subarray(1, this.keyEnd))
  }
}
