import type { Message } from '../changelog/message.ts'

/**
 * How far each of a source's partitions has been read, in the source's own terms. The values are plain JSON.
 * The state stores them in each commit, merged by name into those it has.
 */
export type Positions = Readonly<Record<string, unknown>>

/** About a megabyte of messages at most, each partition's in order. It may have none, and only move positions. */
export interface MessageBatch {
  readonly messages: readonly Message[]
  readonly sizeBytes: number
  /** The positions that have moved once the first `count` messages are taken; with all of them, the batch's end. */
  positionsAfter(count: number): Positions
}

export interface SourceStart {
  readonly stateId: string
  readonly positions: Positions
  /** Whether this state replaces another on purpose, so that traces of an earlier one are no sign of loss. */
  readonly isRebuilt: boolean
}

/**
 * Gives messages in batches, from stored positions. A source rides out outages itself: an error from it stops the sink,
 * and must name the way on. Every wait ends, by rejecting, once the signal given to `open` aborts.
 */
export interface Source {
  /** Refuses if reading from the start could not give the whole table. Called before a rebuild drops the old state. */
  checkRebuild(options: { readonly acceptCutSource: boolean }, signal: AbortSignal): Promise<void>

  open(start: SourceStart, signal: AbortSignal): Promise<void>

  /** The next batch, or undefined at the end of a finite source. One call at a time; between calls little is fetched. */
  next(): Promise<MessageBatch | undefined>

  /** Looks at what the source holds now, and gives a test of whether stored positions cover all of it. */
  markEnd(): Promise<(positions: Positions) => boolean>

  /** What is known to lie past these positions, in the unit of the source's offsets (bytes for files). No I/O. */
  lag(positions: Positions): number | undefined

  /** Tells of all positions after each durable commit. It must return at once. */
  committed(positions: Positions): void

  /** Called after the signal has aborted, also if `open` failed or never ran. It ends promptly, even in an outage. */
  close(): Promise<void>
}
