// Where a stored row came from, as varints:
//
//   partition id | offset | table id | source time in ms plus one, or 0 | parts in the log position | each part

import type { Change, LogPosition } from '../changelog/change.ts'
import type { Row } from '../changelog/row.ts'
import { RowBuilder } from '../changelog/row-builder.ts'
import type { Slot } from '../state/slot.ts'
import { type ByteWriter, LONGEST_VARINT_BYTES, putVarint, VarintReader } from '../support/bytes.ts'

export interface Provenance {
  readonly partitionId: number
  readonly offset: number
  readonly tableId: number
  readonly sourceTimeMs: number | undefined
  readonly position: LogPosition | undefined
}

export function writeProvenance(out: ByteWriter, partitionId: number, tableId: number, change: Change): void {
  const { sourceTimeMs, position } = change
  const parts = position === undefined ? 0 : position.length
  let at = out.reserve((5 + parts) * LONGEST_VARINT_BYTES)
  const { bytes } = out
  at = putVarint(bytes, at, partitionId)
  at = putVarint(bytes, at, change.message.offset)
  at = putVarint(bytes, at, tableId)
  at = putVarint(bytes, at, sourceTimeMs === undefined ? 0 : Math.max(0, Math.floor(sourceTimeMs)) + 1)
  at = putVarint(bytes, at, parts)
  for (let i = 0; i < parts; i++) at = putVarint(bytes, at, (position as LogPosition)[i])
  out.length = at
}

/** Leaves the reader at the first byte after it. */
export function readProvenance(reader: VarintReader): Provenance {
  const partitionId = reader.next()
  const offset = reader.next()
  const tableId = reader.next()
  const time = reader.next()
  const position: number[] = []
  for (let parts = reader.next(); parts > 0; parts--) position.push(reader.next())
  return {
    partitionId,
    offset,
    tableId,
    sourceTimeMs: time === 0 ? undefined : time - 1,
    position: position.length === 0 ? undefined : position,
  }
}

export function provenanceAt(view: DataView, at: number): Provenance {
  return readProvenance(new VarintReader(view, at))
}

const copies = new RowBuilder()

/** A copy of the row in an open record that holds a provenance and then a row. */
export function rowAfterProvenance({ view, start, length }: Slot): Row {
  const reader = new VarintReader(view, start)
  readProvenance(reader)
  return copies.copy(view, reader.at, start + length)
}

/** One shard's ids, by another's. */
export interface Renumbering {
  readonly partitionIds: readonly number[]
  readonly tableIds: readonly number[]
}

/** Appends another shard's provenance to `to.parts`, with this shard's ids, and notes those. */
export function copyProvenance(
  view: DataView,
  start: number,
  end: number,
  ids: Renumbering,
  to: { readonly parts: ByteWriter; partitionId: number; tableId: number },
): void {
  const reader = new VarintReader(view, start)
  const { parts } = to
  to.partitionId = ids.partitionIds[reader.next()]
  const offset = reader.next()
  to.tableId = ids.tableIds[reader.next()]
  parts.varint(to.partitionId)
  parts.varint(offset)
  parts.varint(to.tableId)
  parts.range(view, reader.at, end)
}
