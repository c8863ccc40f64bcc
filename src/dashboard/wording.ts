// Words that the commands and the dashboard's page share, so this imports nothing that runs.

import type { UnmatchedRetraction } from '../materializer/unmatched-notes.ts'
import type { SinkStatus } from '../service/sink.ts'

/** A sentence for each thing that is wrong with a sink, or holds it up. */
export function troublesOf({
  error,
  heldBy = [],
  missingTopics = [],
  destinations = {},
  segments = [],
}: Omit<SinkStatus, 'status'>): string[] {
  const failing = Object.entries(destinations).flatMap(([name, { state, lastError }]) => {
    if (state === 'retrying' && lastError) return `The destination ${name} is being tried again: ${lastError.message}`
    return state === 'stopped' && lastError ? lastError.message : []
  })
  return [
    ...[error, ...segments.map((shard) => shard.error)].flatMap((failure) => failure?.message ?? []),
    ...heldBy.map((reason) => `The source is not being read: ${reason}.`),
    ...missingTopics.map((topic) => `It waits for the topic ${topic}, which does not exist.`),
    ...failing,
  ]
}

/** In a cluster, what a sink's figures cover. */
export function shareOf({ cluster }: Omit<SinkStatus, 'status'>): string | undefined {
  if (!cluster) return undefined
  const owned = cluster.shards.filter(({ role }) => role === 'owner')
  return `this instance owns ${owned.length} of ${cluster.shards.length} shards, and the figures are theirs`
}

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
