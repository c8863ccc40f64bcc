import type { HistoryCounters } from '../../strategies/histories.ts'

/** Totals since the state was new. They commit with the rows. */
export interface Counters extends HistoryCounters {
  messages: number
  /** The table's size now. */
  rows: number
  adds: number
  retractions: number
  unmatchedRetractions: number
  truncatedRows: number
  /** Changes from before a truncate, and resent ones whose placeholders nothing could fill. */
  staleChanges: number
  /** Changes of tables that the sink leaves out. */
  filteredChanges: number
  deadLetters: number
}

export function newCounters(): Counters {
  return {
    messages: 0,
    rows: 0,
    liveRows: 0,
    adds: 0,
    retractions: 0,
    unmatchedRetractions: 0,
    expiredRows: 0,
    layoutSwitches: 0,
    truncatedRows: 0,
    staleChanges: 0,
    filteredChanges: 0,
    deadLetters: 0,
  }
}
