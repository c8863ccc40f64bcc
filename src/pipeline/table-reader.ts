import { Histories } from '../../strategies/histories.ts'
import { strategyFor } from '../../strategies/index.ts'
import { rowEnd, rowStart } from '../materializer/row-entry.ts'
import type { TableRow } from '../outbox/host.ts'
import { keyIn, Space, wholeSpace } from '../state/spaces.ts'
import { ByteWriter, sliceOf, viewOf } from '../support/bytes.ts'
import type { Table } from './table.ts'

/** Encoded keys, or their first columns. Both ends are included. */
export interface ScanRange {
  readonly from?: Buffer | undefined
  readonly to?: Buffer | undefined
  readonly limit?: number | undefined
}

/** No column's value starts with this byte, so it sorts after every key that a prefix begins. */
const PAST_PREFIX = Buffer.of(0xff)

/** Reads a table's visible rows as bytes. */
export class TableReader {
  readonly #table: Table
  readonly #histories: Histories

  constructor(table: Table) {
    this.#table = table
    this.#histories = new Histories(
      () => table.shard.slot(),
      strategyFor(table.settings.strategy),
      undefined,
      table.counters.value,
    )
  }

  /** The row as it is in memory, which may not be durable yet. */
  peek(key: Buffer): Buffer | undefined {
    return this.#table.shard.access(() => {
      this.#histories.open(viewOf(key), 0, key.length)
      const newest = this.#histories.newest()
      return (
        newest && Buffer.from(sliceOf(newest.view, rowStart(newest.view, newest.at), rowEnd(newest.view, newest.at)))
      )
    })
  }

  /** It ends the open commit early only if that has changed this key. */
  async get(key: Buffer): Promise<Buffer | undefined> {
    const { shard } = this.#table
    const sizeBefore = shard.sizeBytes
    const row = this.peek(key)
    const hasGrown = shard.sizeBytes > sizeBefore
    await (this.#histories.head.isChanged ? shard.commit() : shard.sealedDurable)
    if (hasGrown) await shard.makeRoom()
    return row
  }

  /** In key order. It has every row that was there throughout, each as some commit since the start left it. */
  async *pages({ from, to, limit = Number.POSITIVE_INFINITY }: ScanRange = {}): AsyncGenerator<TableRow[]> {
    const all = wholeSpace(Space.history)
    const range = {
      gte: from ? keyIn(Space.history, from) : all.gte,
      lt: to ? keyIn(Space.history, to, PAST_PREFIX) : all.lt,
    }
    const histories = this.#histories
    const { head } = histories
    let page = new ByteWriter(4096)
    let ends: number[] = []
    let wanted = limit
    const copyRow = (): void => {
      page.range(head.key.view, 1, head.key.length)
      ends.push(page.length)
      const newest = histories.newest()
      if (newest) page.range(newest.view, rowStart(newest.view, newest.at), rowEnd(newest.view, newest.at))
      ends.push(page.length)
      wanted--
    }
    for await (const _ of this.#table.shard.visit(range, head, copyRow, () => wanted)) {
      const rows: TableRow[] = []
      for (let i = 0; i < ends.length; i += 2) {
        rows.push({
          key: page.bytes.subarray(i === 0 ? 0 : ends[i - 1], ends[i]),
          row: page.bytes.subarray(ends[i], ends[i + 1]),
        })
      }
      page = new ByteWriter(page.length + 4096)
      ends = []
      if (rows.length > 0) yield rows
    }
  }
}

/** A page as JSON lines. */
export function jsonLines(rows: readonly TableRow[]): Buffer {
  const lines = Buffer.allocUnsafe(rows.reduce((sum, { row }) => sum + row.length + 1, 0))
  let at = 0
  for (const { row } of rows) {
    lines.set(row, at)
    at += row.length
    lines[at++] = 0x0a
  }
  return lines
}
