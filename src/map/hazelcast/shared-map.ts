import { type Observer, Subject } from 'rxjs'
import { storeOf } from '../../../connectors/destinations-of-maps.ts'
import { asMapError } from '../../../connectors/hazelcast/errors.ts'
import { evicts } from '../../../connectors/hazelcast/fed-map.ts'
import type { Link, RawMap } from '../../../connectors/hazelcast/link.ts'
import { watchLosses } from '../../../connectors/hazelcast/partition-lost.ts'
import { scanMap } from '../../../connectors/hazelcast/scan.ts'
import { parseValue } from '../../changelog/values.ts'
import type { NearCache } from '../../near-cache/near-cache.ts'
import { UpsinkError } from '../../support/errors.ts'
import { listOf } from '../arguments.ts'
import type { RawEvent } from '../changes.ts'
import type { MapConfig } from '../config/schema.ts'
import type { FollowOptions } from '../event-view.ts'
import { ANY_KEY, decodeKey, encodeAnyKey, idOf } from '../keys.ts'
import { guardedExtractors, type MapExtensions } from '../load.ts'
import { type EntryView, type MapStats, NO_STATS, type PartitionLostListener, type Registration } from '../map.ts'
import { MapBase, type MapRow } from '../map-base.ts'
import type { QueryContext } from '../query/attribute.ts'
import { rowFilter } from '../query/filter.ts'
import type { Predicate } from '../query/predicate.ts'
import type { StandaloneMapStatus } from '../standalone/kept-map.ts'
import { KeyLocks } from '../standalone/key-locks.ts'
import { DirectEntries } from './direct-entries.ts'
import { dataOfKey, type Entries, keyOfData, rowOfData } from './entries.ts'
import { factsOf } from './entry-view.ts'
import { followMap } from './events.ts'
import { IndexedTypes } from './indexed-types.ts'
import { forgetChanged, openNearCache } from './near-cache.ts'
import { lookUp } from './pushdown.ts'
import { SharedEventLog } from './shared-event-log.ts'
import { type MapParts, type SharedEnvironment, SharedStore } from './store/shared-store.ts'
import type { StoredEntries } from './store/stored-entries.ts'

export interface Connected {
  readonly link: Link
  readonly map: RawMap
  readonly notes: RawMap
}

/** A standalone map on Hazelcast but for its writes. Filters, extractors and listeners run in this process. */
export class SharedMap<V, K> extends MapBase<V, K> {
  /** @internal */
  readonly eventLog: SharedEventLog
  protected readonly parts: MapParts
  protected readonly raw: RawMap
  protected readonly counts = { ...NO_STATS }
  protected readonly writes = new Set<Promise<unknown>>()
  protected store: SharedStore | undefined
  protected nearCache: NearCache | undefined
  readonly #config: MapConfig
  readonly #context: QueryContext
  readonly #losses$ = new Subject<number | undefined>()
  #isStarted = false
  #closing: Promise<void> | undefined

  constructor(
    config: MapConfig,
    extensions: MapExtensions,
    environment: SharedEnvironment,
    { link, map, notes }: Connected,
  ) {
    super(environment)
    this.#config = config
    this.#context = { shape: ANY_KEY, extractors: guardedExtractors(extensions, this.userCode) }
    this.raw = map
    const entries = new DirectEntries(link, map)
    const types = new IndexedTypes(map, notes, config)
    this.parts = { link, notes, entries, types, ownLocks: new KeyLocks(), membersEvict: evicts(config) }
    this.eventLog = new SharedEventLog((observer) => this.#followAheadOfCache(observer), environment.clock)
  }

  async start(extensions: MapExtensions, environment: SharedEnvironment): Promise<void> {
    const { link, notes, types } = this.parts
    const store = storeOf(this.#config)
    const nearCache = this.#config['near-cache']
    this.nearCache = nearCache && (await openNearCache(nearCache, link, this.raw, environment))
    await this.listenAsConfigured(extensions)
    this.store = store && (await SharedStore.open(store, this.parts, environment))
    await watchLosses(link, this.name, notes, (partition) => {
      types.forget()
      forgetChanged(this.nearCache)
      this.#losses$.next(partition)
      this.store?.loadInBackground(true)
    })
    this.#isStarted = true
    const takeStock = (): void => {
      if (link.outage) environment.log.warn({ cause: link.outage.message }, 'The map waits for its cluster')
      else this.store?.loadInBackground(false)
    }
    link.events$.subscribe((event) => (event === 'connected' || event === 'disconnected') && takeStock())
    if (link.isOnline && store?.['initial-mode'] === 'EAGER') await this.store?.whenLoaded()
    takeStock()
  }

  protected get source(): Entries {
    return this.store?.entries ?? this.parts.entries
  }

  /** Waits out a short loss of the connection, and gives the client's errors our codes. */
  protected async call<T>(work: () => Promise<T>): Promise<T> {
    if (this.#closing) throw new UpsinkError('STOPPED', `The map ${this.name} is closed.`)
    try {
      await this.parts.link.ready()
      return await work()
    } catch (error) {
      throw asMapError(error, this.name)
    }
  }

  protected decoded(row: Buffer | undefined): V | undefined {
    return row && this.revive(parseValue(row))
  }

  async get(key: K): Promise<V | undefined> {
    const encoded = this.encodeKey(key)
    const fetch = async (): Promise<Buffer | undefined> => (await this.call(() => this.source.read([encoded])))[0]
    const value = this.nearCache ? ((await this.nearCache.read(encoded, fetch)) as V) : this.decoded(await fetch())
    this.counts[value === undefined ? 'misses' : 'hits']++
    return value
  }

  /** The store is asked once for all the keys that the map lacks. */
  override async getAll(keys: Iterable<K>): Promise<[K, V][]> {
    if (this.nearCache) return super.getAll(keys)
    const pairs = listOf(keys, 'keys').map((key) => [key, this.encodeKey(key)] as const)
    const distinct = [...new Map(pairs.map(([, key]) => [idOf(key), key])).values()]
    const rows = await this.call(() => this.source.read(distinct))
    const found = new Map(distinct.map((key, index) => [idOf(key), rows[index]]))
    return pairs.flatMap(([key, encoded]): [K, V][] => {
      const value = this.decoded(found.get(idOf(encoded)))
      this.counts[value === undefined ? 'misses' : 'hits']++
      return value === undefined ? [] : [[key, value]]
    })
  }

  size(): Promise<number> {
    return this.call(async () => {
      const beyond = await this.#storeWithMore()
      return beyond ? (await beyond.allIds()).length : this.raw.size()
    })
  }

  override async isEmpty(): Promise<boolean> {
    return (await this.call(() => this.raw.isEmpty())) && super.isEmpty()
  }

  /** Waits for the initial load. Undefined if the members have every entry. */
  async #storeWithMore(): Promise<StoredEntries | undefined> {
    await this.store?.whenLoaded()
    return (await this.store?.gaps.mayExist()) ? this.store?.entries : undefined
  }

  async getEntryView(key: K): Promise<EntryView<V, K> | undefined> {
    const encoded = this.encodeKey(key)
    const view = await this.call(() => this.raw.getEntryView(dataOfKey(encoded)))
    if (!view) return undefined
    const facts = factsOf(view, this.#config['statistics-enabled'])
    return { ...facts, key: decodeKey(ANY_KEY, encoded) as K, value: this.decoded(rowOfData(view.value)) as V }
  }

  /** The calls of this process. The members count the memory and the evictions. */
  stats(): MapStats {
    const counts = this.#config['statistics-enabled'] ? this.counts : NO_STATS
    return { ...counts, ...(this.nearCache && { nearCache: this.nearCache.stats() }) }
  }

  status(): StandaloneMapStatus {
    const status = this.#closing ? 'stopped' : this.store?.isLoaded === false ? 'loading' : 'running'
    const outage = this.#closing ? undefined : this.parts.link.outage
    return {
      name: this.name,
      status,
      ...(outage && { error: { code: outage.code, message: outage.message } }),
      stats: this.stats(),
      destinations: {},
      received: { merged: 0, ignored: 0 },
      deadLetters: 0,
    }
  }

  async addPartitionLostListener(listener: PartitionLostListener): Promise<Registration> {
    return this.hearLosses(this.#losses$, listener)
  }

  /** Lets the writes that are under way end. The entries stay in the cluster. */
  close(): Promise<void> {
    this.#closing ??= Promise.allSettled(this.writes)
      .then(() => this.store?.close())
      .finally(() => this.parts.link.close())
    return this.#closing
  }

  protected context(): QueryContext {
    return this.#context
  }

  protected encodeKey(key: K): Buffer {
    return encodeAnyKey(key)
  }

  protected async *rows(predicate: Predicate | undefined): AsyncIterable<readonly MapRow[]> {
    const passes = predicate && rowFilter(predicate, this.#context)
    const beyond = await this.call(() => this.#storeWithMore())
    const found =
      predicate && !beyond
        ? await this.call(() => lookUp(this.raw, predicate, this.#config, this.parts.types))
        : undefined
    if (predicate) this.counts.queries++
    if (found) this.counts.indexedQueries++
    const passing = (rows: MapRow[]): MapRow[] => (passes ? rows.filter(({ key, row }) => passes(key, row)) : rows)
    const given = new Set<string>()
    try {
      for await (const page of found ? [found] : scanMap(this.parts.link, this.name)) {
        const rows = page.map(([key, value]) => ({ key: keyOfData(key), row: rowOfData(value) }))
        if (beyond) for (const { key } of rows) given.add(idOf(key))
        yield passing(rows)
      }
      for await (const rows of beyond?.rowsBeyond(given) ?? []) yield passing(rows)
    } catch (error) {
      throw asMapError(error, this.name)
    }
  }

  protected async follow(options: FollowOptions, observer: Observer<RawEvent>): Promise<Registration> {
    if (options.local)
      throw new UpsinkError(
        'CONFIG',
        `The members own the entries of the map ${this.name}, so none is local to a listener here.`,
      )
    const follow = (): Promise<Registration> => followMap(this.parts.link, this.raw, options, observer)
    // The config's listeners do not wait out an outage: they hear from when it ends.
    return this.#isStarted ? this.call(follow) : follow()
  }

  /** A remote near cache fetches through ours, which must not be the later to hear of a change. */
  async #followAheadOfCache(observer: Observer<RawEvent>): Promise<Registration> {
    const next = (event: RawEvent): void => {
      forgetChanged(this.nearCache, event)
      observer.next(event)
    }
    const registration = await this.follow({ key: undefined, includeValue: true, local: false }, { ...observer, next })
    forgetChanged(this.nearCache)
    return registration
  }
}
