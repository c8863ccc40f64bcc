import { setImmediate } from 'node:timers/promises'
import { NEVER } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import type { MapConfig } from './config/schema.ts'
import { EmbeddedMap, ROWS_PER_PAGE } from './embedded-map.ts'
import { Indexes } from './indexes/indexes.ts'
import { wholeKey } from './indexes/value-index.ts'
import { ANY_KEY, encodeAnyKey, idOf, keyOfId } from './keys.ts'
import type { MapEnvironment, MapExtensions } from './load.ts'
import type { EntryView, MapStats, MapWideEvent, PartitionLostListener, Registration } from './map.ts'
import type { MapRow } from './map-base.ts'
import { subjectOf } from './query/attribute.ts'
import { compileFilter, type Filter } from './query/filter.ts'
import { pageRows } from './query/page-rows.ts'
import type { PagePicker } from './query/paging.ts'
import type { Predicate } from './query/predicate.ts'
import type { DropCause, Entry, PutOptions } from './store/entry-store.ts'

export interface WriteOptions extends PutOptions {
  /** By default the event is `added` or `updated`. What is `restored` has none. */
  readonly cause?: 'loaded' | 'merged' | 'restored' | undefined
}

/** The reads, indexes and events of a map whose entries are those in memory. A subclass adds the writes. */
export abstract class MemoryMap<V, K> extends EmbeddedMap<V, K> {
  readonly #indexConfig: MapConfig['indexes']
  readonly #hasIndexes: boolean
  #indexes: Indexes | undefined

  /** The subclass calls `listenAsConfigured`. */
  constructor(config: MapConfig, extensions: MapExtensions, environment: MapEnvironment) {
    super(config, extensions, environment)
    this.#indexConfig = config.indexes
    this.#hasIndexes = Object.keys(config.indexes).length > 0
  }

  async size(): Promise<number> {
    this.checkOpen()
    return this.store.size
  }

  async getEntryView(key: K): Promise<EntryView<V, K> | undefined> {
    this.checkOpen()
    const entry = this.store.peek(idOf(this.encodeKey(key)))
    return entry && this.viewOf(entry)
  }

  stats(): MapStats {
    return { ...this.store.stats(), indexBytes: this.#indexes?.sizeBytes ?? 0 }
  }

  /** One process has no partition to lose. */
  async addPartitionLostListener(listener: PartitionLostListener): Promise<Registration> {
    return this.hearLosses(NEVER, listener)
  }

  /** The store is about to evict or expire an entry. This must not change the map. */
  protected abstract onDropped(key: Buffer, cause: DropCause): void

  protected shape(): TableShape {
    return ANY_KEY
  }

  protected encodeKey(key: K): Buffer {
    return encodeAnyKey(key)
  }

  /** The JSON must be valid. */
  protected write(key: Buffer, json: Buffer, options: WriteOptions = {}): Entry {
    const id = idOf(key)
    const held = this.store.peek(id)
    const previous = held && this.#jsonIfNeeded(held)
    const type = options.cause ?? (held ? 'updated' : 'added')
    if (type !== 'restored' && this.changes.isFollowed)
      this.changes.publish({ type, key, row: json, previous, isLocal: true })
    // Should the old entry expire at this very moment, the put takes it out of the indexes, so they come after.
    const entry = this.store.put(id, json, options)
    this.#reindex(key, entry === held ? previous : undefined, json)
    return entry
  }

  /** Whether there was such an entry. `onDropped` hears of an eviction. */
  protected drop(key: Buffer, type: 'removed' | 'evicted'): boolean {
    const id = idOf(key)
    if (type === 'evicted') return this.store.evict(id)
    const held = this.store.peek(id)
    const previous = held && this.#jsonIfNeeded(held)
    if (!this.store.remove(id)) return false
    this.#reindex(key, previous, undefined)
    if (this.changes.isFollowed) this.changes.publish({ type, key, previous, isLocal: true })
    return true
  }

  protected dropAll(type: MapWideEvent['type']): void {
    this.clearStore(type)
    this.#indexes = undefined
  }

  protected override dropping(entry: Entry, cause: DropCause): void {
    const key = keyOfId(entry.id)
    this.#reindex(key, this.#jsonIfNeeded(entry), undefined)
    super.dropping(entry, cause)
    this.onDropped(key, cause)
  }

  protected async *rows(predicate: Predicate | undefined, page?: PagePicker<MapRow>): AsyncGenerator<MapRow[]> {
    this.checkOpen()
    const { store } = this
    const passes = predicate && compileFilter(predicate, this.context())
    const allRows = (): AsyncGenerator<MapRow[]> => {
      const candidates = predicate && this.#indexes?.candidates(predicate)
      if (predicate) store.counts.queries++
      if (candidates) store.counts.indexedQueries++
      // A key that is removed and written again would come twice from the store's own iterator.
      return this.#rowsOf(candidates ?? Array.from(store.entries(), ({ id }) => id), passes, candidates !== undefined)
    }
    if (!page?.order) return yield* allRows()
    yield* pageRows(page, predicate, {
      indexes: () => this.#indexes,
      rowsOf: (ids) => this.#rowsOf(ids, passes, true),
      allRows,
      size: () => this.size(),
    })
  }

  async *#rowsOf(ids: readonly string[], passes: Filter | undefined, isByIndex: boolean): AsyncGenerator<MapRow[]> {
    for (let start = 0; start < ids.length; start += ROWS_PER_PAGE) {
      if (start > 0) await setImmediate()
      this.checkOpen()
      const rows: MapRow[] = []
      for (const id of ids.slice(start, start + ROWS_PER_PAGE)) {
        const entry = this.store.peek(id)
        const row = entry && this.rowOf(entry, isByIndex)
        if (row && (passes?.(subjectOf(row.key, row.row, row.parsed)) ?? true)) rows.push(row)
      }
      if (rows.length > 0) yield rows
    }
  }

  #jsonIfNeeded(entry: Entry): Buffer | undefined {
    return this.#hasIndexes || this.changes.isFollowed ? this.store.jsonOf(entry) : undefined
  }

  #reindex(key: Buffer, before: Buffer | undefined, after: Buffer | undefined): void {
    if (!this.#hasIndexes) return
    this.#indexes ??= new Indexes(this.#indexConfig, this.context())
    this.#indexes.update(wholeKey(key), before && subjectOf(key, before), after && subjectOf(key, after))
  }
}
