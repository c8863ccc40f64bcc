import { setImmediate } from 'node:timers/promises'
import { Subscription } from 'rxjs'
import type { ScanRange } from '../../pipeline/table-reader.ts'
import { messageOf, UpsinkError } from '../../support/errors.ts'
import { ROWS_PER_PAGE } from '../embedded-map.ts'
import type { FeedCommit } from '../feed.ts'
import { idOf, keyOfId } from '../keys.ts'
import type { MapRow } from '../map-base.ts'
import { subjectOf } from '../query/attribute.ts'
import { compileFilter } from '../query/filter.ts'
import { keyBounds, namedIds, narrowedRange } from '../query/key-bounds.ts'
import { pageRows } from '../query/page-rows.ts'
import type { PagePicker } from '../query/paging.ts'
import type { Predicate } from '../query/predicate.ts'
import { PAST } from '../query/rank.ts'
import { asksForEveryRow, isOfBacklog, Mirror, type MirrorHost } from './mirror.ts'

export interface LocalTableHost extends MirrorHost {
  /** The row, if it is in memory and may be given out. */
  heldRow(id: string): MapRow | undefined
}

/**
 * The shards in this process, with a mirror that follows them as they come and go, and the queries on both. Indexing a
 * table once is far quicker than following all of its past, so there is no mirror during the backlog of a start, unless a
 * query has asked for one.
 */
export class LocalTable {
  readonly #host: LocalTableHost
  #following = Subscription.EMPTY
  #mirror: Mirror | undefined
  /** Resolves once no mirror that has been discarded reads the state any more. */
  #discarded: Promise<unknown> = Promise.resolve()
  #mayRest: boolean
  #isClosed = false

  constructor(host: LocalTableHost) {
    this.#host = host
    this.#mayRest = !asksForEveryRow(host.config)
    this.#wake()
  }

  get indexBytes(): number {
    return this.#mirror?.indexBytes ?? 0
  }

  /** Reads a row from the state, and keeps it if it can. */
  fetch(key: Buffer): Promise<Buffer | undefined> {
    return this.#mirror ? this.#mirror.fetch(key) : this.#host.feed.get(key)
  }

  /** The rows that pass, in key order. A page may be empty. */
  async *pages(range: ScanRange, predicate: Predicate | undefined): AsyncGenerator<readonly MapRow[]> {
    const { feed, store } = this.#host
    if (!predicate) return yield* feed.local.pages(range)
    if (!feed.shape()) return
    const ids = await this.#candidates(predicate)
    store.counts.queries++
    if (ids) store.counts.indexedQueries++
    const pages = ids
      ? this.#pagesOf(idsWithin(ids, range))
      : feed.local.pages(narrowedRange(range, predicate, this.#host.context()))
    yield* this.#filtered(pages, predicate)
  }

  /** As `pages`, in no order, and perhaps without rows that cannot be on the picker's page. */
  async *pagesFor(picker: PagePicker<MapRow>, predicate: Predicate | undefined): AsyncGenerator<readonly MapRow[]> {
    const { feed } = this.#host
    const mirror = this.#queriedMirror()
    const isByKey = predicate && keyBounds(predicate, this.#host.context())
    if (isByKey || !picker.order || !mirror.indexes?.isOrderedBy(picker.order.attribute)) {
      return yield* this.pages({}, predicate)
    }
    await mirror.warmed
    yield* pageRows(picker, predicate, {
      indexes: () => (mirror === this.#queriedMirror() ? mirror.indexes : undefined),
      rowsOf: (ids) => this.#filtered(this.#pagesOf(ids), predicate),
      allRows: () => this.pages({}, predicate),
      size: () => feed.local.size(),
    })
  }

  /** Resolves once it no longer reads the state. */
  async close(): Promise<void> {
    this.#isClosed = true
    this.#rest()
    await this.#discarded
  }

  /** Waiting for the indexes to warm takes no longer than the scan that would be the other way. */
  async #candidates(predicate: Predicate): Promise<string[] | undefined> {
    const named = namedIds(predicate, this.#host.context())
    if (named) return named.filter((id) => this.#host.feed.local.covers(keyOfId(id)))
    for (let mirror = this.#queriedMirror(); mirror.indexes?.serves(predicate); mirror = this.#queriedMirror()) {
      await mirror.warmed
      if (mirror === this.#queriedMirror()) return mirror.indexes?.candidates(predicate)
    }
    return undefined
  }

  async *#filtered(
    pages: AsyncIterable<readonly MapRow[]>,
    predicate: Predicate | undefined,
  ): AsyncGenerator<MapRow[]> {
    const passes = predicate && compileFilter(predicate, this.#host.context())
    for await (const rows of pages) {
      yield rows.filter(({ key, row, parsed }) => passes?.(subjectOf(key, row, parsed)) ?? true)
    }
  }

  async *#pagesOf(ids: readonly string[]): AsyncGenerator<MapRow[]> {
    const { config, store, memory } = this.#host
    for (let start = 0; start < ids.length; start += ROWS_PER_PAGE) {
      if (start > 0) await setImmediate()
      // A large query must not push out the hot rows.
      const keeps = config['max-size']['max-size'] === 0 && store.sizeBytes < memory.unreadLimitBytes
      const page = ids.slice(start, start + ROWS_PER_PAGE)
      const rows = await Promise.all(page.map((id) => this.#host.heldRow(id) ?? this.#read(keyOfId(id), keeps)))
      yield rows.filter((row) => row !== undefined)
    }
  }

  async #read(key: Buffer, keeps: boolean): Promise<MapRow | undefined> {
    const row = await (keeps ? this.fetch(key) : this.#host.feed.get(key))
    return row && { key, row }
  }

  #apply(commit: FeedCommit): void {
    if (commit.changes.length === 0) return
    const backlogEnd = this.#mayRest && isOfBacklog(commit) ? this.#host.feed.local.backlogEnd?.() : undefined
    if (backlogEnd) {
      this.#mayRest = false
      this.#rest()
      void backlogEnd.then(() => this.#isClosed || this.#soundMirror())
      return
    }
    try {
      this.#soundMirror().apply(commit)
    } catch (error) {
      this.#host.log.error(`The map could not take in a commit, so it starts over: ${messageOf(error)}`)
      this.#startOver()
    }
  }

  #queriedMirror(): Mirror {
    if (this.#isClosed) throw new UpsinkError('STOPPED', 'The map is closed.')
    this.#mayRest = false
    return this.#soundMirror()
  }

  #soundMirror(): Mirror {
    if (!this.#mirror) return this.#wake()
    return this.#mirror.suitsShape ? this.#mirror : this.#startOver()
  }

  #wake(): Mirror {
    const { commits$, moved$ } = this.#host.feed.local
    // From here on commits carry their changes, so the mirror's scan must start no earlier.
    this.#following = new Subscription()
    this.#following.add(commits$.subscribe((commit) => this.#apply(commit)))
    this.#following.add(moved$.subscribe(() => this.#startOver()))
    return this.#startOver()
  }

  #startOver(): Mirror {
    this.#discard()
    this.#mirror = new Mirror(this.#host)
    return this.#mirror
  }

  #rest(): void {
    this.#following.unsubscribe()
    this.#discard()
  }

  #discard(): void {
    this.#mirror?.discard()
    this.#discarded = Promise.all([this.#discarded, this.#mirror?.warmed]).then(() => undefined)
    this.#mirror = undefined
    this.#host.store.clear()
  }
}

function idsWithin(ids: readonly string[], { from, to }: ScanRange): string[] {
  const [first, past] = [from ? idOf(from) : '', (to ? idOf(to) : '') + PAST]
  return ids.filter((id) => id >= first && id < past)
}
