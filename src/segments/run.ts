import type { Place } from './version.ts'

/** Walks forward through versions in their order. It stands nowhere until its first `seek`. */
export interface Cursor {
  /** The current version lies from `at` to `end` in this, until the cursor moves. */
  readonly view: DataView
  readonly at: number
  readonly end: number
  /** Whether it holds at most one version of each key. */
  readonly hasDistinctKeys: boolean
  /** Goes to the first version that is not before the place, but never back. False at the end. */
  seek(place: Place): boolean
  next(): boolean
  close(): void
}

/** How much more one reader may bring into the caches. Past that it reads around them, and so spares the hot set. */
export interface Allowance {
  bytes: number
}

/** The versions that some consecutive commits made: a segment, or the recent changes in memory. */
export interface Run {
  /** The times of the oldest and the newest version. */
  readonly fromMs: number
  readonly untilMs: number
  /** A copy of the row that the place's key had at its time. Empty for a delete, and undefined if the run does not say. */
  find(place: Place): Buffer | undefined
  /**
   * Cursors that between them hold what each key had at this time, and at any later one. Where two have the same key,
   * the first has its newer versions. They see nothing that is added later, and must be closed.
   */
  cursors(timeMs: number, allowance: Allowance): Cursor[]
}
