// A record of the repartition topic: a byte for the version, 1, and then items. Numbers are little-endian.
//
//   note    00 | u32 length | JSON: a `Naming`, or `News`
//   entry   u8 kind | u16 key's length | u16 identity's length | u16 provenance's length | u32 row's length | i32 hash
//           | f64 time-to-live, if the kind says so | key with its space | identity | provenance | row as JSON
//
// An entry's kind is its place in `ACTIONS` plus one, with the bits `REPLACES` and `HAS_TTL`. Its parts are as
// row-entry.ts has them, so the owner reads no JSON. The ids in a provenance are the sender's, and a note names each
// before the record first uses it.

import type { News } from '../../materializer/peers.ts'
import { copyProvenance, type Renumbering } from '../../materializer/provenance.ts'
import type { RowEntry } from '../../materializer/row-entry.ts'
import { type ByteWriter, copyBytes, viewOf } from '../../support/bytes.ts'
import { UpsinkError } from '../../support/errors.ts'

export const VERSION = 1
const NOTE = 0
const NOTE_HEADER_BYTES = 5
const ACTIONS = ['add', 'retract', 'retract if there', 'retract if visible'] as const
const ACTION_BITS = 0x0f
const REPLACES = 0x10
const HAS_TTL = 0x20
const ENTRY_HEADER_BYTES = 15

export type Naming =
  | { readonly kind: 'partition'; readonly id: number; readonly topic: string; readonly partition: number }
  | { readonly kind: 'table'; readonly id: number; readonly name: string }

export type Note = Naming | News

export function writeNote(out: ByteWriter, json: string): void {
  out.byte(NOTE)
  out.int32(Buffer.byteLength(json))
  out.text(json)
}

export function writeEntry(out: ByteWriter, entry: RowEntry): void {
  const { action, parts, row, keyEnd, identityEnd, ttlMs } = entry
  const headerBytes = ENTRY_HEADER_BYTES + (ttlMs === undefined ? 0 : 8)
  const rowBytes = row.end - row.start
  const at = out.reserve(headerBytes + parts.length + rowBytes)
  const { view } = out
  // A retraction that has waited is a plain one by now.
  const code = action === 'add' ? 1 : action === 'retract if there' ? 3 : action === 'retract if visible' ? 4 : 2
  view.setUint8(at, code | (entry.replaces ? REPLACES : 0) | (ttlMs === undefined ? 0 : HAS_TTL))
  view.setUint16(at + 1, keyEnd, true)
  view.setUint16(at + 3, identityEnd - keyEnd, true)
  view.setUint16(at + 5, parts.length - identityEnd, true)
  view.setUint32(at + 7, rowBytes, true)
  view.setInt32(at + 11, entry.hash, true)
  if (ttlMs !== undefined) view.setFloat64(at + ENTRY_HEADER_BYTES, ttlMs, true)
  copyBytes(parts.view, 0, parts.length, view, at + headerBytes)
  copyBytes(row.view, row.start, rowBytes, view, at + headerBytes + parts.length)
}

/** Walks a record's items. The entries that it fills refer to the record's bytes. */
export class RecordReader {
  readonly #bytes: Buffer
  readonly #view: DataView
  #at = 1

  constructor(record: Buffer, position: string) {
    if (record[0] !== VERSION) {
      throw new UpsinkError(
        'SOURCE',
        `The routed record at ${position} is not of version ${VERSION}. If a newer upsink wrote it, upgrade this instance; nothing else may write to that topic.`,
      )
    }
    this.#bytes = record
    this.#view = viewOf(record)
  }

  get next(): 'entry' | 'note' | undefined {
    if (this.#at === this.#bytes.length) return undefined
    return this.#bytes[this.#at] === NOTE ? 'note' : 'entry'
  }

  readNote(): Note {
    const start = this.#at + NOTE_HEADER_BYTES
    this.#at = start + this.#view.getUint32(this.#at + 1, true)
    return JSON.parse(this.#bytes.toString('utf8', start, this.#at))
  }

  readEntry(entry: RowEntry, ids: Renumbering): void {
    const view = this.#view
    const at = this.#at
    const kind = view.getUint8(at)
    const hasTtl = (kind & HAS_TTL) !== 0
    entry.action = ACTIONS[(kind & ACTION_BITS) - 1]
    entry.replaces = (kind & REPLACES) !== 0
    entry.keyEnd = view.getUint16(at + 1, true)
    entry.identityEnd = entry.keyEnd + view.getUint16(at + 3, true)
    entry.hash = view.getInt32(at + 11, true)
    entry.ttlMs = hasTtl ? view.getFloat64(at + ENTRY_HEADER_BYTES, true) : undefined
    const keyStart = at + ENTRY_HEADER_BYTES + (hasTtl ? 8 : 0)
    const provenanceStart = keyStart + entry.identityEnd
    const start = provenanceStart + view.getUint16(at + 5, true)
    this.#at = start + view.getUint32(at + 7, true)
    entry.row = { view, start, end: this.#at }
    entry.parts.length = 0
    entry.parts.range(view, keyStart, provenanceStart)
    copyProvenance(view, provenanceStart, start, ids, entry)
  }
}
