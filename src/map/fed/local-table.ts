import { setImmediate } from 'node:timers/promises'
import { Subscription } from 'rxjs'
import type { ScanRange } from '../../pipeline/table-reader.ts'
import { messageOf } from '../../support/errors.ts'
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
import { Mirror, type MirrorHost } from './mirror.ts'

export interface LocalTableHost extends MirrorHost {
  /** The row, if it is in memory and may be given out. */
  heldRow(id: string): MapRow | undefined
}

/** The shards in this process, with a mirror that follows them as they come and go, and the queries on both. */
export class LocalTable {
  readonly #host: LocalTableHost
  readonly #following = new Subscription()
  #mirror: Mirror

  constructor(host: LocalTableHost) {
    this.#host = host
    // From here on commits carry their changes, so the mirror's scan must start no earlier.
    this.#following.add(host.feed.local.commits$.subscribe((commit) => this.#apply(commit)))
    this.#following.add(host.feed.local.moved$.subscribe(() => this.#startOver()))
    this.#mirror = new Mirror(host)
  }

  get mirror(): Mirror {
    return this.#mirror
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
    const mirror = this.#soundMirror()
    const isByKey = predicate && keyBounds(predicate, this.#host.context())
    if (isByKey || !picker.order || !mirror.indexes?.isOrderedBy(picker.order.attribute)) {
      return yield* this.pages({}, predicate)
    }
    await mirror.warmed
    yield* pageRows(picker, predicate, {
      indexes: () => (mirror === this.#soundMirror() ? mirror.indexes : undefined),
      rowsOf: (ids) => this.#filtered(this.#pagesOf(ids), predicate),
      allRows: () => this.pages({}, predicate),
      size: () => feed.local.size(),
    })
  }

  /** Resolves once it no longer reads the state. */
  close(): Promise<void> {
    this.#following.unsubscribe()
    this.#mirror.discard()
    return this.#mirror.warmed
  }

  /** Waiting for the indexes to warm takes no longer than the scan that would be the other way. */
  async #candidates(predicate: Predicate): Promise<string[] | undefined> {
    const named = namedIds(predicate, this.#host.context())
    if (named) return named.filter((id) => this.#host.feed.local.covers(keyOfId(id)))
    for (let mirror = this.#soundMirror(); mirror.indexes?.serves(predicate); mirror = this.#mirror) {
      await mirror.warmed
      if (mirror === this.#soundMirror()) return mirror.indexes?.candidates(predicate)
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
    const row = await (keeps ? this.#mirror.fetch(key) : this.#host.feed.get(key))
    return row && { key, row }
  }

  #apply(commit: FeedCommit): void {
    try {
      if (commit.changes.length > 0) this.#soundMirror().apply(commit)
    } catch (error) {
      this.#host.log.error(`The map could not take in a commit, so it starts over: ${messageOf(error)}`)
      this.#startOver()
    }
  }

  #soundMirror(): Mirror {
    if (!this.#mirror.suitsShape) this.#startOver()
    return this.#mirror
  }

  #startOver(): void {
    this.#mirror.discard()
    this.#host.store.clear()
    this.#mirror = new Mirror(this.#host)
  }
}

function idsWithin(ids: readonly string[], { from, to }: ScanRange): string[] {
  const [first, past] = [from ? idOf(from) : '', (to ? idOf(to) : '') + PAST]
  return ids.filter((id) => id >= first && id < past)
}
