import type { Change, LogPosition } from '../changelog/change.ts'
import type { Row } from '../changelog/row.ts'
import type { Materializer } from '../materializer/materializer.ts'
import { comparePositions } from './log-order.ts'

/**
 * Links the halves of a key change that has lost its headers, as in a file of values: a delete, and then a create at
 * the same log position. It is not stored, since a deleted key must leave nothing on disk.
 */
export class LastDelete {
  readonly #materializer: Materializer
  #tableId = -1
  #position: LogPosition = []
  #row: Row | undefined | 'watched'

  constructor(materializer: Materializer) {
    this.#materializer = materializer
  }

  note(tableId: number, position: LogPosition, row: Row | undefined | 'watched'): void {
    this.#tableId = tableId
    this.#position = position
    this.#row = row
  }

  /** For a delete whose row only its key's history has. */
  noteRetraction(tableId: number, position: LogPosition, retraction: Row): void {
    this.#materializer.watch(retraction)
    this.note(tableId, position, 'watched')
  }

  /** The row that this create moved from, if the last delete was its other half. */
  rowBefore(tableId: number, { position }: Change): Row | undefined {
    if (tableId !== this.#tableId || !position || comparePositions(position, this.#position) !== 0) return undefined
    return this.#row === 'watched' ? this.#materializer.watchedRow() : this.#row
  }
}
