import type { Op } from '../changelog/change.ts'
import { parseRowObject, type RowObject } from '../changelog/values.ts'
import type { Table } from '../pipeline/table.ts'
import { sliceOf } from '../support/bytes.ts'

/** What the materializer emits, as `upsink replay --emit changes` prints it. */
export interface EmittedChange {
  readonly op: Op
  readonly data: RowObject
}

/** The changes of one sink over all its lives. Those that a crash undoes are taken back, as they will come again. */
export class Emitted {
  #kept: { op: Op; row: Buffer }[] = []

  follow(table: Table): void {
    // The count commits with the rows, so after a crash it says how many of the changes were durable.
    const count = table.shard.access(() => table.shard.documents.open('emitted-in-test', 0))
    // A copy, since the life before may still add to its own.
    const kept = this.#kept.slice(0, count.value)
    this.#kept = kept
    table.materializer.mayEmitLate = true
    table.materializer.onEmit = (op, view, start, end) => {
      count.value = kept.push({ op, row: Buffer.from(sliceOf(view, start, end)) })
      count.changed()
    }
  }

  list(): EmittedChange[] {
    return this.#kept.map(({ op, row }) => ({ op, data: parseRowObject(row) }))
  }
}
