import { HASH_SEED, mixHash } from '../../support/bytes.ts'

const LEAST_BUCKETS = 4

export interface Chained<Self> {
  offset: number
  nextInBucket: Self | undefined
}

/**
 * The cached pages of one file, by offset. A Map copies itself every few deletions, which under steady eviction fills
 * the old generation with garbage; this chains the pages themselves, and allocates only to change its size.
 */
export class FilePages<Page extends Chained<Page>> {
  #buckets: (Page | undefined)[] = new Array(LEAST_BUCKETS).fill(undefined)
  #count = 0

  get(offset: number): Page | undefined {
    let page = this.#buckets[this.#bucketOf(offset)]
    while (page !== undefined && page.offset !== offset) page = page.nextInBucket
    return page
  }

  add(page: Page): void {
    if (++this.#count > this.#buckets.length) this.#resize(4 * this.#buckets.length)
    this.#chain(page)
  }

  /** The page must be here. */
  delete(page: Page): void {
    const bucket = this.#bucketOf(page.offset)
    let before = this.#buckets[bucket] as Page
    if (before === page) this.#buckets[bucket] = page.nextInBucket
    else {
      while (before.nextInBucket !== page) before = before.nextInBucket as Page
      before.nextInBucket = page.nextInBucket
    }
    page.nextInBucket = undefined
    const { length } = this.#buckets
    if (16 * --this.#count < length && length > 16 * LEAST_BUCKETS) this.#resize(length / 4)
  }

  all(): Page[] {
    const pages: Page[] = []
    for (const first of this.#buckets) for (let page = first; page; page = page.nextInBucket) pages.push(page)
    return pages
  }

  #bucketOf(offset: number): number {
    return mixHash(HASH_SEED, offset) & (this.#buckets.length - 1)
  }

  #chain(page: Page): void {
    const bucket = this.#bucketOf(page.offset)
    page.nextInBucket = this.#buckets[bucket]
    this.#buckets[bucket] = page
  }

  #resize(bucketCount: number): void {
    const pages = this.all()
    this.#buckets = new Array(bucketCount).fill(undefined)
    for (const page of pages) this.#chain(page)
  }
}
