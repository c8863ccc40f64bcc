import { viewOf } from '../../support/bytes.ts'
import type { FilePages } from './file-pages.ts'

/** What a page's objects take on the heap beside its bytes. */
const PAGE_OVERHEAD_BYTES = 400
const MOST_SPARE_BYTES = 2 ** 19

/** Some bytes of a file. They are valid only while the page is pinned: its buffer is used again afterwards. */
export class Page {
  readonly cache: PageCache
  readonly bytes: Buffer
  readonly view: DataView
  readonly sizeBytes: number
  /** Undefined while the page is not cached. */
  home: FilePages<Page> | undefined = undefined
  offset = 0
  nextInBucket: Page | undefined = undefined
  pins = 0
  older: Page = this
  newer: Page = this

  constructor(cache: PageCache, capacityBytes: number) {
    this.cache = cache
    this.bytes = Buffer.allocUnsafeSlow(capacityBytes)
    this.view = viewOf(this.bytes)
    this.sizeBytes = capacityBytes + PAGE_OVERHEAD_BYTES
  }

  unpin(): void {
    this.cache.unpin(this)
  }
}

export interface CacheStats {
  readonly limitBytes: number
  readonly bytes: number
  readonly entries: number
  readonly pins: number
  readonly hits: number
  readonly misses: number
  readonly evictions: number
  /** Misses that were read without being kept: for a large scan or a compaction, or since all was pinned. */
  readonly uncachedReads: number
}

/** Four sizes to each doubling, so that an evicted page's buffer mostly fits the next one. */
function capacityFor(lengthBytes: number): number {
  const step = 1 << Math.max(7, 29 - Math.clz32(lengthBytes))
  return (lengthBytes + step - 1) & -step
}

/**
 * A least-recently-used cache with a limit in bytes, which never evicts a page that is in use. Loading is synchronous,
 * so nobody sees a page before it is whole, and readers that miss the same page load it once between them.
 */
export class PageCache {
  readonly limitBytes: number
  sizeBytes = 0
  /** Closes the ring of the unpinned pages: the one newer than it is the least recently used. */
  readonly #ring = new Page(this, 0)
  readonly #onGrowth: (bytes: number) => void
  /** By capacity. With these a full cache allocates nothing, and so leaves the collector no dead buffers. */
  readonly #spares = new Map<number, Page[]>()
  #spareBytes = 0
  #pinnedBytes = 0
  readonly #counts = { entries: 0, pins: 0, hits: 0, misses: 0, evictions: 0, uncachedReads: 0 }

  constructor(limitBytes: number, onGrowth: (bytes: number) => void = () => undefined) {
    this.limitBytes = limitBytes
    this.#onGrowth = onGrowth
  }

  /** The page, pinned, if it is cached. */
  find(home: FilePages<Page>, offset: number): Page | undefined {
    const page = home.get(offset)
    if (page === undefined) return undefined
    this.#counts.hits++
    this.#counts.pins++
    if (page.pins++ === 0) {
      unlink(page)
      this.#pinnedBytes += page.sizeBytes
    }
    return page
  }

  /** A pinned page for what `find` missed. It is kept if it has a `home` and pinned pages leave it room. */
  load(home: FilePages<Page> | undefined, offset: number, lengthBytes: number, fill: (bytes: Buffer) => void): Page {
    this.#counts.misses++
    const page = this.#blank(capacityFor(lengthBytes))
    fill(page.bytes)
    page.offset = offset
    page.pins = 1
    this.#counts.pins++
    if (home === undefined || this.#pinnedBytes + page.sizeBytes > this.limitBytes) {
      this.#counts.uncachedReads++
      return page
    }
    const freedBytes = this.evict(this.sizeBytes + page.sizeBytes - this.limitBytes)
    page.home = home
    home.add(page)
    this.#counts.entries++
    this.sizeBytes += page.sizeBytes
    this.#pinnedBytes += page.sizeBytes
    this.#onGrowth(page.sizeBytes - freedBytes)
    return page
  }

  unpin(page: Page): void {
    this.#counts.pins--
    if (--page.pins > 0) return
    if (page.home === undefined) {
      this.#recycle(page)
      return
    }
    this.#pinnedBytes -= page.sizeBytes
    page.newer = this.#ring
    page.older = this.#ring.older
    page.older.newer = page
    this.#ring.older = page
  }

  /** Frees this much, or all that is unpinned, and gives how much that was. */
  evict(bytes: number): number {
    const before = this.sizeBytes
    while (before - this.sizeBytes < bytes && this.#ring.newer !== this.#ring) {
      this.#counts.evictions++
      this.remove(this.#ring.newer)
    }
    return before - this.sizeBytes
  }

  /** Whoever has the page pinned can go on reading it. */
  remove(page: Page): void {
    page.home?.delete(page)
    page.home = undefined
    this.#counts.entries--
    this.sizeBytes -= page.sizeBytes
    if (page.pins > 0) {
      this.#pinnedBytes -= page.sizeBytes
      return
    }
    unlink(page)
    this.#recycle(page)
  }

  stats(): CacheStats {
    return { limitBytes: this.limitBytes, bytes: this.sizeBytes, ...this.#counts }
  }

  #blank(capacityBytes: number): Page {
    const spare = this.#spares.get(capacityBytes)?.pop()
    if (spare) this.#spareBytes -= spare.sizeBytes
    return spare ?? new Page(this, capacityBytes)
  }

  #recycle(page: Page): void {
    if (page.sizeBytes > MOST_SPARE_BYTES) return
    if (this.#spareBytes + page.sizeBytes > MOST_SPARE_BYTES) {
      this.#spares.clear()
      this.#spareBytes = 0
    }
    this.#spareBytes += page.sizeBytes
    const alike = this.#spares.get(page.bytes.length)
    if (alike) alike.push(page)
    else this.#spares.set(page.bytes.length, [page])
  }
}

function unlink(page: Page): void {
  page.older.newer = page.newer
  page.newer.older = page.older
  page.older = page
  page.newer = page
}
