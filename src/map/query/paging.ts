import type { TableRow } from '../../outbox/host.ts'
import { UpsinkError } from '../../support/errors.ts'
import { checkOptionNames } from '../../support/option-names.ts'
import { idOf, keyOfId } from '../keys.ts'
import type { PageQuery } from '../map.ts'
import { Attribute, type QueryContext, subjectOf } from './attribute.ts'
import { parsePath, printPath } from './path.ts'

/** A row, and its place in the order: the rank of what it is ordered by, and then its key. */
interface Ranked<Row> {
  readonly place: string
  readonly row: Row
}

export interface RowPage<Row> {
  readonly rows: Row[]
  readonly next: string | undefined
}

/** An order by an attribute, and the place in it after which a page starts. */
export interface Order {
  /** As `Attribute` names it. */
  readonly attribute: string
  readonly isDescending: boolean
  readonly after: string | undefined
}

/**
 * Picks one page from rows that come in any order, holding at most two pages. A cursor is a place in the order, not a
 * count, so writes between two pages make no other entry repeat or go missing.
 */
export class PagePicker<Row extends TableRow> {
  /** Whether the page is in the order of the keys. */
  readonly #isByKey: boolean
  readonly order: Order | undefined
  readonly #query: PageQuery
  readonly #context: () => QueryContext
  #orderBy: Attribute | undefined
  /** A cursor starts with its order, so that it is not used with another. */
  readonly #cursorHead: string
  readonly #after: string | undefined
  readonly #best: Ranked<Row>[] = []
  /** No row past this can be on the page. */
  #cutOff: string | undefined

  /** The context is asked for at the first row, since an empty table may have none. */
  constructor(query: PageQuery, context: () => QueryContext) {
    if (!Number.isSafeInteger(query?.size) || query.size < 1) {
      throw new UpsinkError('CONFIG', "A page's size must be a whole number above 0.")
    }
    checkOptionNames(query, ['size', 'where', 'orderBy', 'descending', 'after'])
    this.#query = query
    this.#context = context
    const order = query.orderBy === undefined ? '' : printPath(parsePath(query.orderBy))
    this.#isByKey = order === '' && !query.descending
    this.#cursorHead = idOf(Buffer.from(`${query.descending ? '-' : '+'}${order}\0`))
    this.#after = query.after === undefined ? undefined : this.#placeOfCursor(query.after)
    this.order = order === '' ? undefined : { attribute: order, isDescending: !!query.descending, after: this.#after }
  }

  get size(): number {
    return this.#query.size
  }

  /** The place of the first row that follows the page, among those offered. */
  get pastPlace(): string | undefined {
    this.#trim()
    return this.#cutOff
  }

  /** No row with a lower key is wanted. */
  get firstKey(): Buffer | undefined {
    return this.#isByKey && this.#after !== undefined ? keyOfId(this.#after) : undefined
  }

  /** Whether it has a page, and knows that another follows. */
  get #isFull(): boolean {
    return this.#best.length > this.#query.size
  }

  /** Rows that come in key order are read only as far as a page in that order needs. */
  async pick(pages: AsyncIterable<readonly Row[]>, areInKeyOrder: boolean): Promise<RowPage<Row>> {
    for await (const rows of pages) {
      for (const row of rows) this.#offer(row)
      if (areInKeyOrder && this.#isByKey && this.#isFull) break
    }
    return this.#page()
  }

  #offer(row: Row): void {
    if (this.#query.orderBy !== undefined) this.#orderBy ??= new Attribute(this.#query.orderBy, this.#context())
    const rank = this.#orderBy?.ranks(subjectOf(row.key, row.row)).reduce((a, b) => (this.#isBefore(a, b) ? a : b))
    const place = (rank ?? '') + idOf(row.key)
    if (this.#after !== undefined && !this.#isBefore(this.#after, place)) return
    if (this.#cutOff !== undefined && this.#isBefore(this.#cutOff, place)) return
    // The row's buffers may be parts of a large one, which would stay in memory with it.
    const kept = { ...row, key: Buffer.from(row.key), row: Buffer.from(row.row) }
    if (this.#best.push({ place, row: kept }) > 2 * this.#query.size) this.#trim()
  }

  #page(): RowPage<Row> {
    this.#trim()
    const page = this.#best.slice(0, this.#query.size)
    const next = this.#isFull
      ? keyOfId(this.#cursorHead + page[page.length - 1].place).toString('base64url')
      : undefined
    return { rows: page.map(({ row }) => row), next }
  }

  #trim(): void {
    const { size } = this.#query
    this.#best.sort((a, b) => (this.#isBefore(a.place, b.place) ? -1 : 1)).splice(size + 1)
    this.#cutOff = this.#best[size]?.place
  }

  #isBefore(a: string, b: string): boolean {
    return this.#query.descending ? a > b : a < b
  }

  #placeOfCursor(cursor: string): string {
    const text = idOf(Buffer.from(String(cursor), 'base64url'))
    if (text.startsWith(this.#cursorHead)) return text.slice(this.#cursorHead.length)
    throw new UpsinkError('CONFIG', 'after must be the next of an earlier page in the same order.')
  }
}
