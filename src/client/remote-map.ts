import { filter, firstValueFrom, type Observable, type Observer, ReplaySubject, share, takeUntil, tap } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import { parseValue, stringifyValue, type Value } from '../changelog/values.ts'
import type { RawEvent } from '../map/changes.ts'
import type { FollowOptions } from '../map/event-view.ts'
import { ANY_KEY, encodeAnyKey } from '../map/keys.ts'
import {
  type EntryEventType,
  type EntryView,
  type MapStats,
  NO_STATS,
  type Page,
  type PageQuery,
  type PartitionLostListener,
  type Registration,
} from '../map/map.ts'
import { MapBase, type MapRow, registrationOf } from '../map/map-base.ts'
import type { Extractor, QueryContext } from '../map/query/attribute.ts'
import type { Predicate } from '../map/query/predicate.ts'
import { printWhere } from '../map/query/print.ts'
import { toPredicate } from '../map/query/where.ts'
import type { NearCache, NearCacheStats } from '../near-cache/near-cache.ts'
import { encodeKey, type Key } from '../service/key-values.ts'
import { systemClock } from '../support/clock.ts'
import { UpsinkError } from '../support/errors.ts'
import { eventStream, type StreamEvent } from './event-stream.ts'
import { KeyBatcher } from './key-batcher.ts'
import type { Link } from './link.ts'
import { CLIENT_PATH, type Description, type Read, shapeIn } from './protocol.ts'

const SPACE = 0x20

interface Change {
  readonly key: Value
  readonly row?: Value
  readonly previous?: Value
  readonly type?: EntryEventType | 'cleared' | 'evictedAll'
  readonly count?: number
}

/** A sink or a standalone map of a service in another process. */
export class RemoteMap<V = Value, K = Key> extends MapBase<V, K> {
  readonly #link: Link
  readonly #gets: KeyBatcher
  readonly #extractors: Readonly<Record<string, Extractor>>
  readonly #closed$ = new ReplaySubject<void>(1)
  readonly #counts = { misses: 0, queries: 0 }
  #description: Description
  #shape: TableShape | undefined
  #cache: NearCache | undefined

  /** @internal */
  constructor(link: Link, name: string, description: Description, extractors: Readonly<Record<string, Extractor>>) {
    super({ name, clock: systemClock, log: link.log })
    this.#link = link
    this.#gets = new KeyBatcher(link, name)
    this.#extractors = extractors
    this.#description = description
    this.#shape = shapeIn(description)
  }

  /** @internal Resolves once the cache is in use, or has failed to be for now. */
  async useNearCache(open: (shape: () => TableShape) => Promise<NearCache>): Promise<void> {
    const cache = await open(() => this.#shape ?? ANY_KEY)
    this.#cache = cache
    if (!cache.config['invalidate-on-change']) return
    const invalidate = (event: StreamEvent): void => {
      const key = typeof event === 'string' ? undefined : (parseValue(event.data) as unknown as Change).key
      const encoded = key === undefined || !this.#description.isSettled ? undefined : this.encodeKey(key as K)
      if (encoded) cache.invalidate(encoded)
      else cache.restart(event !== 'lost')
    }
    const events$ = this.#changes('?only=keys', false).pipe(tap(invalidate), share())
    events$.subscribe({ error: () => cache.restart(false), complete: () => cache.restart(false) })
    await firstValueFrom(events$, { defaultValue: undefined })
  }

  #changes(query: string, resumes: boolean): Observable<StreamEvent> {
    const path = `/${this.#description.kind}/${this.name}/changes${query}`
    return eventStream(this.#link, path, { resumes, prepare: () => this.#describe() }).pipe(takeUntil(this.#closed$))
  }

  async #describe(): Promise<void> {
    this.#learn((await this.#link.readAll(this.name, { read: 'describe' }))[0])
  }

  #learn(line: Buffer): void {
    this.#description = JSON.parse(line.toString())
    this.#shape = shapeIn(this.#description)
  }

  async #ask<Answer>(read: Read): Promise<Answer> {
    return parseValue((await this.#link.readAll(this.name, read))[0]) as Answer
  }

  async get(key: K): Promise<V | undefined> {
    if (this.#cache && !this.#description.isSettled) await this.#describe()
    const fetch = (): Promise<Buffer | undefined> => {
      this.#counts.misses++
      return this.#gets.get(key)
    }
    if (this.#cache && this.#description.isSettled)
      return (await this.#cache.read(this.encodeKey(key) as Buffer, fetch)) as V
    const json = await fetch()
    return json && (parseValue(json) as V)
  }

  size(): Promise<number> {
    return this.#ask({ read: 'size' })
  }

  override async page(query: PageQuery): Promise<Page<V, K>> {
    this.#counts.queries++
    const where = query.where === undefined ? undefined : printWhere(toPredicate(query.where))
    const { entries, next } = await this.#ask<Page<V, K>>({ read: 'page', query: { ...query, where } })
    return { entries, next: next ?? undefined }
  }

  async getEntryView(key: K): Promise<EntryView<V, K> | undefined> {
    return (await this.#ask<EntryView<V, K> | null>({ read: 'view', key })) ?? undefined
  }

  /** This client's own: its entries are the near cache's, and a miss is a key that was asked of the server. */
  stats(): MapStats & { readonly nearCache?: NearCacheStats } {
    const nearCache = this.#cache?.stats()
    const { name, invalidations, isInUse, ...held } = nearCache ?? {}
    return { ...NO_STATS, ...held, ...this.#counts, ...(nearCache && { nearCache }) }
  }

  async addPartitionLostListener(listener: PartitionLostListener): Promise<Registration> {
    const tell = this.lossTeller(listener)
    const events$ = eventStream(this.#link, `${CLIENT_PATH}/${this.name}/lost`, { resumes: false })
    return this.#hear(events$.pipe(takeUntil(this.#closed$)), {
      next: (data) => tell(JSON.parse(data.toString()).partition ?? undefined),
    })
  }

  protected context(): QueryContext {
    const missing = (name: string) => (): never => {
      throw new UpsinkError('CONFIG', `A listener's filter runs in the client, so give it the extractor ${name} too.`)
    }
    const extractors = this.#description.extractors.map((name) => [name, missing(name)] as const)
    return { shape: this.#shape ?? ANY_KEY, extractors: new Map([...extractors, ...Object.entries(this.#extractors)]) }
  }

  protected encodeKey(key: K): Buffer | undefined {
    if (this.#description.kind === 'maps') return encodeAnyKey(key)
    return this.#description.isSettled ? encodeKey(this.#shape as TableShape, key as Key, false) : undefined
  }

  protected async *rows(predicate: Predicate | undefined): AsyncIterable<readonly MapRow[]> {
    this.#counts.queries++
    let isFirst = true
    for await (const lines of this.#link.read(this.name, { read: 'rows', where: predicate && printWhere(predicate) })) {
      const filled = lines.filter((line) => line.length > 0)
      if (isFirst && filled.length > 0) {
        isFirst = false
        this.#learn(filled.shift() as Buffer)
      }
      yield filled.map((line) => {
        const gap = line.indexOf(SPACE)
        return { key: Buffer.from(line.toString('latin1', 0, gap), 'base64'), row: line.subarray(gap + 1) }
      })
    }
  }

  protected follow(_options: FollowOptions, observer: Observer<RawEvent>): Promise<Registration> {
    // The first events of a table that was empty must wait for its key.
    let turn: Promise<unknown> = Promise.resolve()
    const next = (data: Buffer): void => {
      turn = turn
        .then(() => (this.#description.isSettled ? undefined : this.#describe()))
        .then(() => observer.next(this.#eventOf(data)))
        .catch((error: unknown) => observer.error(error))
    }
    return this.#hear(this.#changes('', true), {
      next,
      error: (error) => void turn.then(() => observer.error(error)),
      complete: () => void turn.then(() => observer.complete()),
    })
  }

  #eventOf(data: Buffer): RawEvent {
    const { key, row, previous, type, count = 0 } = parseValue(data) as unknown as Change
    if (type === 'cleared' || type === 'evictedAll') return { type, count }
    const json = (value: Value | undefined): Buffer | undefined =>
      value === null || value === undefined ? undefined : Buffer.from(stringifyValue(value))
    return {
      type: type ?? (row === null ? 'removed' : previous === null ? 'added' : 'updated'),
      key: this.encodeKey(key as K) as Buffer,
      row: json(row),
      previous: json(previous),
      isLocal: false,
    }
  }

  /** Resolves once the stream is open. */
  async #hear(stream$: Observable<StreamEvent>, observer: Partial<Observer<Buffer>>): Promise<Registration> {
    const events$ = stream$.pipe(share())
    const opened = firstValueFrom(events$, { defaultValue: undefined })
    const subscription = events$
      .pipe(filter((event) => typeof event !== 'string'))
      .subscribe({ error: () => undefined, ...observer, next: ({ data }) => observer.next?.(data) })
    if ((await opened) === 'lost') {
      subscription.unsubscribe()
      throw new UpsinkError('UNAVAILABLE', `Cannot listen to ${this.name} just now; the client's log says why.`)
    }
    return registrationOf(subscription)
  }

  /** Ends its listeners, and empties its near cache. Reads then go to the server. */
  close(): void {
    this.#closed$.next()
    this.#cache?.restart(false)
  }
}
