import type { Allowance, Cursor, Run } from './run.ts'
import { compareKeys, Place, timeMsAt } from './version.ts'

const FOREVER = Number.POSITIVE_INFINITY
const scratch = new Place()

interface Input {
  readonly cursor: Cursor
  /** Of two inputs on the same key, the one with the lower rank has the newer version. */
  readonly rank: number
}

/** Several runs as one, in the order of versions. Each move is short, so that its caller decides how far to go. */
export class Merge {
  readonly #timeMs: number
  readonly #all: readonly Input[]
  /** The inputs that are not at their end, by key and then by rank. They are few, so a heap would not pay. */
  #queue: Input[]
  #isClosed = false

  private constructor(cursors: readonly Cursor[], timeMs: number) {
    this.#timeMs = timeMs
    this.#all = cursors.map((cursor, rank) => ({ cursor, rank }))
    this.#queue = [...this.#all]
  }

  /** For what each key had at a time. `runs` go from the newest to the oldest. */
  static at(timeMs: number, runs: readonly Run[], allowance: Allowance): Merge {
    const cursors = runs.flatMap((run) => (run.fromMs <= timeMs ? run.cursors(timeMs, allowance) : []))
    return new Merge(cursors, timeMs)
  }

  /** For `nextVersion`. It keeps nothing in the caches. */
  static ofAllVersions(runs: readonly Run[]): Merge {
    const cursors = runs.flatMap((run) => run.cursors(-FOREVER, { bytes: 0 }))
    return new Merge(cursors, FOREVER)
  }

  /** Stands on the current version, which may be a delete. Undefined at the end. */
  get current(): Cursor | undefined {
    return this.#queue.length > 0 ? this.#queue[0].cursor : undefined
  }

  /** Goes to the first key that is not before this one. It must be the first call. */
  start(key: Uint8Array): void {
    const place = scratch.set(key, this.#timeMs)
    this.#queue = this.#queue.filter(({ cursor }) => cursor.seek(place)).sort(compareInputs)
  }

  /** Goes on to the first version that is not before the place. */
  skipTo(place: Place): void {
    for (let cursor = this.current; cursor && place.isAfter(cursor.view, cursor.at); cursor = this.current)
      this.#requeue(0, cursor.seek(place))
  }

  nextVersion(): void {
    this.#requeue(0, this.#queue[0].cursor.next())
  }

  /** Moves on if the current version is newer than the merge's time. If not, it is what its key had then. */
  passNewer(): boolean {
    const { cursor } = this.#queue[0]
    if (timeMsAt(cursor.view, cursor.at) <= this.#timeMs) return false
    this.#passUntil(0, this.#timeMs)
    return true
  }

  nextKey(): void {
    const queue = this.#queue
    const { cursor } = queue[0]
    while (queue.length > 1 && compareKeys(cursor.view, cursor.at, queue[1].cursor.view, queue[1].cursor.at) === 0)
      this.#passUntil(1, -FOREVER)
    this.#passUntil(0, -FOREVER)
  }

  close(): void {
    if (this.#isClosed) return
    this.#isClosed = true
    for (const { cursor } of this.#all) cursor.close()
  }

  /** Moves an input past its key's versions after a time. There can be millions, so that is a search. */
  #passUntil(index: number, timeMs: number): void {
    const { cursor } = this.#queue[index]
    const hasMore = cursor.hasDistinctKeys
      ? cursor.next()
      : cursor.seek(scratch.setFrom(cursor.view, cursor.at, timeMs))
    this.#requeue(index, hasMore)
  }

  /** Finds the place of an input that has moved on. */
  #requeue(from: number, hasMore: boolean): void {
    const queue = this.#queue
    if (!hasMore) {
      queue.splice(from, 1)
      return
    }
    const input = queue[from]
    let index = from
    for (; index + 1 < queue.length && compareInputs(queue[index + 1], input) < 0; index++)
      queue[index] = queue[index + 1]
    queue[index] = input
  }
}

function compareInputs(a: Input, b: Input): number {
  return compareKeys(a.cursor.view, a.cursor.at, b.cursor.view, b.cursor.at) || a.rank - b.rank
}
