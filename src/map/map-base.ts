import { Observable, type Observer, type Subscription } from 'rxjs'
import { parseValue, type Value } from '../changelog/values.ts'
import type { TableRow } from '../outbox/host.ts'
import { checkFunction, listOf } from './arguments.ts'
import type { RawEvent } from './changes.ts'
import { EventView, type FollowOptions } from './event-view.ts'
import { decodeKey } from './keys.ts'
import { checkEntryListener, type MapExtensions } from './load.ts'
import type {
  EntryListener,
  EntryView,
  ListenOptions,
  MapEvent,
  MapStats,
  Page,
  PageQuery,
  PartitionLostListener,
  ReadableMap,
  Registration,
} from './map.ts'
import type { QueryContext } from './query/attribute.ts'
import { PagePicker, type RowPage } from './query/paging.ts'
import type { Predicate, Where } from './query/predicate.ts'
import { toPredicate } from './query/where.ts'
import { type Surroundings, UserCode } from './user-code.ts'

export interface MapRow extends TableRow {
  /** A quicker way to the value than parsing the row. */
  readonly parsed?: (() => Value) | undefined
}

const GETS_AT_ONCE = 1024

export function registrationOf(subscription: Subscription): Registration {
  return { remove: async () => subscription.unsubscribe() }
}

/** All of the read interface that follows from a few reads of bytes, and so is the same on every engine. */
export abstract class MapBase<V, K> implements ReadableMap<V, K> {
  readonly name: string
  protected readonly userCode: UserCode
  /** Whether `rows` come in key order, so that a page need not see them all. */
  protected readonly isKeyOrdered: boolean = false

  constructor(environment: Surroundings & { readonly name: string }) {
    this.name = environment.name
    this.userCode = new UserCode(environment)
  }

  abstract get(key: K): Promise<V | undefined>
  abstract size(): Promise<number>
  abstract getEntryView(key: K): Promise<EntryView<V, K> | undefined>
  abstract stats(): MapStats
  abstract addPartitionLostListener(listener: PartitionLostListener): Promise<Registration>

  /** Asked only when there is a row or an event to read. */
  protected abstract context(): QueryContext
  /** Undefined while the map cannot know its key's columns. */
  protected abstract encodeKey(key: K): Buffer | undefined
  /** The rows that pass. Those that cannot be on the page that they are offered to may be left out. */
  protected abstract rows(predicate: Predicate | undefined, page?: PagePicker<MapRow>): AsyncIterable<readonly MapRow[]>
  /** Resolves once no later change can be missed. */
  protected abstract follow(options: FollowOptions, observer: Observer<RawEvent>): Promise<Registration>

  /** Makes the user's type of a JSON value. */
  protected revive(value: Value): V {
    return value as V
  }

  async getAll(keys: Iterable<K>): Promise<[K, V][]> {
    const all = listOf(keys, 'keys')
    const found: [K, V][] = []
    for (let start = 0; start < all.length; start += GETS_AT_ONCE) {
      const values = await Promise.all(all.slice(start, start + GETS_AT_ONCE).map((key) => this.get(key)))
      for (const [i, value] of values.entries()) if (value !== undefined) found.push([all[start + i], value])
    }
    return found
  }

  async containsKey(key: K): Promise<boolean> {
    return (await this.get(key)) !== undefined
  }

  async isEmpty(): Promise<boolean> {
    return (await this.size()) === 0
  }

  [Symbol.asyncIterator](): AsyncIterator<[K, V]> {
    return this.entries()
  }

  entries(where?: Where): AsyncGenerator<[K, V]> {
    return this.#each(where, (row) => this.#entryOf(row))
  }

  keys(where?: Where): AsyncGenerator<K> {
    return this.#each(where, ({ key }) => this.#keyOf(key))
  }

  values(where?: Where): AsyncGenerator<V> {
    return this.#each(where, (row) => this.#valueOf(row))
  }

  async page(query: PageQuery): Promise<Page<V, K>> {
    const { rows, next } = await this.pageOfRows(query)
    return { entries: rows.map((row) => this.#entryOf(row)), next }
  }

  /** @internal */
  pageOfRows(query: PageQuery): Promise<RowPage<MapRow>> {
    const picker = new PagePicker<MapRow>(query, () => this.context())
    return picker.pick(this.rows(predicateOf(query.where), picker), this.isKeyOrdered)
  }

  async addEntryListener(listener: EntryListener<V, K>, options: ListenOptions<K> = {}): Promise<Registration> {
    checkEntryListener(listener)
    const role = `a listener of the map ${this.name}`
    const next = this.userCode.guard(role, (event: MapEvent<V, K>) =>
      typeof listener === 'function' ? listener(event) : listener[event.type]?.(event as never),
    )
    const error = (cause: unknown): void => this.userCode.report(role, cause)
    return this.#listen(options, { next, error, complete: () => undefined })
  }

  events(options: ListenOptions<K> = {}): Observable<MapEvent<V, K>> {
    return new Observable((subscriber) => {
      const listening = this.#listen(options, subscriber)
      listening.catch((error: unknown) => subscriber.error(error))
      return () => void listening.then((registration) => registration.remove()).catch(() => undefined)
    })
  }

  protected hearLosses(partitions$: Observable<number | undefined>, listener: PartitionLostListener): Registration {
    return registrationOf(partitions$.subscribe(this.lossTeller(listener)))
  }

  protected lossTeller(listener: PartitionLostListener): (partition: number | undefined) => void {
    checkFunction(listener, 'A partition-lost listener')
    const tell = this.userCode.guard(`a partition-lost listener of the map ${this.name}`, listener)
    return (partition) => void tell({ map: this.name, partition })
  }

  /** Adds the listeners that the config names. */
  protected async listenAsConfigured(extensions: MapExtensions): Promise<void> {
    await Promise.all([
      ...extensions.entryListeners.map(({ listener, ...options }) => this.addEntryListener(listener, options)),
      ...extensions.partitionLostListeners.map((listener) => this.addPartitionLostListener(listener)),
    ])
  }

  async #listen(options: ListenOptions<K>, observer: Observer<MapEvent<V, K>>): Promise<Registration> {
    const view = new EventView<V, K>(options, {
      name: this.name,
      context: () => this.context(),
      encodeKey: (key) => this.encodeKey(key),
      revive: (value) => this.revive(value),
    })
    return this.follow(view.needs, view.observerFor(observer))
  }

  async *#each<Item>(where: Where | undefined, itemOf: (row: MapRow) => Item): AsyncGenerator<Item> {
    for await (const rows of this.rows(predicateOf(where))) for (const row of rows) yield itemOf(row)
  }

  #entryOf(row: MapRow): [K, V] {
    return [this.#keyOf(row.key), this.#valueOf(row)]
  }

  #keyOf(key: Buffer): K {
    return decodeKey(this.context().shape, key) as K
  }

  #valueOf({ row, parsed }: MapRow): V {
    return this.revive(parsed ? parsed() : parseValue(row))
  }
}

function predicateOf(where: Where | undefined): Predicate | undefined {
  return where === undefined ? undefined : toPredicate(where)
}
