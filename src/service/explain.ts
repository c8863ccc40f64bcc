import { Histories } from '../../strategies/histories.ts'
import type { StampedEntry } from '../../strategies/history.ts'
import { strategyFor } from '../../strategies/index.ts'
import type { TableShape } from '../changelog/columns.ts'
import { keyJson } from '../changelog/key.ts'
import { describePosition } from '../changelog/message.ts'
import { parseRowObject, type RowObject } from '../changelog/values.ts'
import { provenanceAt } from '../materializer/provenance.ts'
import { provenanceStart, rowEnd, rowStart } from '../materializer/row-entry.ts'
import { UnmatchedNotes, type UnmatchedRetraction } from '../materializer/unmatched-notes.ts'
import type { Table } from '../pipeline/table.ts'
import { viewOf } from '../support/bytes.ts'

export type { UnmatchedRetraction }

const MOST_UNMATCHED = 20

export interface LiveRow {
  readonly row: RowObject
  readonly isVisible: boolean
  /** Of the message that added it. A file of plain lines is the topic, with partition -1 and the line as the offset. */
  readonly position: string
  readonly topic: string
  readonly partition: number
  readonly offset: number
  /** When the source database made the change, and where in its log, if the format says. */
  readonly sourceTime?: string | undefined
  readonly sourcePosition?: readonly number[] | undefined
}

/** Why a key has its row, or has none. */
export interface Explanation {
  readonly key: RowObject
  /** Which rows count as the same row; null before the sink's first change. */
  readonly match: string | readonly string[] | null
  readonly liveRowCount: number
  /** Oldest first, so the visible row is last. A limit leaves out the oldest. */
  readonly liveRows: readonly LiveRow[]
  /** The key's latest, the newest first. */
  readonly unmatchedRetractions: readonly UnmatchedRetraction[]
}

/** The key is null where only a source key is known. */
export type KeyedRetraction = UnmatchedRetraction & { readonly key: RowObject | null }

/** Enough to read with, and open without the sink's settings. */
export type ExplainedTable = Pick<Table, 'shard' | 'catalog' | 'counters'>

/** Reads histories, in whatever layout they have. */
export function historiesOf({ shard, counters }: ExplainedTable): Histories {
  return new Histories(() => shard.slot(), strategyFor({ type: 'VALUE', high: 0, low: 0 }), undefined, counters.value)
}

/** The key is encoded, so the table must have a shape. */
export async function explainKey(
  table: ExplainedTable,
  key: Buffer,
  limit = Number.POSITIVE_INFINITY,
): Promise<Explanation> {
  const { shard, catalog, counters } = table
  const histories = historiesOf(table)
  const entries = shard.access(() => {
    histories.open(viewOf(key), 0, key.length)
    return histories.entries()
  })
  // This also waits until the entries are durable.
  const notes = await new UnmatchedNotes(shard, counters.value).latest(MOST_UNMATCHED, key)
  await shard.makeRoom()
  return {
    key: keyObject(table, key),
    match: catalog.rules?.match ?? null,
    liveRowCount: entries.length,
    liveRows: entries
      .slice(Math.max(0, entries.length - limit))
      .map((entry) => liveRowOf(table, entry, entry === entries.at(-1))),
    unmatchedRetractions: notes.map(({ note }) => note),
  }
}

/** Whether nothing is known of the key, so that another reading of its text may be the one that was meant. */
export function isBlank({ liveRowCount, unmatchedRetractions }: Explanation): boolean {
  return liveRowCount === 0 && unmatchedRetractions.length === 0
}

/** Of any key, the newest first. */
export async function latestUnmatched(table: ExplainedTable, limit = MOST_UNMATCHED): Promise<KeyedRetraction[]> {
  const notes = await new UnmatchedNotes(table.shard, table.counters.value).latest(limit)
  return notes.map(({ key, note }) => ({ key: key.length === 0 ? null : keyObject(table, key), ...note }))
}

export function keyObject({ catalog }: ExplainedTable, key: Buffer): RowObject {
  return parseRowObject(Buffer.from(keyJson(catalog.shape as TableShape, key)))
}

function liveRowOf({ catalog }: ExplainedTable, { entry }: StampedEntry, isVisible: boolean): LiveRow {
  const view = viewOf(entry)
  const { partitionId, offset, sourceTimeMs, position } = provenanceAt(view, provenanceStart(view, 0))
  const origin = catalog.partition(partitionId)
  return {
    row: parseRowObject(entry, rowStart(view, 0), rowEnd(view, 0)),
    isVisible,
    position: describePosition(origin, offset),
    ...origin,
    offset,
    // A time beyond the calendar gives null.
    sourceTime: new Date(sourceTimeMs ?? Number.NaN).toJSON() ?? undefined,
    sourcePosition: position,
  }
}
