// Words that the commands and the dashboard's page share, so this imports nothing that runs.

import type { UnmatchedRetraction } from '../materializer/unmatched-notes.ts'

export function formatBytes(bytes: number): string {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(1, bytes)) / 10))
  return power === 0 ? `${bytes} B` : `${(bytes / 1024 ** power).toFixed(1)} ${'KMGT'[power - 1]}iB`
}

export function whyUnmatched(note: UnmatchedRetraction, jsonOf: (value: unknown) => string): string {
  const { sourceKey, nearest, differences } = note
  if (sourceKey !== undefined) return `no row was stored under the source key ${sourceKey}`
  if (nearest === undefined) return 'the key had no row'
  const shown = (value: unknown): string => (value === undefined ? 'missing' : jsonOf(value))
  const columns = differences.map(
    ({ column, retracted, live }) => `${column} is ${shown(retracted)}, not ${shown(live)}`,
  )
  return `${columns.join('; ')} as in the row of ${nearest}`
}
