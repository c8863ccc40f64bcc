import type { RowObject } from '../changelog/values.ts'
import type { Table } from '../pipeline/table.ts'
import { historiesOf, keyObject } from '../service/explain.ts'
import { Space, wholeSpace } from '../state/spaces.ts'

/** The upper ends of the classes of size. One more class takes the rest. */
export const SIZE_BOUNDS: readonly number[] = [1, 2, 5, 10, 50, 100, 1000, 10_000]
export const LONGEST_KEYS = 10

export interface HistorySizes {
  /** How many keys each class has. */
  readonly keyCounts: readonly number[]
  /** Those with hidden rows, the longest first. */
  readonly longest: readonly { readonly key: RowObject; readonly liveRows: number }[]
}

export function classOf(value: number, bounds: readonly number[]): number {
  const found = bounds.findIndex((bound) => value <= bound)
  return found < 0 ? bounds.length : found
}

/** Looks through the histories until it has met every hidden row, so a table with none is not read at all. */
export async function surveyHistories(table: Table): Promise<HistorySizes> {
  const counters = table.counters.value
  const keyCounts = [0, ...SIZE_BOUNDS.map(() => 0)]
  const longest: { key: Buffer; liveRows: number }[] = []
  let hiddenRows = 0
  const histories = historiesOf(table)
  const count = (): void => {
    const { size, head } = histories
    if (size < 2) return
    keyCounts[classOf(size, SIZE_BOUNDS)]++
    hiddenRows += size - 1
    if (size <= (longest[LONGEST_KEYS - 1]?.liveRows ?? 0)) return
    longest.push({ key: Buffer.from(head.key.written().subarray(1)), liveRows: size })
    longest.sort((a, b) => b.liveRows - a.liveRows).splice(LONGEST_KEYS)
  }
  const unmet = (): number => counters.liveRows - counters.rows - hiddenRows
  if (unmet() > 0) {
    for await (const _ of table.shard.visit(wholeSpace(Space.history), histories.head, count)) if (unmet() <= 0) break
  }
  keyCounts[0] = Math.max(0, counters.rows - keyCounts.reduce((sum, keys) => sum + keys))
  return {
    keyCounts,
    longest: longest.map(({ key, liveRows }) => ({ key: keyObject(table, key), liveRows })),
  }
}
