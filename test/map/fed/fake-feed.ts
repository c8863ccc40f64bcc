import { merge, of, Subject } from 'rxjs'
import { NO_TYPES, type TableShape } from '../../../src/changelog/columns.ts'
import { readNetChanges, writeNetChange } from '../../../src/changelog/net-changes.ts'
import { stringifyValue } from '../../../src/changelog/values.ts'
import type { FeedCommit, TableFeed } from '../../../src/map/feed.ts'
import { decodeKey } from '../../../src/map/keys.ts'
import { rowFilter } from '../../../src/map/query/filter.ts'
import { encodeKey } from '../../../src/service/key-values.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'

const json = (row: unknown) => (row ? Buffer.from(stringifyValue(row)) : undefined)

/** A table of three shards, keyed by `id`, whose reads take as long as `pause` does, and so may be overtaken. */
export class FakeFeed implements TableFeed {
  readonly rows = new Map<number, any>()
  readonly lostShards$ = new Subject<number>()
  readonly all$ = new Subject<FeedCommit>()
  readonly commits$ = merge(this.all$, of({ changes: [], timeMs: 0, isLocal: true }))
  tableShape: TableShape = { key: ['id'], types: NO_TYPES }
  served = new Set([0, 1, 2])
  isShared = false
  pageRows = 3
  backlogEnd: Promise<void> | undefined
  scans = 0
  gets = 0
  pause: () => Promise<unknown> = async () => undefined

  readonly local = {
    covers: (key: Buffer) => this.served.has(this.#idOf(key) % 3),
    commits$: new Subject<FeedCommit>(),
    moved$: new Subject<void>(),
    backlogEnd: () => this.backlogEnd,
    size: () => this.#late([...this.rows.keys()].filter((id) => this.served.has(id % 3)).length),
    pages: (range = {}) => this.#pages(this.served, range),
  }

  shape = () => this.tableShape
  knownShape = async () => this.tableShape
  size = () => this.#late(this.rows.size)

  get(key: Buffer) {
    this.gets++
    return this.#late(json(this.rows.get(this.#idOf(key))))
  }

  async *pages(range: any, where: string | undefined) {
    const passes = rowFilter(where ?? 'TRUE', { shape: this.tableShape })
    for await (const page of this.#pages(new Set([0, 1, 2]), range))
      yield page.filter(({ key, row }) => passes(key, row))
  }

  /** No row deletes. */
  commit(id: number, row?: object) {
    const [before, after] = [this.rows.get(id), row && { id, ...row }]
    if (!before && !after) return
    if (after) this.rows.set(id, after)
    else this.rows.delete(id)
    const out = new ByteWriter()
    writeNetChange(out, this.#keyOf(id), json(before), json(after))
    const commit = { changes: readNetChanges(out.written()), timeMs: 0, isLocal: this.served.has(id % 3) }
    if (commit.isLocal) this.local.commits$.next(commit)
    this.all$.next(commit)
    out.bytes.fill(0)
  }

  serve(shards: number[]) {
    this.served = new Set(shards)
    this.local.moved$.next()
  }

  async *#pages(shards: Set<number>, { from, to }: { from?: Buffer; to?: Buffer }) {
    this.scans++
    const past = to && Buffer.concat([to, Buffer.of(0xff)])
    const ids = [...this.rows.keys()].sort((a, b) => a - b).filter((id) => shards.has(id % 3))
    for (let at = 0; at < ids.length; at += this.pageRows) {
      const page = ids
        .slice(at, at + this.pageRows)
        .map((id) => ({ key: this.#keyOf(id), row: json(this.rows.get(id))! }))
      yield await this.#late(
        page.filter(({ key, row }) => row && !(from?.compare(key) === 1) && !(past?.compare(key) === -1)),
      )
    }
  }

  async #late<T>(answer: T) {
    await this.pause()
    return answer
  }

  #keyOf(id: number) {
    return encodeKey(this.tableShape, id, false)
  }

  #idOf(key: Buffer) {
    return decodeKey(this.tableShape, key) as number
  }
}
