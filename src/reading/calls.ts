import type { TableRow } from '../outbox/host.ts'
import type { Difference } from '../outbox/outbox.ts'
import type { DeadLetter } from '../pipeline/dead-letters.ts'
import type { ScanRange } from '../pipeline/table-reader.ts'
import type { RowDifference as DiffRow } from '../segments/index.ts'
import type { KeyFacts } from '../service/key-values.ts'
import type { ChangePlace, ShardCommit } from './change-log.ts'

export interface RowQuery extends ScanRange {
  readonly asOfMs?: number | undefined
  /** A text filter. */
  readonly where?: string | undefined
}

export interface DiffQuery extends ScanRange {
  readonly sinceMs: number
  readonly untilMs?: number | undefined
}

export type { DiffRow }

/** What can be asked of one shard, with what, and the answer. All of it is plain data, so that it can be forwarded. */
export interface Questions {
  keyFacts: [undefined, KeyFacts | undefined]
  get: [{ key: Buffer; asOfMs?: number | undefined }, Buffer | undefined]
  size: [undefined, number]
  explain: [{ key: Buffer; limit?: number | undefined }, { json: string; isBlank: boolean }]
  delivered: [string | undefined, unknown]
  setPaused: [{ destination: string | undefined; isPaused: boolean }, unknown]
  /** Gives the position that the shard was stopped at, and skips it if it is this one. */
  skip: [string, string | undefined]
  clearDeadLetters: [number, unknown]
  resync: [string, unknown]
  rewriteSegments: [undefined, unknown]
}

/** What can be streamed from several shards of one instance, with what, and each item. */
export interface Streams {
  rows: [RowQuery, readonly TableRow[]]
  diff: [DiffQuery, readonly DiffRow[]]
  /** Given a place for each shard of the sink. A shard's first commit has no changes, and says where it starts. */
  changes: [readonly (ChangePlace | undefined)[], ShardCommit & { readonly shard: number }]
  deadLetters: [undefined, DeadLetter]
  verify: [string, Difference]
}

/** One instance's part of one sink. A call fails with UNAVAILABLE if a shard is not there, or goes. */
export interface Calls {
  ask<Name extends keyof Questions>(name: Name, shard: number, given: Questions[Name][0]): Promise<Questions[Name][1]>
  stream<Name extends keyof Streams>(
    name: Name,
    shards: readonly number[],
    given: Streams[Name][0],
    signal?: AbortSignal,
  ): AsyncIterable<Streams[Name][1]>
}

/** These are reads of rows, which a standby may answer. The rest need the owner. */
export const READS: ReadonlySet<keyof Questions | keyof Streams> = new Set([
  'keyFacts',
  'get',
  'size',
  'explain',
  'rows',
  'diff',
])
