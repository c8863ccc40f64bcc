import type { Provenance } from '../materializer/provenance.ts'
import type { Document, Documents } from '../state/documents.ts'
import { comparePositions, isBefore, isNotLater, type Moment } from './log-order.ts'

/** A table gets a second floor only when a failover resets its positions. */
const MOST_FLOORS = 16

interface Stored {
  /** By table id. */
  floors: (Moment[] | null)[]
  /** Truncates whose stored rows have yet to be removed. */
  unswept: { tableId: number; floor: Moment }[]
  /** By table id: whether any of its rows may be stored. A truncate of a table with none needs no sweep. */
  isOccupied?: (boolean | null)[]
}

/** Each source table's truncates. Partitions are read in any order, so rows from before one may still come after it. */
export class Floors {
  readonly #document: Document<Stored>
  readonly #isOccupied: (boolean | null)[]
  /** The tables of the rows that the sweep has left. */
  readonly #spared = new Set<number>()

  /** State from before this was noted may have rows of each of its `tableCount` tables. */
  constructor(documents: Documents, tableCount: number) {
    this.#document = documents.open<Stored>('floors', { floors: [], unswept: [] })
    this.#document.value.isOccupied ??= new Array(tableCount).fill(true)
    this.#isOccupied = this.#document.value.isOccupied
  }

  /** Call it for each row that may be stored. */
  occupy(tableId: number): void {
    if (this.#isOccupied[tableId] === true) return
    this.#isOccupied[tableId] = true
    this.#document.changed()
  }

  raise(tableId: number, { position, sourceTimeMs }: Moment): void {
    const floor = { position, sourceTimeMs }
    const { floors, unswept } = this.#document.value
    const known = floors[tableId] ?? []
    if (known.some((other) => isBefore(floor, other) || isSameFloor(floor, other))) return
    if (position || sourceTimeMs !== undefined) {
      floors[tableId] = [...known.filter((other) => !isBefore(other, floor)), floor].slice(-MOST_FLOORS)
    }
    if (this.#isOccupied[tableId]) unswept.push({ tableId, floor })
    this.#document.changed()
  }

  hasAny(tableId: number): boolean {
    const { floors } = this.#document.value
    return tableId < floors.length && Boolean(floors[tableId])
  }

  /** Whether a change that arrives now is from before a truncate. */
  isUnder(tableId: number, change: Moment): boolean {
    return (
      this.hasAny(tableId) &&
      (this.#document.value.floors[tableId] as Moment[]).some((floor) => isBefore(change, floor))
    )
  }

  get needsSweep(): boolean {
    return this.#document.value.unswept.length > 0
  }

  /** Whether a stored row goes. With no positions to compare, having arrived first is all that says it is older. */
  isSweptAway(row: Provenance): boolean {
    const goes = this.#document.value.unswept.some(
      ({ tableId, floor }) =>
        tableId === row.tableId && (row.position && floor.position ? isBefore(row, floor) : isNotLater(row, floor)),
    )
    if (!goes) this.#spared.add(row.tableId)
    return goes
  }

  /** Call it once every stored row has been put to `isSweptAway`. */
  finishSweep(): void {
    for (const { tableId } of this.#document.value.unswept) this.#isOccupied[tableId] = this.#spared.has(tableId)
    this.#spared.clear()
    this.#document.value.unswept = []
    this.#document.changed()
  }
}

function isSameFloor(a: Moment, b: Moment): boolean {
  return !!a.position && !!b.position && comparePositions(a.position, b.position) === 0 && isNotLater(a, b)
}
