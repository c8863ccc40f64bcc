import { setImmediate } from 'node:timers/promises'
import { type Observer, Subscription } from 'rxjs'
import { NO_TYPES, type TableShape } from '../../changelog/columns.ts'
import { parseValue, type RowObject, type Value } from '../../changelog/values.ts'
import type { ScanRange } from '../../pipeline/table-reader.ts'
import { encodeKey, type Key } from '../../service/key-values.ts'
import { DEFAULT_BUDGET_BYTES, MemoryBudget } from '../../state/memory-budget.ts'
import type { RawEvent } from '../changes.ts'
import type { MapConfig } from '../config/schema.ts'
import { EmbeddedMap, ROWS_PER_PAGE, registrationOf } from '../embedded-map.ts'
import type { FeedCommit, TableFeed } from '../feed.ts'
import { decodeKey, idOf, keyOfId } from '../keys.ts'
import { loadMapExtensions, type MapEnvironment, type MapExtensions } from '../load.ts'
import type { EntryView, MapStats, PartitionLostListener, Registration } from '../map.ts'
import type { FollowOptions, MapRow } from '../map-base.ts'
import { subjectOf } from '../query/attribute.ts'
import { compileFilter } from '../query/filter.ts'
import { namedIds, narrowedRange } from '../query/key-bounds.ts'
import type { Predicate, Where } from '../query/predicate.ts'
import { printWhere } from '../query/print.ts'
import { PAST } from '../query/rank.ts'
import { toPredicate } from '../query/where.ts'
import type { Entry } from '../store/entry.ts'
import { MemoryShare } from './memory-share.ts'
import { Mirror, type MirrorHost } from './mirror.ts'
import { TableEvents } from './table-events.ts'

/** Of a table that has had no row. */
const UNKNOWN_SHAPE: TableShape = { key: [], types: NO_TYPES }

/** A sink's table as a read-only map. What is in memory changes how fast it answers, never what. */
export class FedMap<V = RowObject> extends EmbeddedMap<V, Key> {
  protected override readonly isKeyOrdered = true
  readonly #feed: TableFeed
  readonly #revive: ((row: RowObject) => V) | undefined
  readonly #host: MirrorHost
  readonly #events: TableEvents
  readonly #subscriptions = new Subscription()
  #mirror: Mirror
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
    const memory = new MemoryShare(budget, store, () => this.#mirror.indexBytes)
    this.#feed = feed
    this.#revive = revive
    this.#events = new TableEvents(feed, this.changes)
    this.#host = { config, feed, store, memory, log: environment.log, context: () => this.context() }
    // From here on commits carry their changes, so the mirror's scan must start no earlier.
    this.#subscriptions.add(feed.local.commits$.subscribe((commit) => this.#apply(commit)))
    this.#subscriptions.add(feed.local.moved$.subscribe(() => this.#startOver()))
    this.#mirror = new Mirror(this.#host)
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
    const row = held() ? undefined : await this.#mirror.fetch(encoded)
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
    return { ...this.store.stats(), indexBytes: this.#mirror.indexBytes }
  }

  async addPartitionLostListener(listener: PartitionLostListener): Promise<Registration> {
    const tell = this.userCode.guard(`a partition-lost listener of the map ${this.name}`, listener)
    const subscription = this.#feed.lostShards$.subscribe((partition) => tell({ map: this.name, partition }))
    this.#subscriptions.add(subscription)
    return registrationOf(subscription)
  }

  /** The rows of the shards in this process that pass, in key order. A page may be empty. */
  async *localPages({ from, to }: ScanRange, where: Where | undefined): AsyncGenerator<readonly MapRow[]> {
    this.checkOpen()
    if (where === undefined) return yield* this.#feed.local.pages({ from, to })
    const predicate = toPredicate(where)
    if (!this.#feed.shape()) return
    const ids = await this.#candidates(predicate)
    const context = this.context()
    const passes = compileFilter(predicate, context)
    this.store.counts.queries++
    if (ids) this.store.counts.indexedQueries++
    const pages: AsyncIterable<readonly MapRow[]> = ids
      ? this.#pagesOf(idsWithin(ids, { from, to }))
      : this.#feed.local.pages(narrowedRange({ from, to }, predicate, context))
    for await (const rows of pages) yield rows.filter(({ key, row, parsed }) => passes(subjectOf(key, row, parsed)))
  }

  async close(): Promise<void> {
    this.#subscriptions.unsubscribe()
    this.#mirror.discard()
    this.#host.memory.leave()
    this.shut()
    await this.#mirror.warmed
  }

  /** The last that was known, since events and commits must be read even while the sink refuses reads. */
  protected shape(): TableShape {
    try {
      this.#shape = this.#feed.shape() ?? this.#shape
    } catch {}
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
    const row = encoded && (await this.#mirror.fetch(encoded))
    return row && this.revive(parseValue(row))
  }

  protected async *rows(predicate: Predicate | undefined, from?: Buffer): AsyncGenerator<readonly MapRow[]> {
    if (!this.#feed.isShared) return yield* this.localPages({ from }, predicate)
    this.checkOpen()
    if (await this.#knownShape()) yield* this.#feed.pages({ from }, predicate && printWhere(predicate))
  }

  protected override follow({ key }: FollowOptions, observer: Observer<RawEvent>): Promise<Registration> {
    return this.#events.follow(key, observer)
  }

  async #knownShape(): Promise<TableShape | undefined> {
    return this.#feed.shape() ?? this.#feed.knownShape()
  }

  async #encodeKnown(key: Key): Promise<Buffer | undefined> {
    const shape = await this.#knownShape()
    return shape && encodeKey(shape, key, false)
  }

  /** Waiting for the indexes to warm takes no longer than the scan that would be the other way. */
  async #candidates(predicate: Predicate): Promise<string[] | undefined> {
    const named = namedIds(predicate, this.context())
    if (named) return named.filter((id) => this.#feed.local.covers(keyOfId(id)))
    for (let mirror = this.#soundMirror(); mirror.canServe(predicate); mirror = this.#mirror) {
      await mirror.warmed
      if (mirror === this.#soundMirror()) return mirror.candidates(predicate)
    }
    return undefined
  }

  async *#pagesOf(ids: readonly string[]): AsyncGenerator<MapRow[]> {
    for (let start = 0; start < ids.length; start += ROWS_PER_PAGE) {
      if (start > 0) await setImmediate()
      const { config, memory } = this.#host
      // A large query must not push out the hot rows.
      const keeps = config['max-size']['max-size'] === 0 && this.store.sizeBytes < memory.unreadLimitBytes
      const rows = await Promise.all(ids.slice(start, start + ROWS_PER_PAGE).map((id) => this.#rowOfId(id, keeps)))
      yield rows.filter((row) => row !== undefined)
    }
  }

  #rowOfId(id: string, keeps: boolean): MapRow | Promise<MapRow | undefined> {
    const entry = this.store.peek(id)
    if (entry && this.isTrusted(entry)) return this.rowOf(entry, true)
    const key = keyOfId(id)
    return (keeps ? this.#mirror.fetch(key) : this.#feed.get(key)).then((row) => row && { key, row })
  }

  #apply({ changes }: FeedCommit): void {
    try {
      if (changes.length > 0) this.#soundMirror().apply(changes)
    } catch (error) {
      this.userCode.report(`keeping the map ${this.name} in memory`, error)
      this.#startOver()
    }
  }

  #soundMirror(): Mirror {
    if (!this.#mirror.suitsShape) this.#startOver()
    return this.#mirror
  }

  #startOver(): void {
    this.#mirror.discard()
    this.store.clear()
    this.#mirror = new Mirror(this.#host)
  }
}

const NO_FACTS = {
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

function idsWithin(ids: readonly string[], { from, to }: ScanRange): string[] {
  const [first, past] = [from ? idOf(from) : '', (to ? idOf(to) : '') + PAST]
  return ids.filter((id) => id >= first && id < past)
}
