// Every plain metric, by what it is read from. docs/operating.md lists them for users.

import type { MapStats } from '../map/map.ts'
import type { DestinationStatus } from '../outbox/outbox.ts'
import type { SegmentCachesStats, SegmentsStatus } from '../segments/index.ts'
import type { SinkStatus } from '../service/sink.ts'
import type { Metric } from './scrape.ts'

export interface CacheFigures {
  readonly hits: number
  readonly misses: number
  readonly evictions: number
  readonly bytes: number
  readonly limitBytes?: number
}

export const PROCESS_METRICS: readonly Metric<NodeJS.Process>[] = [
  ['process_resident_memory_bytes', 'Memory in use', (own) => own.memoryUsage.rss()],
  ['process_cpu_seconds_total', 'Processor time', (own) => (own.cpuUsage().user + own.cpuUsage().system) / 1e6],
  ['process_start_time_seconds', 'When the process started', () => Math.round(performance.timeOrigin / 1000)],
]

export const SINK_METRICS: readonly Metric<SinkStatus>[] = [
  ['upsink_lag_messages', 'Messages in the source that the table lacks', ({ lag }) => lag],
  ['upsink_source_held', 'Whether a pause or a backlog holds the source', ({ heldBy }) => heldBy && heldBy.length > 0],
  ['upsink_cluster_members', "Instances in the sink's group", ({ cluster }) => cluster?.members.length],
  ['upsink_cluster_shards', 'Shards of the sink', ({ cluster }) => cluster?.shards.length],
  [
    'upsink_cluster_owned_shards',
    'Those that this instance owns',
    ({ cluster }) => cluster?.shards.filter(({ role }) => role === 'owner').length,
  ],
  [
    'upsink_cluster_standby_shards',
    'Those that it follows',
    ({ cluster }) => cluster?.shards.filter(({ role }) => role === 'standby').length,
  ],
  [
    'upsink_cluster_restoring_shards',
    'Those that it is restoring',
    ({ cluster }) => cluster?.shards.filter(({ isRestoring }) => isRestoring).length,
  ],
]

export const COUNTER_METRICS: readonly Metric<NonNullable<SinkStatus['counters']>>[] = [
  ['upsink_messages_total', 'Messages read', (counters) => counters.messages],
  ['upsink_adds_total', 'Rows added to histories', (counters) => counters.adds],
  ['upsink_retractions_total', 'Retractions that removed a row', (counters) => counters.retractions],
  [
    'upsink_unmatched_retractions_total',
    'Retractions that matched no row',
    (counters) => counters.unmatchedRetractions,
  ],
  ['upsink_dead_letters_total', 'Messages and rows kept as dead letters', (counters) => counters.deadLetters],
  ['upsink_strategy_switches_total', 'Histories moved to another layout', (counters) => counters.layoutSwitches],
  ['upsink_expired_rows_total', 'Hidden rows that ttl dropped', (counters) => counters.expiredRows],
  ['upsink_truncated_rows_total', 'Rows that a truncate dropped', (counters) => counters.truncatedRows],
  ['upsink_stale_changes_total', 'Changes from before a truncate, or resent', (counters) => counters.staleChanges],
  [
    'upsink_filtered_changes_total',
    'Changes of tables that the sink leaves out',
    (counters) => counters.filteredChanges,
  ],
  ['upsink_rows', 'Rows in the table', (counters) => counters.rows],
  ['upsink_history_rows', 'Live rows in all histories, visible or hidden', (counters) => counters.liveRows],
  [
    'upsink_held_messages',
    'Messages that wait for the other half of a key change',
    (counters) => counters.heldMessages,
  ],
]

export const DESTINATION_METRICS: readonly Metric<DestinationStatus>[] = [
  ['upsink_backlog_commits', 'Commits that the destination lacks', ({ backlog }) => backlog.commits],
  ['upsink_backlog_bytes', 'The disk that they take', ({ backlog }) => backlog.bytes],
  ['upsink_backlog_merges_total', 'Times that the backlog passed its quota', ({ counters }) => counters.merges],
  ['upsink_destination_changes_total', 'Changes acknowledged', ({ counters }) => counters.written],
  ['upsink_destination_batches_total', 'Batches acknowledged', ({ counters }) => counters.batches],
  ['upsink_destination_failures_total', 'Attempts that ended in an outage', ({ counters }) => counters.failures],
  ['upsink_destination_rejected_total', 'Changes refused for good', ({ counters }) => counters.rejected],
  ['upsink_destination_expired_total', 'Changes that expired unsent', ({ counters }) => counters.expired],
  ['upsink_destination_abandoned_total', 'Changes sent at most once, unanswered', ({ counters }) => counters.abandoned],
  ['upsink_destination_fills_total', 'Times that it was filled from the table', ({ counters }) => counters.fills],
]

export const CACHE_METRICS: readonly Metric<CacheFigures>[] = [
  ['upsink_cache_hits_total', 'Look-ups that the cache answered', ({ hits }) => hits],
  ['upsink_cache_misses_total', 'Look-ups that it could not', ({ misses }) => misses],
  ['upsink_cache_evictions_total', 'Entries dropped to make room', ({ evictions }) => evictions],
  ['upsink_cache_bytes', 'Memory that the cache holds', ({ bytes }) => bytes],
  [
    'upsink_cache_limit_bytes',
    'The most that it may hold, if it has a limit of its own',
    ({ limitBytes }) => limitBytes,
  ],
]

export const SEGMENT_METRICS: readonly Metric<SegmentsStatus>[] = [
  ['upsink_segment_files', 'Segment files', ({ files }) => files],
  ['upsink_segment_bytes', 'The disk that they take', ({ bytes }) => bytes],
  ['upsink_segment_written_bytes_total', 'Bytes written to segments', ({ writtenBytes }) => writtenBytes],
  ['upsink_segment_compactions_total', 'Compactions', ({ compactions }) => compactions],
  ['upsink_segment_backlog_commits', 'Commits that are in no file yet', ({ unflushedCommits }) => unflushedCommits],
  ['upsink_segment_failed_shards', 'Shards whose segments have failed', ({ error }) => error !== undefined],
]

export const SEGMENT_CACHE_METRICS: readonly Metric<SegmentCachesStats>[] = [
  ['upsink_segment_open_files', 'Segment files that are open', ({ openFiles }) => openFiles],
  ['upsink_segment_recent_bytes', 'Memory of the changes that are in no file yet', ({ recentBytes }) => recentBytes],
]

export const MAP_METRICS: readonly Metric<MapStats>[] = [
  ['upsink_map_entries', 'Entries in memory', ({ entries }) => entries],
  ['upsink_map_puts_total', 'Entries written', ({ puts }) => puts],
  ['upsink_map_removes_total', 'Entries removed', ({ removes }) => removes],
  ['upsink_map_expirations_total', 'Entries that expired', ({ expirations }) => expirations],
  ['upsink_map_queries_total', 'Queries', ({ queries }) => queries],
  ['upsink_map_indexed_queries_total', 'Queries that used an index', ({ indexedQueries }) => indexedQueries],
]
