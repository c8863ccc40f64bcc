import type { Bounds } from '../query/bounds.ts'

/** A set of pairs: the rank of an attribute's value, and the id of a key that has it. */
export interface ValueIndex {
  readonly sizeBytes: number
  add(rank: string, id: string): void
  remove(rank: string, id: string): void
  serves(bounds: Bounds): boolean
  /** The ids of all pairs within bounds that it serves, and perhaps a few more. Change nothing meanwhile. */
  find(bounds: Bounds): Iterable<string>
}
