import { Random } from './random.ts'
import type { Row, Shape } from './shapes.ts'

export interface Workload {
  readonly keys: number
  /** How many rows are alive under one key before retractions start. */
  readonly depth: number
  /** The share of updates whose retraction comes after the new row. */
  readonly lateShare: number
  /** 1 spreads the changes evenly over the keys. */
  readonly skew: number
}

export const WORKLOADS = {
  cdc: { keys: 200_000, depth: 1, lateShare: 0.1, skew: 1 },
  skewed: { keys: 200_000, depth: 1, lateShare: 0.1, skew: 6 },
  wide: { keys: 5_000_000, depth: 1, lateShare: 0.1, skew: 1 },
  deep100: { keys: 1_000, depth: 100, lateShare: 1, skew: 1 },
  deep10k: { keys: 20, depth: 10_000, lateShare: 1, skew: 1 },
} satisfies Record<string, Workload>

export interface Event {
  readonly id: number
  readonly op: 'c' | 'u' | 'd'
  readonly before: Row | null
  readonly after: Row | null
}

const DELETE_SHARE = 0.05

/** A seeded changelog in which every retraction follows its own add, and the table that it leaves. */
export class Changelog {
  readonly #workload: Workload
  readonly #shape: Shape
  readonly #random: Random
  /** Each key's live rows, oldest first, as JSON since that takes least memory. */
  readonly #alive = new Map<number, string[]>()
  #serial = 0

  constructor(workload: Workload, shape: Shape, seed: number) {
    this.#workload = workload
    this.#shape = shape
    this.#random = new Random(seed)
  }

  *events(leastCount: number): Generator<Event> {
    for (let count = 0; count < leastCount; ) {
      const events = this.#step()
      count += events.length
      yield* events
    }
  }

  *table(): Generator<Row> {
    for (const rows of this.#alive.values()) if (rows.length > 0) yield JSON.parse(rows[rows.length - 1])
  }

  #step(): Event[] {
    const { keys, depth, lateShare, skew } = this.#workload
    const random = this.#random
    const id = Math.floor(random.share() ** skew * keys)
    const serial = this.#serial++
    const after: Row = {}
    for (const { name, value } of this.#shape.columns) after[name] = value(random, id, serial)
    const add: Event = { id, op: 'c', before: null, after }
    const rows = this.#alive.get(id) ?? []
    if (rows.length < depth) {
      if (rows.length > 0) rows.push(JSON.stringify(after))
      else this.#alive.set(id, [JSON.stringify(after)])
      return [add]
    }
    const before = JSON.parse(rows.splice(random.below(rows.length), 1)[0])
    const retraction: Event = { id, op: 'd', before, after: null }
    if (random.share() < DELETE_SHARE) return [retraction]
    rows.push(JSON.stringify(after))
    return random.share() < lateShare ? [add, retraction] : [{ id, op: 'u', before, after }]
  }
}
