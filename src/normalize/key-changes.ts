// Debezium sends a key change as a delete and a create, which may be read in either order. The first to come leaves a
// note for the second, which removes it.
//
//   key:    the space | the old key's id | the new key's id | the log position as JSON
//   value:  from the delete, the old row as JSON, or "null" if none was stored; from the create, nothing

import type { Change } from '../changelog/change.ts'
import { parseRow } from '../changelog/json-reader.ts'
import type { Row } from '../changelog/row.ts'
import type { Slot } from '../state/slot.ts'
import { keyIn, Space } from '../state/spaces.ts'

const NO_ROW = 'null'

/** The note between the two halves of one key change. */
export class KeyChangeNote {
  readonly #slot: Slot
  readonly #key: Buffer
  readonly #value: Buffer | undefined

  constructor(slot: Slot, oldId: Buffer, newId: Buffer, change: Change) {
    this.#slot = slot
    this.#key = keyIn(Space.keyChange, oldId, newId, Buffer.from(JSON.stringify(change.position ?? [])))
    this.#value = slot.get(this.#key)
  }

  get hasSeenDelete(): boolean {
    return this.#value !== undefined && this.#value.length > 0
  }

  get oldRow(): Row | undefined {
    return this.#value && this.hasSeenDelete && this.#value.toString() !== NO_ROW ? parseRow(this.#value) : undefined
  }

  /** A half that is sent again leaves no note, since the other half may not come again to remove it. */
  finishDelete(oldRow: Row | undefined, isNew: boolean): void {
    if (this.#value?.length === 0) this.#slot.set(this.#key, undefined)
    else if (isNew && !this.#value) this.#slot.set(this.#key, Buffer.from(oldRow?.toString() ?? NO_ROW))
  }

  finishCreate(isNew: boolean): void {
    if (this.hasSeenDelete) this.#slot.set(this.#key, undefined)
    else if (isNew) this.#slot.set(this.#key, Buffer.alloc(0))
  }
}
