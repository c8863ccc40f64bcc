import { type Observer, ReplaySubject, takeUntil } from 'rxjs'
import type { TableShape } from '../../changelog/columns.ts'
import { isStringTag } from '../../changelog/key.ts'
import { parseValue, type RowObject, type Value } from '../../changelog/values.ts'
import type { ScanRange } from '../../pipeline/table-reader.ts'
import { encodeKey, type Key } from '../../service/key-values.ts'
import { DEFAULT_BUDGET_BYTES, MemoryBudget } from '../../state/memory-budget.ts'
import { UpsinkError } from '../../support/errors.ts'
import type { RawEvent } from '../changes.ts'
import type { MapConfig } from '../config/schema.ts'
import { EmbeddedMap } from '../embedded-map.ts'
import type { FollowOptions } from '../event-view.ts'
import type { TableFeed } from '../feed.ts'
import { decodeKey, idOf, keyOfId, UNKNOWN_SHAPE } from '../keys.ts'
import { loadMapExtensions, type MapEnvironment, type MapExtensions } from '../load.ts'
import type { EntryView, MapStats, PartitionLostListener, Registration, WritableMap } from '../map.ts'
import type { MapRow } from '../map-base.ts'
import type { PagePicker } from '../query/paging.ts'
import type { Predicate, Where } from '../query/predicate.ts'
import { printWhere } from '../query/print.ts'
import { toPredicate } from '../query/where.ts'
import { type Entry, NO_FACTS } from '../store/entry.ts'
import { LocalTable } from './local-table.ts'
import { MemoryShare } from './memory-share.ts'
import { TableEvents } from './table-events.ts'

const WRITES = [
  ...(['put', 'set', 'setAll', 'putIfAbsent', 'replace', 'replaceIfSame', 'remove', 'removeIfSame'] as const),
  ...(['setTtl', 'clear', 'executeOnKey', 'executeOnKeys', 'executeOnEntries'] as const),
] satisfies (keyof WritableMap)[]

/** A sink's table as a read-only map. What is in memory changes how fast it answers, never what. */
export class FedMap<V = RowObject> extends EmbeddedMap<V, Key> {
  protected override readonly isKeyOrdered = true
  readonly #feed: TableFeed
  readonly #revive: ((row: RowObject) => V) | undefined
  readonly #memory: MemoryShare
  readonly #local: LocalTable
  readonly #events: TableEvents
  readonly #closed$ = new ReplaySubject<void>(1)
  #shape = UNKNOWN_SHAPE

  /** `revive` makes the user's type of a row. */
  static async open<V = RowObject>(
    config: MapConfig,
    feed: TableFeed,
    environment: MapEnvironment,
    revive?: (row: RowObject) => V,
  ): Promise<FedMap<V>> {
    const extensions = await loadMapExtensions(config, environment.baseDir)
    const map = new FedMap(config, extensions, feed, environment, revive)
    const listening = map.listenAsConfigured(extensions).catch((error) => map.userCode.report('a listener', error))
    // The other instances may wait for this one to start.
    if (!feed.isShared) await listening
    return map
  }

  private constructor(
    config: MapConfig,
    extensions: MapExtensions,
    feed: TableFeed,
    environment: MapEnvironment,
    revive: ((row: RowObject) => V) | undefined,
  ) {
    super(config, extensions, environment)
    const { store } = this
    const budget = environment.budget ?? new MemoryBudget(DEFAULT_BUDGET_BYTES, 1)
    this.#memory = new MemoryShare(budget, store, () => this.#local.indexBytes)
    this.#feed = feed
    this.#revive = revive
    this.#events = new TableEvents(feed, this.changes)
    this.#local = new LocalTable({
      config,
      feed,
      store,
      memory: this.#memory,
      log: environment.log,
      context: () => this.context(),
      heldRow: (id) => this.#heldRow(id),
    })
  }

  async size(): Promise<number> {
    this.checkOpen()
    return this.#feed.size()
  }

  /** Of a row that is not in memory, it tells what is known once it has been read. */
  async getEntryView(key: Key): Promise<EntryView<V, Key> | undefined> {
    this.checkOpen()
    const encoded = await this.#encodeKnown(key)
    if (!encoded) return undefined
    const held = (): Entry | undefined =>
      this.#feed.local.covers(encoded) ? this.store.peek(idOf(encoded)) : undefined
    const row = held() ? undefined : await this.#local.fetch(encoded)
    const entry = held()
    if (entry || !row) return entry && this.viewOf(entry)
    return { key: decodeKey(this.shape(), encoded) as Key, value: this.revive(parseValue(row)), ...NO_FACTS }
  }

  /** Drops a row from memory. It stays in the map. */
  async evict(key: Key): Promise<boolean> {
    const encoded = this.encodeKey(key)
    return encoded !== undefined && this.store.evict(idOf(encoded))
  }

  async evictAll(): Promise<void> {
    this.clearStore('evictedAll')
  }

  stats(): MapStats {
    return { ...this.store.stats(), indexBytes: this.#local.indexBytes }
  }

  async addPartitionLostListener(listener: PartitionLostListener): Promise<Registration> {
    return this.hearLosses(this.#feed.lostShards$.pipe(takeUntil(this.#closed$)), listener)
  }

  /** The rows of the shards in this process that pass, in key order. A page may be empty. */
  async *localPages({ from, to }: ScanRange, where: Where | undefined): AsyncGenerator<readonly MapRow[]> {
    this.checkOpen()
    yield* this.#local.pages({ from, to }, where === undefined ? undefined : toPredicate(where))
  }

  async close(): Promise<void> {
    const closing = this.#local.close()
    this.#closed$.next()
    this.#memory.leave()
    this.shut()
    await closing
  }

  /** The last that was known, since events and commits must be read even while the sink refuses reads. */
  protected shape(): TableShape {
    try {
      this.#shape = this.#feed.shape() ?? this.#shape
    } catch {
      // A read meets the refusal itself.
    }
    return this.#shape
  }

  protected encodeKey(key: Key): Buffer | undefined {
    const shape = this.#feed.shape()
    return shape && encodeKey(shape, key, false)
  }

  /** A process that was frozen may have lost the shard, and not yet have been told. */
  protected override isTrusted({ id }: Entry): boolean {
    return !this.#feed.isShared || this.#feed.local.covers(keyOfId(id))
  }

  protected override revive(value: Value): V {
    return this.#revive ? this.#revive(value as RowObject) : (value as V)
  }

  protected async getMissing(key: Key): Promise<V | undefined> {
    const encoded = await this.#encodeKnown(key)
    const row = encoded && (await this.#local.fetch(encoded))
    return row && this.revive(parseValue(row))
  }

  protected async *rows(
    predicate: Predicate | undefined,
    page?: PagePicker<MapRow>,
  ): AsyncGenerator<readonly MapRow[]> {
    this.checkOpen()
    const from = page?.firstKey
    if (!this.#feed.isShared) {
      return yield* page?.order ? this.#local.pagesFor(page, predicate) : this.localPages({ from }, predicate)
    }
    if (await this.#knownShape()) yield* this.#feed.pages({ from }, predicate && printWhere(predicate))
  }

  protected override follow({ key }: FollowOptions, observer: Observer<RawEvent>): Promise<Registration> {
    // A string in a key is encoded anew if its column turns out to hold decimals.
    const isFinal = this.shape().types.size > 0 || !key?.some(isStringTag)
    return this.#events.follow(isFinal ? key : undefined, observer)
  }

  protected override grown(): void {
    this.#memory.settle()
  }

  async #knownShape(): Promise<TableShape | undefined> {
    return this.#feed.shape() ?? this.#feed.knownShape()
  }

  async #encodeKnown(key: Key): Promise<Buffer | undefined> {
    const shape = await this.#knownShape()
    return shape && encodeKey(shape, key, false)
  }

  #heldRow(id: string): MapRow | undefined {
    const entry = this.store.peek(id)
    return entry && this.isTrusted(entry) ? this.rowOf(entry, true) : undefined
  }
}

// TypeScript has no such methods here. Untyped code is told why.
for (const write of WRITES) {
  Object.defineProperty(FedMap.prototype, write, {
    async value(this: FedMap): Promise<never> {
      throw new UpsinkError(
        'CONFIG',
        `The map ${this.name} is read-only: its sink feeds it. One under maps is writable.`,
      )
    },
  })
}
