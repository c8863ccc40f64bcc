// Debezium sends a key change as a delete and a create, which may be read in either order. The first to come leaves a
// note for the second, which removes it.
//
//   key:    the space | the old key's id | the new key's id | the log position as JSON
//   value:  from the delete, the old row as JSON, or "null" if none was stored; from the create, nothing
//
// A row that a key change was completed from stays for as long as the new key lives. A connector that resends may
// delete that key again, as it did before the row moved in, and nothing else could then complete the resent change.
//
//   key:    the space | the new key's id
//   value:  the create's provenance | the old row as JSON

import type { Change, LogPosition } from '../changelog/change.ts'
import { parseRow } from '../changelog/json-reader.ts'
import type { Row } from '../changelog/row.ts'
import { readProvenance, writeProvenance } from '../materializer/provenance.ts'
import type { Shard } from '../state/shard.ts'
import type { Slot } from '../state/slot.ts'
import { keyIn, Space } from '../state/spaces.ts'
import { ByteWriter, VarintReader, viewOf } from '../support/bytes.ts'
import { comparePositions } from './log-order.ts'

const NO_ROW = 'null'

/** One half of a key change, with the ids of both keys. */
export interface Move {
  readonly from: Buffer
  readonly to: Buffer
  readonly position: LogPosition | undefined
}

export class KeyChanges {
  readonly #slot: Slot

  constructor(shard: Shard) {
    this.#slot = shard.slot()
  }

  /** What a create can know of the row that it moved from. */
  lookUp(move: Move): { hasSeenDelete: boolean; oldRow: Row | undefined } {
    const note = this.#slot.get(noteKey(move))
    const hasSeenDelete = note !== undefined && note.length > 0
    return {
      hasSeenDelete,
      oldRow: hasSeenDelete && note.toString() !== NO_ROW ? parseRow(note) : this.remembered(move),
    }
  }

  /** A half that is sent again leaves no note, since the other half may not come again to remove it. */
  noteDelete(move: Move, oldRow: Row | undefined, isCreateToCome: boolean): void {
    const note = this.#slot.get(noteKey(move))
    if (note?.length === 0) this.#slot.remove()
    else if (!note && isCreateToCome) this.#slot.set(noteKey(move), Buffer.from(oldRow?.toString() ?? NO_ROW))
  }

  noteCreate(move: Move, isDeleteToCome: boolean): void {
    if (this.#slot.get(noteKey(move))?.length) this.#slot.remove()
    else if (isDeleteToCome) this.#slot.set(noteKey(move), Buffer.alloc(0))
  }

  remember(move: Move, oldRow: Row, partitionId: number, tableId: number, create: Change): void {
    const value = new ByteWriter()
    writeProvenance(value, partitionId, tableId, create)
    value.range(oldRow.view, oldRow.start, oldRow.end)
    this.#slot.set(keyIn(Space.movedRow, move.to), value.written())
  }

  remembered({ to, position: movedAt = [] }: Move): Row | undefined {
    const value = this.#slot.get(keyIn(Space.movedRow, to))
    if (!value) return undefined
    const reader = new VarintReader(viewOf(value), 0)
    const { position = [] } = readProvenance(reader)
    return comparePositions(position, movedAt) === 0 ? parseRow(value, reader.at) : undefined
  }

  /** For a key that is deleted for good. */
  forget(id: ByteWriter): void {
    const { key } = this.#slot
    key.length = 0
    key.byte(Space.movedRow)
    key.range(id.view, 0, id.length)
    if (this.#slot.open()) this.#slot.remove()
  }
}

function noteKey({ from, to, position = [] }: Move): Buffer {
  return keyIn(Space.keyChange, from, to, Buffer.from(JSON.stringify(position)))
}
