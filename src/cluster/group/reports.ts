// Owners copy their shards' positions to the consumer group: for lag tools, and so that any instance can tell how far
// the whole sink is without asking another. The metadata of each offset is, in version 1, "upsink-shard:1:" and a
// `Report` as JSON.

import type { StoredOffset } from '../../../connectors/kafka/reading/group-session.ts'
import type { ErrorCode } from '../../support/errors.ts'

const TAG = 'upsink-shard:1:'

export interface Report {
  /** The id of the changelog topic that holds the state which got this far. */
  readonly changelog: string
  /** Nothing before this offset is held, or waits for the other half of its update. */
  readonly settled: number
  /** Only with the shard's partition of the repartition topic. */
  readonly shard?: ShardReport | undefined
}

export interface ShardReport {
  /** The owner's incarnation. */
  readonly by: string
  /** The last durable commit, and the last that every destination has. */
  readonly sequence: number
  readonly delivered: number
  /** What has stopped the shard, and what has stopped one of its destinations. */
  readonly error?: ReportedError | undefined
  readonly destinationError?: ReportedError | undefined
}

export interface ReportedError {
  readonly code: ErrorCode
  readonly message: string
}

export function encodeReport(report: Report): string {
  return TAG + JSON.stringify(report)
}

/** Undefined for an offset that no cluster stored. */
export function reportIn({ metadata }: StoredOffset): Report | undefined {
  return metadata.startsWith(TAG) ? JSON.parse(metadata.slice(TAG.length)) : undefined
}
