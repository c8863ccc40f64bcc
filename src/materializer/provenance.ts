// Where a stored row came from, as varints:
//
//   partition id | offset | table id | source time in ms plus one, or 0 | parts in the log position | each part

import type { Change, LogPosition } from '../changelog/change.ts'
import { type ByteWriter, VarintReader } from '../support/bytes.ts'

export interface Provenance {
  readonly partitionId: number
  readonly offset: number
  readonly tableId: number
  readonly sourceTimeMs: number | undefined
  readonly position: LogPosition | undefined
}

export function writeProvenance(out: ByteWriter, partitionId: number, tableId: number, change: Change): void {
  const { sourceTimeMs, position } = change
  out.varint(partitionId)
  out.varint(change.message.offset)
  out.varint(tableId)
  out.varint(sourceTimeMs === undefined ? 0 : Math.max(0, Math.floor(sourceTimeMs)) + 1)
  out.varint(position === undefined ? 0 : position.length)
  if (position !== undefined) for (const part of position) out.varint(part)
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
