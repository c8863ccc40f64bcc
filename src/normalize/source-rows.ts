// The last row of a source key, where the sink is keyed otherwise.
//
//   key:    the space | varint table id | the source key, encoded
//   value:  provenance | row as JSON

import type { Change } from '../changelog/change.ts'
import type { Row } from '../changelog/row.ts'
import { rowAfterProvenance, writeProvenance } from '../materializer/provenance.ts'
import type { Slot } from '../state/slot.ts'
import { Space } from '../state/spaces.ts'
import { ByteWriter, copyBytes } from '../support/bytes.ts'

/** Its edits can be taken back until the message is accepted, since a later row of the same message may be bad. */
export class SourceRows {
  readonly #slot: Slot
  readonly #provenance = new ByteWriter(64)
  /** For each edit: the key, the old value, i32 key length, i32 value length or -1. */
  readonly #undo = new ByteWriter()

  constructor(slot: Slot) {
    this.#slot = slot
  }

  /** `id` is what follows the space in the key. */
  get(id: ByteWriter): Row | undefined {
    return this.#open(id) ? rowAfterProvenance(this.#slot) : undefined
  }

  put(id: ByteWriter, row: Row, partitionId: number, tableId: number, change: Change): void {
    const [slot, provenance] = [this.#slot, this.#provenance]
    this.#openForEdit(id)
    provenance.length = 0
    writeProvenance(provenance, partitionId, tableId, change)
    slot.edit(provenance.length + row.end - row.start)
    copyBytes(provenance.view, 0, provenance.length, slot.view, slot.start)
    copyBytes(row.view, row.start, row.end - row.start, slot.view, slot.start + provenance.length)
  }

  remove(id: ByteWriter): void {
    this.#openForEdit(id)
    this.#slot.remove()
  }

  accept(): void {
    this.#undo.length = 0
  }

  revert(): void {
    const undo = this.#undo
    while (undo.length > 0) {
      const valueEnd = undo.length - 8
      const valueLength = undo.view.getInt32(valueEnd + 4, true)
      const keyEnd = valueEnd - Math.max(valueLength, 0)
      undo.length = keyEnd - undo.view.getInt32(valueEnd, true)
      this.#slot.set(
        undo.bytes.subarray(undo.length, keyEnd),
        valueLength < 0 ? undefined : undo.bytes.subarray(keyEnd, valueEnd),
      )
    }
  }

  #open(id: ByteWriter): boolean {
    const { key } = this.#slot
    key.length = 0
    key.byte(Space.sourceRow)
    key.range(id.view, 0, id.length)
    return this.#slot.open()
  }

  #openForEdit(id: ByteWriter): void {
    const [slot, undo] = [this.#slot, this.#undo]
    const exists = this.#open(id)
    undo.range(slot.key.view, 0, slot.key.length)
    if (exists) undo.range(slot.view, slot.start, slot.start + slot.length)
    undo.int32(slot.key.length)
    undo.int32(slot.length)
  }
}
