import { fromBase64 } from '../changelog/stored-message.ts'
import { type HistorySizes, LONGEST_KEYS, SIZE_BOUNDS } from '../metrics/history-sizes.ts'
import type { Table } from '../pipeline/table.ts'
import { type KeyedRetraction, latestUnmatched } from '../service/explain.ts'
import type { LocalShard } from '../service/local-shard.ts'

const LATEST = 5
const SHOWN_BYTES = 200

interface LetterSummary {
  readonly time: string
  readonly from: string
  readonly cause: string
  /** Of the message, as text. */
  readonly start: string
}

/** What the dashboard shows of a sink beside its status. */
export interface Overview {
  /** How many keys have how many live rows; null until each shard has been surveyed. */
  readonly sizes: readonly { readonly from: number; readonly to: number | null; readonly keys: number }[] | null
  readonly longestKeys: HistorySizes['longest']
  readonly unmatched: readonly KeyedRetraction[]
  readonly deadLetters: readonly LetterSummary[]
}

export async function overviewOf(shards: readonly LocalShard[]): Promise<Overview> {
  const found = await Promise.all(shards.map(({ watch }) => watch.historySizes()))
  const surveys = found.filter((survey) => survey !== undefined)
  const sizes = [...SIZE_BOUNDS, null].map((to, i) => ({
    from: (SIZE_BOUNDS[i - 1] ?? 0) + 1,
    to,
    keys: surveys.reduce((sum, { keyCounts }) => sum + keyCounts[i], 0),
  }))
  const longestKeys = surveys.flatMap(({ longest }) => longest).sort((a, b) => b.liveRows - a.liveRows)
  return {
    sizes: surveys.length === shards.length ? sizes : null,
    longestKeys: longestKeys.slice(0, LONGEST_KEYS),
    unmatched: await latestOf(shards, LATEST, latestUnmatched),
    deadLetters: await latestOf(shards, LATEST, latestLetters),
  }
}

/** The newest first, of what each shard gives in that order. */
export async function latestOf<Item extends { readonly time: string }>(
  shards: readonly LocalShard[],
  limit: number,
  read: (table: Table, limit: number) => Promise<Item[]>,
): Promise<Item[]> {
  const all = (await Promise.all(shards.map(({ table }) => read(table, limit)))).flat()
  return all.sort((a, b) => Date.parse(b.time) - Date.parse(a.time)).slice(0, limit)
}

async function latestLetters({ deadLetters, counters }: Table, limit: number): Promise<LetterSummary[]> {
  const letters = await deadLetters.pageAfter(counters.value.deadLetters - limit)
  return letters.toReversed().map(({ time, position, destination, cause, value = null }) => {
    const bytes = fromBase64(value) ?? Buffer.from('null')
    const start = `${bytes.subarray(0, SHOWN_BYTES)}${bytes.length > SHOWN_BYTES ? '…' : ''}`
    return { time, from: position ?? `destination ${destination}`, cause, start }
  })
}
