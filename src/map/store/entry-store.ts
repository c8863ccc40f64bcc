import type { Logger } from 'pino'
import type { TableShape } from '../../changelog/columns.ts'
import type { Value } from '../../changelog/values.ts'
import { DEFAULT_BUDGET_BYTES } from '../../state/memory-budget.ts'
import type { Clock } from '../../support/clock.ts'
import { decodeKey, keyOfId } from '../keys.ts'
import { type EntryFacts, type EntryView, type Expiry, type MapStats, NO_STATS } from '../map.ts'
import { UserCode } from '../user-code.ts'
import { Deadlines } from './deadlines.ts'
import { Entry } from './entry.ts'
import type { Ranking } from './eviction-order.ts'
import { Evictor } from './evictor.ts'
import { HeldValues } from './held-values.ts'
import { RoughClock } from './rough-clock.ts'
import type { StoreSettings } from './settings.ts'

export type { Entry }
export type DropCause = 'evicted' | 'expired'

export interface StoreHost {
  readonly clock: Clock
  readonly log: Logger
  /** What the NATIVE policies take as all the native memory; by default that of `state.memory`. */
  readonly nativeLimitBytes?: number | undefined
  /** To spell keys for a comparator. */
  shape(): TableShape
  /** Called just before the store drops an entry of its own accord. It may read the entry, and must change nothing. */
  onDrop?(entry: Entry, cause: DropCause): void
  /** Called when a read, and not a write, has made the store larger. */
  onGrowth?(): void
}

export interface PutOptions extends Expiry {
  /** For an entry that has a past. Its time-to-live then counts from `lastUpdateTimeMs`. */
  readonly facts?: Partial<EntryFacts> | undefined
}

/**
 * JSON values in memory, by the ids of their keys, with expiry, eviction and statistics. All is synchronous. An entry that
 * it gives may be read only until the next call that can evict: `put` or `valueOf`.
 */
export class EntryStore {
  /** Its owner counts the queries. */
  readonly counts = { ...NO_STATS }
  readonly #settings: StoreSettings
  readonly #host: StoreHost
  readonly #entries = new Map<string, Entry>()
  readonly #byAlias = new Map<unknown, Entry>()
  readonly #values: HeldValues
  readonly #deadlines: Deadlines
  readonly #evictor: Evictor
  readonly #roughClock: RoughClock
  readonly #hasComparator: boolean
  #tick = 0

  constructor(settings: StoreSettings, host: StoreHost) {
    const { clock, nativeLimitBytes = DEFAULT_BUDGET_BYTES } = host
    this.#settings = settings
    this.#host = host
    this.#values = new HeldValues(settings)
    this.#deadlines = new Deadlines(clock, (entry) => this.#drop(entry, 'expired'))
    this.#roughClock = new RoughClock(clock)
    this.#hasComparator = typeof settings.order === 'function'
    this.#evictor = new Evictor(settings, {
      entries: this.#entries,
      values: this.#values,
      ranking: this.#ranking(),
      clock,
      nativeLimitBytes,
      evict: (entry) => this.#drop(entry, 'evicted'),
    })
  }

  get size(): number {
    this.#deadlines.sweep()
    return this.#entries.size
  }

  /** On the heap and off it. */
  get sizeBytes(): number {
    return this.#values.heapBytes + (this.#values.native?.sizeBytes ?? 0)
  }

  /** Does not count as a use. */
  peek(id: string): Entry | undefined {
    const entry = this.#entries.get(id)
    if (!entry?.deadline || entry.expiresMs > this.#host.clock.nowMs()) return entry
    this.#drop(entry, 'expired')
    return undefined
  }

  /** Counts a hit or a miss. */
  use(id: string): Entry | undefined {
    const entry = this.peek(id)
    if (entry) this.#noteUse(entry)
    else this.counts.misses++
    return entry
  }

  /** As `use`, by the `aliasOf` a key, once `setAlias` has been told it. Finding nothing is no miss yet. */
  useAlias(alias: unknown): Entry | undefined {
    const entry = this.#byAlias.get(alias)
    if (entry === undefined || (entry.deadline !== undefined && !this.peek(entry.id))) return undefined
    this.#noteUse(entry)
    return entry
  }

  setAlias(entry: Entry, alias: unknown): void {
    if (alias === undefined) return
    this.#byAlias.delete(entry.alias)
    this.#byAlias.set(alias, entry)
    entry.alias = alias
  }

  /** Copies the JSON. It may evict other entries. */
  put(id: string, json: Buffer, options?: PutOptions, start = 0, end = json.length): Entry {
    const nowMs = this.#host.clock.nowMs()
    let entry = this.peek(id)
    if (entry) {
      this.#values.release(entry)
      entry.noteUpdate(nowMs)
    } else {
      entry = new Entry(id, nowMs)
      this.#entries.set(id, entry)
    }
    this.#values.hold(entry, json, start, end)
    entry.tick = ++this.#tick
    if (options?.facts) entry.adopt(options.facts)
    const { ttlMs, maxIdleMs } = this.#settings
    this.#deadlines.set(entry, options?.ttlMs ?? ttlMs, options?.maxIdleMs ?? maxIdleMs, entry.updatedMs)
    this.counts.puts++
    this.#evictor.note(entry)
    this.#evictor.check(entry)
    return entry
  }

  /** Counts from now. */
  setTtl(entry: Entry, ttlMs: number): void {
    this.#deadlines.set(entry, ttlMs, entry.deadline?.maxIdleMs ?? 0, this.#host.clock.nowMs())
  }

  remove(id: string): boolean {
    const entry = this.peek(id)
    if (!entry) return false
    this.counts.removes++
    this.#forget(entry)
    return true
  }

  /** As if the store had chosen it. */
  evict(id: string): boolean {
    const entry = this.peek(id)
    if (entry) this.#drop(entry, 'evicted')
    return entry !== undefined
  }

  /** Evicts by its policy, or by LRU if it has none, until it takes no more than this or has one entry left. */
  shrinkTo(bytes: number): void {
    this.#evictor.evictWhile(() => this.sizeBytes > bytes)
  }

  evictUnread(): void {
    for (const entry of this.#entries.values()) if (entry.hits === 0) this.#drop(entry, 'evicted')
  }

  entries(): IterableIterator<Entry> {
    this.#deadlines.sweep()
    return this.#entries.values()
  }

  /** A copy, or frozen. `isByIndex` says that an index led to it. */
  valueOf(entry: Entry, isByIndex = false): Value {
    const wasParsed = entry.parsed !== undefined
    const value = this.#values.valueOf(entry, isByIndex)
    if (!wasParsed && entry.parsed !== undefined) {
      this.#evictor.check()
      this.#host.onGrowth?.()
    }
    return value
  }

  /** The caller's own copy. */
  jsonOf(entry: Entry): Buffer {
    return this.#values.jsonOf(entry)
  }

  factsOf(entry: Entry, hasStatistics = this.#settings.hasStatistics): EntryFacts {
    const ifKept = (fact: number | undefined): number | undefined => (hasStatistics ? fact : undefined)
    return {
      costBytes: this.#values.costBytesOf(entry),
      version: entry.version,
      hits: ifKept(entry.hits),
      creationTimeMs: ifKept(entry.createdMs),
      lastAccessTimeMs: ifKept(entry.accessedMs),
      lastUpdateTimeMs: ifKept(entry.updatedMs),
      lastStoredTimeMs: ifKept(entry.storedMs),
      expirationTimeMs: entry.deadline && entry.expiresMs,
      ttlMs: entry.deadline?.ttlMs ?? 0,
      maxIdleMs: entry.deadline?.maxIdleMs ?? 0,
    }
  }

  stats(): MapStats {
    // Asking expires what is due, which the counts must show.
    const entries = this.size
    return {
      ...(this.#settings.hasStatistics ? this.counts : NO_STATS),
      entries,
      heapBytes: this.#values.heapBytes,
      nativeBytes: this.#values.native?.liveBytes ?? 0,
    }
  }

  /** Tells no one. It stops the timers too, so it is all that closing takes. */
  clear(): void {
    for (const part of [this.#entries, this.#byAlias, this.#values, this.#deadlines, this.#evictor]) part.clear()
  }

  #noteUse(entry: Entry): void {
    this.counts.hits++
    entry.hits++
    entry.tick = ++this.#tick
    if (entry.deadline !== undefined) entry.noteAccess(this.#host.clock.nowMs())
    else if (this.#settings.hasStatistics || this.#hasComparator) entry.noteAccess(this.#roughClock.nowMs())
    if (this.#hasComparator) this.#evictor.note(entry)
  }

  #drop(entry: Entry, cause: DropCause): void {
    this.counts[cause === 'evicted' ? 'evictions' : 'expirations']++
    this.#host.onDrop?.(entry, cause)
    this.#forget(entry)
  }

  #forget(entry: Entry): void {
    this.#entries.delete(entry.id)
    if (entry.alias !== undefined) this.#byAlias.delete(entry.alias)
    this.#deadlines.forget(entry)
    this.#evictor.forget(entry)
    this.#values.release(entry)
  }

  #ranking(): Ranking {
    const { order } = this.#settings
    if (typeof order !== 'function') return order
    const compare = new UserCode(this.#host).guard('the eviction comparator', order)
    return (a, b) => compare(this.#comparedView(a), this.#comparedView(b)) ?? 0
  }

  /** Most comparators look at neither the key nor the value. */
  #comparedView(entry: Entry): EntryView<Value, Value> {
    const [host, values] = [this.#host, this.#values]
    return {
      ...this.factsOf(entry, true),
      get key() {
        return decodeKey(host.shape(), keyOfId(entry.id))
      },
      get value() {
        return values.passingValueOf(entry)
      },
    }
  }
}
