import type { Logger } from 'pino'
import type { Histories } from '../../strategies/histories.ts'
import type { TableShape } from '../changelog/columns.ts'
import { parseRow } from '../changelog/json-reader.ts'
import { keyJson } from '../changelog/key.ts'
import { describePosition } from '../changelog/message.ts'
import { sliceOf, viewOf } from '../support/bytes.ts'
import { LogLimit } from '../support/log-limit.ts'
import type { Catalog } from './catalog.ts'
import type { Counters } from './counters.ts'
import { provenanceAt } from './provenance.ts'
import { type RowEntry, rowEnd, rowStart } from './row-entry.ts'
import { RowEquality } from './row-equality.ts'

/** A longer history is not loaded for the sake of a log line: only its newest row is compared. */
const MOST_ROWS_COMPARED = 100

/** Counts retractions that match no row, and logs a few with the columns in which the nearest row differs. */
export class UnmatchedLog {
  readonly #limit = new LogLimit()
  readonly #catalog: Catalog
  readonly #counters: Counters
  readonly #log: Logger

  constructor(catalog: Catalog, counters: Counters, log: Logger) {
    this.#catalog = catalog
    this.#counters = counters
    this.#log = log
  }

  /** The entry's history must be open. */
  note(entry: RowEntry, histories: Histories, nowMs: number): void {
    const total = ++this.#counters.unmatchedRetractions
    if (!this.#limit.allows(nowMs)) return
    const { partitionId, offset } = provenanceAt(entry.parts.view, entry.identityEnd)
    const newest = histories.newest()
    const places =
      newest && histories.size > MOST_ROWS_COMPARED
        ? [newest]
        : histories.entries().map(({ entry: stored }) => ({ view: viewOf(stored), at: 0 }))
    const equality = entry.equality ?? new RowEquality()
    const [differingColumns] = places
      .map(({ view, at }) =>
        equality.differences(entry.row, parseRow(sliceOf(view, rowStart(view, at), rowEnd(view, at)))),
      )
      .sort((a, b) => a.length - b.length)
    const key = keyJson(this.#catalog.shape as TableShape, entry.key())
    const position = describePosition(this.#catalog.partition(partitionId), offset)
    this.#log.warn({ key, position, liveRows: histories.size, differingColumns, total }, 'a retraction matches no row')
  }

  /** For a delete that carries only a source key under which no row is stored. */
  noteUnknownSourceKey(sourceKey: () => string, position: () => string, nowMs: number): void {
    const total = ++this.#counters.unmatchedRetractions
    if (!this.#limit.allows(nowMs)) return
    this.#log.warn({ sourceKey: sourceKey(), position: position(), total }, 'a retraction matches no row')
  }
}
