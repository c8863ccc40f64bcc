import { change, type TestMessage } from '../../src/testing/index.ts'
import { interleave, simulate as simulateDatabase } from '../normalize/database.ts'

type Below = (bound: number) => number

const KEYS = 6
const PARTITIONS = 3

/** Messages, and what a plain model makes of them. Rows are keyed by `id`. */
export interface Workload {
  readonly format: string
  readonly match?: unknown
  readonly messages: TestMessage[]
  readonly badMessages: number
  /** In key order. */
  readonly rows: object[]
  /** For each key, what it shows after each change that it emits, where the model can tell. */
  readonly shown?: (object | undefined)[][]
}

/** Adds, and their retractions in any order. No two rows have the same `v`. */
export function retractStream(below: Below, length: number): Workload {
  const live = Array.from({ length: KEYS }, (): { id: number; v: number }[] => [])
  const shown = live.map((): (object | undefined)[] => [])
  let badMessages = 0
  const messages = Array.from({ length }, (_, v) => {
    if (below(25) === 0) return { value: `bad ${++badMessages}`, partition: below(PARTITIONS) }
    const id = below(KEYS)
    const history = live[id]
    const before = history.at(-1)
    const isAdd = below(history.length + 2) < 2
    const [row] = isAdd ? [{ id, v }] : history.splice(below(history.length), 1)
    if (isAdd) history.push(row)
    if (history.at(-1) !== before) shown[id].push(history.at(-1))
    return change(isAdd ? (below(2) ? '+I' : '+U') : below(2) ? '-U' : '-D', row, row.v % PARTITIONS)
  })
  const rows = live.flatMap((history) => history.slice(-1))
  return { format: 'changelog-json', match: below(2) ? 'row' : ['v'], messages, badMessages, rows, shown }
}

/** Debezium's messages of a table, with key changes, placeholders, truncates and resends, read unevenly. */
export function capturedTable(below: Below, length: number): Workload {
  const { rows, sent } = simulateDatabase(below, length, PARTITIONS)
  return {
    format: 'debezium-json',
    messages: interleave(below, sent),
    badMessages: 0,
    rows: rows.sort((a, b) => a.id - b.id),
  }
}
