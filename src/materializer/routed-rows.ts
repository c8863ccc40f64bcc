// The last row that went to another shard under a key, where a later message may leave values out and mean that row's.
//
//   key:    the space | the sink's key, encoded
//   value:  provenance | row as JSON

import type { Row } from '../changelog/row.ts'
import type { Slot } from '../state/slot.ts'
import { Space } from '../state/spaces.ts'
import { copyBytes } from '../support/bytes.ts'
import { rowAfterProvenance } from './provenance.ts'
import type { RowEntry } from './row-entry.ts'

export class RoutedRows {
  readonly #slot: Slot

  constructor(slot: Slot) {
    this.#slot = slot
  }

  /** A copy of the row under an encoded key. */
  get(key: DataView, start: number, end: number): Row | undefined {
    return this.#open(key, start, end) ? rowAfterProvenance(this.#slot) : undefined
  }

  follow({ action, parts, keyEnd, identityEnd, row }: RowEntry): void {
    const slot = this.#slot
    this.#open(parts.view, 1, keyEnd)
    if (action !== 'add') {
      slot.remove()
      return
    }
    const provenanceBytes = parts.length - identityEnd
    slot.edit(provenanceBytes + row.end - row.start)
    copyBytes(parts.view, identityEnd, provenanceBytes, slot.view, slot.start)
    copyBytes(row.view, row.start, row.end - row.start, slot.view, slot.start + provenanceBytes)
  }

  #open(view: DataView, start: number, end: number): boolean {
    const { key } = this.#slot
    key.length = 0
    key.byte(Space.routedRow)
    key.range(view, start, end)
    return this.#slot.open()
  }
}
