import type { TableRow } from '../outbox/host.ts'
import type { ScanRange } from '../pipeline/table-reader.ts'
import { equalBytes } from '../support/bytes.ts'
import { copyVersion } from './copied-row.ts'
import { Merge } from './merge.ts'
import type { Allowance, Cursor, Run } from './run.ts'
import { keyEndAt, Place, timeMsAt, VERSION_HEADER_BYTES } from './version.ts'

const MOST_PAGE_BYTES = 2 ** 17
/** Bounds the work for a page also where most keys give it nothing. */
const MOST_PAGE_STEPS = 2048
/** No column's value starts with this byte, so it sorts after every key that a prefix begins. */
const PAST_PREFIX = Buffer.of(0xff)

/** How a key's row differs between two times. Either may be undefined, but not both. */
export interface RowDifference {
  readonly key: Buffer
  readonly previous: Buffer | undefined
  readonly row: Buffer | undefined
}

/** Goes through a range of keys a page at a time, in runs as they were when it was made. It must be closed. */
export abstract class Walk<Item> {
  readonly #merge: Merge
  readonly #from: Buffer
  readonly #end: Place | undefined
  #wanted: number
  #hasStarted = false

  constructor(merge: Merge, { from, to, limit = Number.POSITIVE_INFINITY }: ScanRange) {
    this.#merge = merge
    this.#from = from ?? Buffer.alloc(0)
    this.#end = to && new Place().set(Buffer.concat([to, PAST_PREFIX]), Number.POSITIVE_INFINITY)
    this.#wanted = limit
  }

  get isDone(): boolean {
    return this.#wanted <= 0
  }

  /** A page may be empty. */
  nextPage(): Item[] {
    if (this.isDone) return []
    const [merge, end] = [this.#merge, this.#end]
    if (!this.#hasStarted) {
      this.#hasStarted = true
      this.start(this.#from)
    }
    const page: Item[] = []
    for (let steps = 0, bytes = 0; steps < MOST_PAGE_STEPS && bytes < MOST_PAGE_BYTES; steps++) {
      const cursor = merge.current
      if (cursor === undefined || (end !== undefined && !end.isAfter(cursor.view, cursor.at))) {
        this.#wanted = 0
        break
      }
      if (merge.passNewer()) continue
      bytes += cursor.end - cursor.at
      const item = this.itemAt(cursor)
      if (item !== undefined) {
        page.push(item)
        if (--this.#wanted <= 0) break
      }
      merge.nextKey()
    }
    return page
  }

  close(): void {
    this.#merge.close()
  }

  protected start(from: Buffer): void {
    this.#merge.start(from)
  }

  protected abstract itemAt(cursor: Cursor): Item | undefined
}

/** The rows as they were at a time. */
export class RowWalk extends Walk<TableRow> {
  constructor(runs: readonly Run[], range: ScanRange, timeMs: number, allowance: Allowance) {
    super(Merge.at(timeMs, runs, allowance), range)
  }

  protected override itemAt(cursor: Cursor): TableRow | undefined {
    return hasRow(cursor) ? copyVersion(cursor.view, cursor.at, cursor.end) : undefined
  }
}

/** The keys whose rows differ between two times. Of the runs that are older than both, it reads only those keys. */
export class DifferenceWalk extends Walk<RowDifference> {
  readonly #sinceMs: number
  readonly #before: Merge
  readonly #place = new Place()

  constructor(runs: readonly Run[], range: ScanRange, sinceMs: number, untilMs: number, allowance: Allowance) {
    const changed = runs.filter((run) => run.untilMs > sinceMs)
    super(Merge.at(untilMs, changed, allowance), range)
    this.#sinceMs = sinceMs
    this.#before = Merge.at(sinceMs, runs, allowance)
  }

  override close(): void {
    super.close()
    this.#before.close()
  }

  protected override start(from: Buffer): void {
    super.start(from)
    this.#before.start(from)
  }

  protected override itemAt(after: Cursor): RowDifference | undefined {
    if (timeMsAt(after.view, after.at) <= this.#sinceMs) return undefined
    const place = this.#place.setFrom(after.view, after.at, this.#sinceMs)
    this.#before.skipTo(place)
    const found = this.#before.current
    const before = found && place.hasKeyOf(found.view, found.at) && hasRow(found) ? found : undefined
    if (before ? haveEqualRows(before, after) : !hasRow(after)) return undefined
    const { key, row } = copyVersion(after.view, after.at, after.end)
    return {
      key,
      previous: before && copyVersion(before.view, before.at, before.end).row,
      row: row.length > 0 ? row : undefined,
    }
  }
}

function hasRow({ view, at, end }: Cursor): boolean {
  return keyEndAt(view, at) < end
}

/** Of versions of one key. */
function haveEqualRows(a: Cursor, b: Cursor): boolean {
  const lengthBytes = a.end - a.at - VERSION_HEADER_BYTES
  if (b.end - b.at - VERSION_HEADER_BYTES !== lengthBytes) return false
  return equalBytes(a.view, a.at + VERSION_HEADER_BYTES, b.view, b.at + VERSION_HEADER_BYTES, lengthBytes)
}
