import { parseRow } from '../changelog/json-reader.ts'
import type { Row } from '../changelog/row.ts'
import type { Document, Documents } from '../state/documents.ts'
import { sliceOf } from '../support/bytes.ts'
import { provenanceAt } from './provenance.ts'
import { RowEntry } from './row-entry.ts'

export interface WaitingRetraction {
  readonly entry: RowEntry
  readonly dueMs: number
}

type Stored = [parts: string, keyEnd: number, identityEnd: number, row: string, partitionId: number, dueMs: number]

/** A `-U` nearly always has its `+U` on the way. A delete that only may be half an update is mostly a delete. */
export const WAIT_MS = { updateBefore: 1000, delete: 200 } as const

const NONE: readonly RowEntry[] = []

/**
 * Retractions that end what has come of their partition so far, and may be the first half of an update. Each waits for
 * its partition's next message, so that both halves fall in one commit. The list commits with the positions.
 */
export class WaitingRetractions {
  #waiting: WaitingRetraction[]
  readonly #document: Document<Stored[] | { toJSON(): Stored[] }>
  /** Lets nearly every step pass without a search. */
  readonly #partitionIds = new Set<number>()
  readonly #keyHashes = new Set<number>()

  /** `finish` completes an entry that was read back. */
  constructor(documents: Documents, finish: (entry: RowEntry, row: Row) => void) {
    this.#document = documents.open('waiting', [])
    this.#waiting = []
    for (const [parts, keyEnd, identityEnd, row, partitionId, dueMs] of this.#document.value as Stored[]) {
      const entry = Object.assign(new RowEntry(), { keyEnd, identityEnd, partitionId })
      entry.parts.buffer(Buffer.from(parts, 'base64'))
      entry.tableId = provenanceAt(entry.parts.view, identityEnd).tableId
      finish(entry, parseRow(Buffer.from(row)))
      this.#list({ entry, dueMs })
    }
    this.#document.value = { toJSON: () => this.#waiting.map(toStored) }
  }

  get count(): number {
    return this.#waiting.length
  }

  hasAnyDueBy(timeMs: number): boolean {
    return this.#waiting.some(({ dueMs }) => dueMs <= timeMs)
  }

  add(entry: RowEntry, dueMs: number): void {
    this.#list({ entry, dueMs })
    this.#document.changed()
  }

  #list(waiting: WaitingRetraction): void {
    this.#waiting.push(waiting)
    this.#partitionIds.add(waiting.entry.partitionId)
    this.#keyHashes.add(waiting.entry.keyHash)
  }

  /** Those that must be applied before this step, for the order within its partition and its key to hold. */
  takeBefore(entry: RowEntry): readonly RowEntry[] {
    const { partitionId, keyHash } = entry
    if (!this.#partitionIds.has(partitionId) && !this.#keyHashes.has(keyHash)) return NONE
    return this.take((waiting) => waiting.entry.partitionId === partitionId || waiting.entry.hasKeyOf(entry))
  }

  take(isDue: (waiting: WaitingRetraction) => boolean): RowEntry[] {
    const all = this.#waiting
    const due: RowEntry[] = []
    this.#waiting = []
    this.#partitionIds.clear()
    this.#keyHashes.clear()
    for (const waiting of all) {
      if (isDue(waiting)) due.push(waiting.entry)
      else this.#list(waiting)
    }
    if (due.length > 0) this.#document.changed()
    return due
  }
}

function toStored({ entry, dueMs }: WaitingRetraction): Stored {
  return [
    entry.parts.written().toString('base64'),
    entry.keyEnd,
    entry.identityEnd,
    sliceOf(entry.row.view, entry.row.start, entry.row.end).toString(),
    entry.partitionId,
    dueMs,
  ]
}
