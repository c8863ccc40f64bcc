import type { Logger } from 'pino'
import type { Histories } from '../../strategies/histories.ts'
import type { EntryPlace } from '../../strategies/history.ts'
import type { TableShape } from '../changelog/columns.ts'
import { FieldIndex } from '../changelog/field-index.ts'
import { parseRow } from '../changelog/json-reader.ts'
import { keyJson } from '../changelog/key.ts'
import { describePosition } from '../changelog/message.ts'
import { Name, type Row } from '../changelog/row.ts'
import type { Shard } from '../state/shard.ts'
import { sliceOf, viewOf } from '../support/bytes.ts'
import { LogLimit } from '../support/log-limit.ts'
import type { Catalog } from './catalog.ts'
import type { Counters } from './counters.ts'
import { provenanceAt } from './provenance.ts'
import { provenanceStart, type RowEntry, rowEnd, rowStart } from './row-entry.ts'
import { RowEquality } from './row-equality.ts'
import { type Note, UnmatchedNotes } from './unmatched-notes.ts'

/** A longer history is not loaded for the sake of a note: only its newest row is compared. */
const MOST_ROWS_COMPARED = 100
const MOST_FIELDS_COMPARED = 20_000
/** Nor is a short one in a flood: past a first allowance, one hidden row is compared for each message. */
const ALLOWED_COMPARISONS = 10_000
const MOST_DIFFERENCES = 16
const LONGEST_VALUE = 120
const NO_KEY = Buffer.alloc(0)
const PLAIN_EQUALITY = new RowEquality()
const NOTHING_TO_COMPARE: Comparison = { differences: [] }

interface Comparison extends Pick<Note, 'nearest' | 'differences'> {
  readonly differingColumns?: readonly string[]
}

/** Counts and notes retractions that match no row, with the columns in which the nearest row differs, and logs a few. */
export class UnmatchedLog {
  readonly notes: UnmatchedNotes
  readonly #limit = new LogLimit()
  readonly #catalog: Catalog
  readonly #counters: Counters
  readonly #log: Logger
  /** The message count at which the comparisons so far are paid for. */
  #paidAtMessage = 0

  constructor(shard: Shard, catalog: Catalog, counters: Counters, log: Logger) {
    this.notes = new UnmatchedNotes(shard, counters)
    this.#catalog = catalog
    this.#counters = counters
    this.#log = log
  }

  /** The entry's history must be open. */
  note(entry: RowEntry, histories: Histories, nowMs: number): void {
    const total = ++this.#counters.unmatchedRetractions
    const position = this.#positionAt(entry.parts.view, entry.identityEnd)
    const liveRows = histories.size
    const { nearest, differingColumns, differences } =
      liveRows > 0 ? this.#compare(entry, histories) : NOTHING_TO_COMPARE
    this.notes.add(entry.key(), { number: total, timeMs: nowMs, position, liveRows, nearest, differences })
    if (!this.#limit.allows(nowMs)) return
    const key = keyJson(this.#catalog.shape as TableShape, entry.key())
    this.#log.warn({ key, position, liveRows, differingColumns, total }, 'a retraction matches no row')
  }

  /** For a delete that carries only a source key under which no row is stored. */
  noteUnknownSourceKey(describeKey: () => string, describePlace: () => string, nowMs: number): void {
    const total = ++this.#counters.unmatchedRetractions
    const [sourceKey, position] = [describeKey(), describePlace()]
    this.notes.add(NO_KEY, { number: total, timeMs: nowMs, position, sourceKey, liveRows: 0, differences: [] })
    if (this.#limit.allows(nowMs)) this.#log.warn({ sourceKey, position, total }, 'a retraction matches no row')
  }

  #compare(entry: RowEntry, histories: Histories): Comparison {
    const row = parseRow(sliceOf(entry.row.view, entry.row.start, entry.row.end))
    const { view, at, row: live } = nearestTo(row, this.#candidates(histories, row))
    const differingColumns = (entry.equality ?? PLAIN_EQUALITY).differences(row, live)
    return {
      nearest: this.#positionAt(view, provenanceStart(view, at)),
      differingColumns,
      differences: differingColumns.slice(0, MOST_DIFFERENCES).map((column) => differenceIn(column, row, live)),
    }
  }

  #candidates(histories: Histories, { fieldCount }: Row): EntryPlace[] {
    const { size } = histories
    const { messages } = this.#counters
    const paidAtMessage = Math.max(this.#paidAtMessage, messages) + size
    const isLarge = size > MOST_ROWS_COMPARED || size * fieldCount > MOST_FIELDS_COMPARED
    if (size === 1 || isLarge || paidAtMessage > messages + ALLOWED_COMPARISONS)
      return [histories.newest() as EntryPlace]
    this.#paidAtMessage = paidAtMessage
    return histories.entries().map(({ entry }) => ({ view: viewOf(entry), at: 0 }))
  }

  #positionAt(view: DataView, at: number): string {
    const { partitionId, offset } = provenanceAt(view, at)
    return describePosition(this.#catalog.partition(partitionId), offset)
  }
}

const index = new FieldIndex()

/** The oldest of those with the most columns alike. Hashes are enough for that. */
function nearestTo(row: Row, places: readonly EntryPlace[]): EntryPlace & { row: Row } {
  index.of(row)
  const rated = places.map(({ view, at }) => {
    const live = parseRow(sliceOf(view, rowStart(view, at), rowEnd(view, at)))
    let alike = 0
    for (let field = 0; field < live.fieldCount; field++) {
      const same = index.find(live, field)
      if (same >= 0 && row.valueHash(same) === live.valueHash(field)) alike++
    }
    return { view, at, row: live, alike }
  })
  return rated.reduce((nearest, other) => (other.alike > nearest.alike ? other : nearest))
}

function differenceIn(column: string, retracted: Row, live: Row): Note['differences'][number] {
  const name = nameOf(column)
  const [one, other] = [retracted, live].map((row) => (row.find(name) < 0 ? '' : row.valueJson(row.find(name))))
  let parting = 0
  while (parting < one.length && one[parting] === other[parting]) parting++
  return [column.slice(0, LONGEST_VALUE), excerpt(one, parting), excerpt(other, parting)]
}

let lastName = new Name('')

/** It is mostly one column that differs again and again. */
function nameOf(column: string): Name {
  if (lastName.text !== column) lastName = new Name(column)
  return lastName
}

/** A value's JSON or, for a long one, a string with the part of that around a place. */
function excerpt(json: string, place: number): string {
  if (json.length <= LONGEST_VALUE) return json
  const start = Math.max(0, place - LONGEST_VALUE / 2)
  const end = start + LONGEST_VALUE
  // A cut through a surrogate pair becomes a replacement character.
  return JSON.stringify(`${start > 0 ? '…' : ''}${Buffer.from(json.slice(start, end))}${end < json.length ? '…' : ''}`)
}
