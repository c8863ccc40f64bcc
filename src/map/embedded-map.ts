import type { Observer } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import { parseValue, type Value } from '../changelog/values.ts'
import { UpsinkError } from '../support/errors.ts'
import { ChangeHub, type RawEvent } from './changes.ts'
import type { MapConfig } from './config/schema.ts'
import type { FollowOptions } from './event-view.ts'
import { aliasOf, decodeKey, idOf, keyOfId } from './keys.ts'
import { guardedExtractors, type MapEnvironment, type MapExtensions } from './load.ts'
import type { EntryView, MapWideEvent, Registration } from './map.ts'
import { MapBase, type MapRow, registrationOf } from './map-base.ts'
import type { Extractor, QueryContext } from './query/attribute.ts'
import { type DropCause, type Entry, EntryStore } from './store/entry-store.ts'
import { limitWarning, mapStoreSettings } from './store/settings.ts'

/** A query lets other work run between pages. */
export const ROWS_PER_PAGE = 1024

/** What the fed and the standalone map share: entries in this process's memory, and their events. */
export abstract class EmbeddedMap<V, K> extends MapBase<V, K> {
  protected readonly store: EntryStore
  protected readonly changes = new ChangeHub()
  /** By the names of their attributes. */
  readonly extractors: ReadonlyMap<string, Extractor>
  #isClosed = false

  constructor(config: MapConfig, extensions: MapExtensions, environment: MapEnvironment) {
    super(environment)
    this.store = new EntryStore(mapStoreSettings(config, extensions.comparator), {
      clock: environment.clock,
      log: environment.log,
      nativeLimitBytes: environment.budget?.cacheBytes,
      shape: () => this.shape(),
      onGrowth: () => this.grown(),
      onDrop: (entry, cause) => this.dropping(entry, cause),
    })
    this.extractors = guardedExtractors(extensions, this.userCode)
    const warning = limitWarning(this.name, config)
    if (warning) environment.log.warn(warning)
  }

  protected abstract shape(): TableShape
  /** The rest of a `get`, once the key has proved not to be in memory. */
  protected abstract getMissing(key: K): Promise<V | undefined>

  get(key: K): Promise<V | undefined> {
    try {
      const value = this.getIfInMemory(key)
      if (value !== undefined) return Promise.resolve(value)
      this.checkOpen()
      return this.getMissing(key)
    } catch (error) {
      return Promise.reject(error)
    }
  }

  /** A `get` that does not wait. Undefined says only that the entry is not in memory. */
  getIfInMemory(key: K): V | undefined {
    const entry = this.store.useAlias(aliasOf(key)) ?? this.#useEncoded(key)
    return entry && this.isTrusted(entry) ? this.revive(this.store.valueOf(entry)) : undefined
  }

  /** Whether an entry in memory may be given out at this moment. */
  protected isTrusted(_entry: Entry): boolean {
    return true
  }

  protected context(): QueryContext {
    return { shape: this.shape(), extractors: this.extractors }
  }

  protected async follow({ key }: FollowOptions, observer: Observer<RawEvent>): Promise<Registration> {
    return registrationOf(this.changes.of(key).subscribe(observer))
  }

  /** A read has made the store keep a parsed value. */
  protected grown(): void {}

  /** The store is about to drop the entry. */
  protected dropping(entry: Entry, type: DropCause): void {
    if (!this.changes.isFollowed) return
    this.changes.publish({ type, key: keyOfId(entry.id), previous: this.store.jsonOf(entry), isLocal: true })
  }

  protected clearStore(type: MapWideEvent['type']): void {
    const count = this.store.size
    this.store.clear()
    if (count > 0) this.changes.publish({ type, count })
  }

  protected viewOf(entry: Entry): EntryView<V, K> {
    const key = decodeKey(this.shape(), keyOfId(entry.id)) as K
    return { key, ...this.store.factsOf(entry), value: this.revive(this.store.valueOf(entry)) }
  }

  /** A copy that outlasts the entry. */
  protected rowOf(entry: Entry, isByIndex: boolean): MapRow {
    const { store } = this
    const { id, tick } = entry
    const row = store.jsonOf(entry)
    const parsed = (): Value =>
      store.peek(id) === entry && entry.tick === tick ? store.valueOf(entry, isByIndex) : parseValue(row)
    return { key: keyOfId(id), row, parsed }
  }

  protected checkOpen(): void {
    if (this.#isClosed) throw new UpsinkError('STOPPED', `The map ${this.name} is closed.`)
  }

  /** Frees the memory, and ends the listeners. */
  protected shut(error?: unknown): void {
    this.#isClosed = true
    this.store.clear()
    this.changes.close(error)
  }

  #useEncoded(key: K): Entry | undefined {
    const encoded = this.encodeKey(key)
    const entry = encoded && this.store.use(idOf(encoded))
    if (entry) this.store.setAlias(entry, aliasOf(key))
    return entry
  }
}
