import type { TableRow } from '../../outbox/host.ts'
import type { Indexes } from '../indexes/indexes.ts'
import { idOf } from '../keys.ts'
import type { PagePicker } from './paging.ts'
import type { Predicate } from './predicate.ts'

/** Reading this share of the rows one by one takes about as long as a scan. */
const MOST_WALKED_SHARE = 1 / 8

/** Both ways of reading give only the rows that pass the filter. */
export interface FilteredRows<Row> {
  /** Whole at this moment, or else undefined. */
  indexes(): Indexes | undefined
  rowsOf(ids: readonly string[]): AsyncIterable<Row[]>
  allRows(): AsyncIterable<readonly Row[]>
  size(): Promise<number>
}

/** The rows to offer a picker: as few as an ordered index can show to be enough, or else all. None comes twice. */
export async function* pageRows<Row extends TableRow>(
  picker: PagePicker<Row>,
  predicate: Predicate | undefined,
  table: FilteredRows<Row>,
): AsyncGenerator<Row[]> {
  const seen = new Set<string>()
  // Each round starts from the top again, so it finds a row that has moved up meanwhile.
  for (let most = picker.size + 2; picker.order; most *= 4) {
    const lead = table.indexes()?.lead(picker.order, predicate, most)
    if (!lead) break
    yield* table.rowsOf(lead.ids.filter((id) => !seen.has(id) && seen.add(id)))
    const { pastPlace } = picker
    if (!lead.covers || (pastPlace !== undefined && lead.covers(pastPlace))) return
    if (most > MOST_WALKED_SHARE * (await table.size())) break
  }
  for await (const rows of table.allRows()) yield rows.filter(({ key }) => !seen.has(idOf(key)))
}
