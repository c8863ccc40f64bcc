import { filter } from 'rxjs'
import { STORE_DESTINATION } from '../../../connectors/destinations-of-maps.ts'
import { parseValue } from '../../changelog/values.ts'
import type { DestinationStatus, Outbox } from '../../outbox/outbox.ts'
import type { DeadLetter } from '../../pipeline/dead-letters.ts'
import { type ErrorCode, UpsinkError } from '../../support/errors.ts'
import { listOf } from '../arguments.ts'
import type { MapConfig } from '../config/schema.ts'
import { idOf } from '../keys.ts'
import type { MapEnvironment, MapExtensions } from '../load.ts'
import type { MapStats } from '../map.ts'
import type { MapRow } from '../map-base.ts'
import { MemoryMap } from '../memory-map.ts'
import { rowFilter } from '../query/filter.ts'
import type { PagePicker } from '../query/paging.ts'
import type { Predicate } from '../query/predicate.ts'
import type { DropCause } from '../store/entry-store.ts'
import type { MapHome } from './disk/durability.ts'
import { EventLog } from './event-log.ts'
import { Keeper } from './keeper.ts'
import type { Memory } from './memory.ts'
import type { StoreBackend } from './store/backend.ts'
import { Loader } from './store/loader.ts'
import { Receiver } from './wan/receiver.ts'

export interface StandaloneMapStatus {
  readonly name: string
  /** `loading` until the initial load from its store is through. A `stopped` map takes no writes. */
  readonly status: 'loading' | 'running' | 'stopped'
  readonly error?: { readonly code: ErrorCode; readonly message: string }
  readonly stats: MapStats
  /** Its store, if writes go there behind, as `map-store`, and its targets, as `wan.NAME`. */
  readonly destinations: Record<string, DestinationStatus>
  /** Of the entries that other sites have sent. */
  readonly received: { readonly merged: number; readonly ignored: number }
  readonly deadLetters: number
}

/** A standalone map but for its writes: memory with a disk, a store and other sites behind it, and how it is operated. */
export class KeptMap<V, K> extends MemoryMap<V, K> {
  /** @internal */
  readonly receiver: Receiver
  /** @internal */
  readonly eventLog: EventLog
  protected readonly keeper: Keeper
  protected readonly loader: Loader | undefined
  #closing: Promise<void> | undefined

  /** @internal */
  constructor(
    config: MapConfig,
    extensions: MapExtensions,
    home: MapEnvironment & MapHome,
    store: StoreBackend | undefined,
  ) {
    super(config, extensions, home)
    this.keeper = new Keeper(config, home, this.#memory(), store)
    this.loader = this.keeper.store && new Loader(this.keeper, this.keeper.store, this.name)
    this.receiver = new Receiver(this.keeper, home.clock)
    // With a store, an entry that leaves memory is still there for a reader.
    const unseen = store ? ['evicted', 'expired', 'evictedAll'] : []
    this.eventLog = new EventLog(
      this.changes.of(undefined).pipe(filter(({ type }) => !unseen.includes(type))),
      home.clock,
    )
  }

  /** @internal */
  async start(config: MapConfig, extensions: MapExtensions, { log }: MapEnvironment): Promise<void> {
    await this.keeper.open()
    await this.listenAsConfigured(extensions)
    if (config['map-store']?.['initial-mode'] === 'EAGER') await this.loader?.whenLoaded()
    else this.loader?.loadInBackground(log)
  }

  #memory(): Memory {
    const { store } = this
    return {
      valueOf(key) {
        const entry = store.peek(idOf(key))
        return entry && store.jsonOf(entry)
      },
      factsOf(key) {
        const entry = store.peek(idOf(key))
        return entry && store.factsOf(entry, true)
      },
      noteStored(key, nowMs) {
        const entry = store.peek(idOf(key))
        if (entry) entry.storedMs = nowMs
      },
      ids: () => new Set(Array.from(store.entries(), ({ id }) => id)),
      place: (key, value, options) => void this.write(key, value, options),
      drop: (key, cause) => this.drop(key, cause),
      noteRemoved: (key, previous) => this.changes.publish({ type: 'removed', key, previous, isLocal: true }),
      dropAll: (type, count) => {
        // Emptied first, so that the one event has the map's count and not memory's.
        store.clear()
        this.dropAll(type)
        if (count > 0) this.changes.publish({ type, count })
      },
    }
  }

  protected override onDropped(key: Buffer, cause: DropCause): void {
    if (cause === 'evicted' && this.loader) this.loader.evictions++
    this.keeper.dropped(key)
  }

  protected override async getMissing(key: K): Promise<V | undefined> {
    const [value] = (await this.loader?.readThrough([this.encodeKey(key)])) ?? []
    return this.decoded(value)
  }

  protected decoded(json: Buffer | undefined): V | undefined {
    return json && this.revive(parseValue(json))
  }

  /** The store is asked once for all the keys that are not in memory. */
  override async getAll(keys: Iterable<K>): Promise<[K, V][]> {
    this.checkOpen()
    const pairs = listOf(keys, 'keys').map((key): [K, V | undefined] => [key, this.getIfInMemory(key)])
    const missing = pairs.filter(([, value]) => value === undefined)
    const loader = missing.length > 0 ? this.loader : undefined
    const loaded = (await loader?.readThrough(missing.map(([key]) => this.encodeKey(key)))) ?? []
    for (const [index, value] of loaded.entries()) missing[index][1] = this.decoded(value)
    return pairs.filter((pair): pair is [K, V] => pair[1] !== undefined)
  }

  /** It counts the entries that only the store has, too. */
  override async size(): Promise<number> {
    await this.loader?.whenLoaded()
    const held = await super.size()
    const { store, memory } = this.keeper
    if (!store || store.isInMemory) return held
    const ids = memory.ids()
    let count = ids.size
    for await (const page of store.keyPages(ids)) count += page.length
    return count
  }

  override async isEmpty(): Promise<boolean> {
    return (await super.size()) === 0 && super.isEmpty()
  }

  /** @internal */
  override async *rows(predicate: Predicate | undefined, picker?: PagePicker<MapRow>): AsyncGenerator<MapRow[]> {
    const { loader, keeper } = this
    if (!loader || !keeper.store) return yield* super.rows(predicate, picker)
    await loader.whenLoaded()
    const { wholeAtGaps } = keeper.store
    const given = new Set<string>()
    for await (const rows of super.rows(predicate)) {
      for (const { key } of rows) given.add(idOf(key))
      yield rows
    }
    if (keeper.store.gaps === wholeAtGaps) return
    const passes = predicate && rowFilter(predicate, this.context())
    for await (const page of loader.rowsBeyond(given)) {
      const rows = page.filter(({ key, row }) => passes?.(key, row) ?? true)
      if (rows.length > 0) yield rows
    }
  }

  status(): StandaloneMapStatus {
    const { refusal, durability } = this.keeper
    return {
      name: this.name,
      status: refusal ? 'stopped' : this.loader?.isLoaded === false ? 'loading' : 'running',
      ...(refusal && { error: { code: refusal.code, message: refusal.message } }),
      stats: this.stats(),
      destinations: durability?.outbox.destinations.status() ?? {},
      received: { ...this.receiver.counters },
      deadLetters: durability?.disk.state.value.counters.deadLetters ?? 0,
    }
  }

  /** Resolves once the store and every target, or one of these, has all writes so far. Rejects if one has stopped. */
  async delivered(destination?: string): Promise<void> {
    if (destination !== undefined) this.#outboxWith(destination)
    await this.keeper.durability?.outbox.delivered(destination)
  }

  /** Writes are kept, and not sent, until `resume`. It lasts over a restart. */
  async pause(destination: string): Promise<void> {
    await this.#outboxWith(destination).pause(destination)
  }

  /** Ends a pause, or starts a destination that has stopped. */
  async resume(destination: string): Promise<void> {
    await this.#outboxWith(destination).resume(destination)
  }

  /** Sends a target all entries and tombstones again. */
  async resync(destination: string): Promise<void> {
    const outbox = this.#outboxWith(destination)
    if (destination === STORE_DESTINATION)
      throw new UpsinkError('CONFIG', 'A store holds more than its map, and so cannot be resynced.')
    await outbox.resync(destination)
  }

  /** Lets sites with copies older than `tombstone-ttl` take part again, although they may bring removed entries back. */
  async acceptOldCopies(): Promise<void> {
    this.keeper.throwIfRefusing()
    const disk = this.keeper.durability?.disk
    disk?.update({ forgottenUntilMs: undefined })
    await disk?.commit()
  }

  /** The writes that a destination has rejected under `on-error: dead-letter`. */
  async *deadLetters(): AsyncGenerator<DeadLetter> {
    yield* this.keeper.durability?.outbox.deadLetters.list() ?? []
  }

  async clearDeadLetters(upTo: number): Promise<void> {
    await this.keeper.durability?.outbox.deadLetters.clear(upTo)
  }

  #outboxWith(destination: string): Outbox {
    this.keeper.throwIfRefusing()
    const outbox = this.keeper.durability?.outbox.destinations
    if (!outbox) throw new UpsinkError('CONFIG', `The map ${this.name} has no destination ${destination}; it has none.`)
    return outbox
  }

  /** Lets the writes that are under way end, and gives a store that is up what is behind. */
  close(): Promise<void> {
    this.#closing ??= this.keeper.close().finally(() => this.shut())
    return this.#closing
  }
}
