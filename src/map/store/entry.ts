import type { Value } from '../../changelog/values.ts'
import type { EntryFacts } from '../map.ts'
import type { Placed } from './heap.ts'

/** An entry's place in the order of eviction, by its use when it was last looked at. */
export interface Standing extends Placed {
  readonly entry: Entry
  hits: number
  tick: number
}

/** An entry's place in the order of expiry. A limit of 0 is none. */
export interface Deadline extends Placed {
  readonly entry: Entry
  readonly ttlMs: number
  readonly maxIdleMs: number
  readonly ttlEndMs: number
  /** It expires no earlier, but later if it has been used since. */
  dueMs: number
}

/** Of a row that is not in this process's memory. */
export const NO_FACTS: EntryFacts = {
  costBytes: 0,
  version: 0,
  hits: undefined,
  creationTimeMs: undefined,
  lastAccessTimeMs: undefined,
  lastUpdateTimeMs: undefined,
  lastStoredTimeMs: undefined,
  expirationTimeMs: undefined,
  ttlMs: 0,
  maxIdleMs: 0,
}

/** V8 keeps a small integer inside its object, but would give each whole time a box, and each read a cache miss more. */
const START_MS = Date.now()

function sinceStart(timeMs: number): number {
  return Math.floor(timeMs - START_MS)
}

/** One key and its value. Only the store changes it, but for `storedMs`. */
export class Entry {
  readonly id: string
  /** The value in its format's own form: see `HeldValues`. */
  held: string | number = ''
  parsed: Value | undefined = undefined
  /** Whether `JSON.parse` rounds nothing in it, if that is known. */
  isPlain: boolean | undefined = undefined
  deadline: Deadline | undefined = undefined
  standing: Standing | undefined = undefined
  hits = 0
  /** The store's count of uses at this entry's last. */
  tick = 0
  #accessed: number
  #created: number
  #updated: number
  /** When a map store last took it. */
  storedMs: number | undefined = undefined
  version = 0
  /** See `aliasOf`. */
  alias: unknown = undefined
  heapBytes = 0

  constructor(id: string, nowMs: number) {
    this.id = id
    this.#accessed = sinceStart(nowMs)
    this.#created = this.#accessed
    this.#updated = this.#accessed
  }

  get accessedMs(): number {
    return START_MS + this.#accessed
  }

  get createdMs(): number {
    return START_MS + this.#created
  }

  get updatedMs(): number {
    return START_MS + this.#updated
  }

  noteAccess(nowMs: number): void {
    this.#accessed = sinceStart(nowMs)
  }

  noteUpdate(nowMs: number): void {
    this.version++
    this.#updated = sinceStart(nowMs)
    this.#accessed = this.#updated
  }

  /** Infinite if it never expires. */
  get expiresMs(): number {
    if (!this.deadline) return Number.POSITIVE_INFINITY
    const { ttlEndMs, maxIdleMs } = this.deadline
    return maxIdleMs > 0 ? Math.min(ttlEndMs, this.accessedMs + maxIdleMs) : ttlEndMs
  }

  /** Takes on a past that it had elsewhere, or before a restart. */
  adopt(facts: Partial<EntryFacts>): void {
    this.version = facts.version ?? this.version
    this.hits = facts.hits ?? this.hits
    this.#created = sinceStart(facts.creationTimeMs ?? this.createdMs)
    this.#updated = sinceStart(facts.lastUpdateTimeMs ?? this.updatedMs)
    this.#accessed = sinceStart(facts.lastAccessTimeMs ?? this.accessedMs)
    this.storedMs = facts.lastStoredTimeMs ?? this.storedMs
  }
}
