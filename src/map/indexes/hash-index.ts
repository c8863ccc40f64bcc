import type { Bounds } from '../query/bounds.ts'
import type { ValueIndex } from './value-index.ts'

/** About what V8 takes for a string and its place in a table, and for a small `Set`. */
const ITEM_BYTES = 56
const SET_BYTES = 200

/** Finds the keys that have a value. */
export class HashValueIndex implements ValueIndex {
  sizeBytes = 0
  /** A lone id goes without a set, since all values may differ. */
  readonly #ids = new Map<string, string | Set<string>>()

  add(rank: string, id: string): void {
    const held = this.#ids.get(rank)
    if (held === id || (typeof held === 'object' && held.has(id))) return
    this.sizeBytes += ITEM_BYTES + id.length
    if (held === undefined) {
      this.#ids.set(rank, id)
      this.sizeBytes += rank.length + ITEM_BYTES
    } else if (typeof held === 'string') {
      this.#ids.set(rank, new Set([held, id]))
      this.sizeBytes += SET_BYTES
    } else held.add(id)
  }

  remove(rank: string, id: string): void {
    const held = this.#ids.get(rank)
    if (typeof held === 'object' ? !held.delete(id) : held !== id) return
    this.sizeBytes -= ITEM_BYTES + id.length
    if (typeof held === 'object' && held.size > 0) return
    this.#ids.delete(rank)
    this.sizeBytes -= rank.length + ITEM_BYTES + (typeof held === 'object' ? SET_BYTES : 0)
  }

  serves(bounds: Bounds): boolean {
    return !('from' in bounds)
  }

  *find(bounds: Bounds): Generator<string> {
    for (const rank of bounds as ReadonlySet<string>) {
      const held = this.#ids.get(rank)
      if (typeof held === 'string') yield held
      else if (held) yield* held
    }
  }
}
