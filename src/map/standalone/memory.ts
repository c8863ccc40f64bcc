import type { EntryFacts, MapWideEvent } from '../map.ts'
import type { WriteOptions } from '../memory-map.ts'

/** The entries of a standalone map that are in memory, by their encoded keys. No read here counts as a use. */
export interface Memory {
  /** As JSON. */
  valueOf(key: Buffer): Buffer | undefined
  /** All of them, whatever `statistics-enabled` says. */
  factsOf(key: Buffer): EntryFacts | undefined
  ids(): Set<string>
  noteStored(key: Buffer, nowMs: number): void
  /** It may evict other entries. */
  place(key: Buffer, value: Buffer, options: WriteOptions): void
  /** Whether there was such an entry. */
  drop(key: Buffer, cause: 'removed' | 'evicted'): boolean
  /** Tells the listeners of a removed entry that only the store had. */
  noteRemoved(key: Buffer, previous: Buffer | undefined): void
  /** `count` may be more than it holds. */
  dropAll(cause: MapWideEvent['type'], count: number): void
}
