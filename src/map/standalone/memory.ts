import type { EntryFacts, Expiry } from '../map.ts'
import type { KeptFacts } from './disk/records.ts'

export interface Peeked {
  /** As JSON. */
  readonly value: Buffer
  readonly facts: EntryFacts
}

export interface Placing extends Expiry {
  /** Undefined for the map's own write. A `restored` entry raises no event. */
  readonly cause?: 'loaded' | 'merged' | 'restored' | undefined
  readonly kept?: KeptFacts | undefined
}

/** The entries of a standalone map that are in memory, by their encoded keys. Each change is told to the listeners. */
export interface Memory {
  /** It does not count as a use. */
  peek(key: Buffer): Peeked | undefined
  keys(): Buffer[]
  place(key: Buffer, value: Buffer, placing: Placing): void
  drop(key: Buffer, cause: 'removed' | 'evicted'): void
  dropAll(cause: 'cleared' | 'evictedAll'): void
}
