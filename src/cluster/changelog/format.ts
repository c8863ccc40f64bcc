// A shard's changelog, version 1, is its partition of a compacted topic. Each transaction holds, with no other writer's
// records between them, a summary and then any number of the rest. Numbers in keys are big-endian.
//
//             key                          value
//   summary   F0                           a `Summary` as JSON
//   record    the state record's own       its value, or a tombstone
//   link      F1 | u32 number | the key    a patch (patch.ts) to the value that the record and its earlier links give
//   entry     F2 | u48 number              the next bytes of a commit's net changes
//
// A large record is written as links on what the changelog has already, so that a change costs what it changes. Once
// they add up to the record's own size it is written whole again, and they get tombstones. Compaction may leave old
// links without their record, but only before the record's last whole value, which puts right whatever they made of it.
//
// An entry's one header, "commit", holds its commit's sequence and time as f64 LE. Entries get tombstones once every destination has their commit.

import type { Progress } from '../../outbox/ledger.ts'
import type { Identity } from '../../state/identity.ts'
import { ordinal } from '../../state/spaces.ts'
import { UpsinkError } from '../../support/errors.ts'

export const VERSION = 1
export const TAG = { summary: 0xf0, link: 0xf1, entry: 0xf2 } as const
export const SUMMARY_KEY = Buffer.of(TAG.summary)
export const LINK_KEY_HEADER_BYTES = 5

type Lineage = Pick<Identity, 'stateId' | 'isRebuilt'>

/** All that a shard's next owner must know beside its records. */
export interface Summary extends Lineage {
  readonly v: typeof VERSION
  /** How many owners it has had. */
  readonly epoch: number
  /** The last commit, with this transaction's, and its time. */
  readonly sequence: number
  readonly timeMs: number
  /** How many commits this transaction holds. With none, it only has news for the rest of the summary. */
  readonly commits: number
  /** How many records follow in this transaction. */
  readonly records: number
  readonly writtenAtMs: number
  /** No destination needs the commits up to this one. */
  readonly floor: number
  /** The entries that have no tombstone run from the first number up to the second. */
  readonly entries: readonly [from: number, to: number]
  /** While the shard keeps the rows that the state before a rebuild left: their key, and where they were left. */
  readonly left?: { readonly key: readonly string[]; readonly destinations: readonly string[] } | undefined
  /** By destination. */
  readonly ledgers: Readonly<Record<string, Progress>>
}

/** Where a replica stands: after the transaction of this summary. */
export interface Bookmark {
  readonly summary: Summary
  readonly nextOffset: number
  readonly topicId: string
}

export function firstSummary(lineage: Lineage, nowMs: number): Summary {
  const counts = { epoch: 0, sequence: 0, timeMs: 0, commits: 0, records: 0, floor: 0 }
  return { v: VERSION, ...lineage, ...counts, writtenAtMs: nowMs, entries: [0, 0], ledgers: {} }
}

/** A copy counts its own openings, and is otherwise the state that the changelog names. */
export function withIdentityOf({ stateId, isRebuilt }: Summary, own: Identity): Identity {
  return { ...own, stateId, isRebuilt }
}

export function parseSummary(text: string, place: string): Summary {
  let summary: Partial<Summary> | null = null
  try {
    summary = JSON.parse(text)
  } catch {}
  if (summary?.v === VERSION) return summary as Summary
  throw new UpsinkError('SOURCE', `${place} was not written by this version of upsink. Use the version that wrote it.`)
}

export function encodeBookmark(bookmark: Bookmark): Buffer {
  return Buffer.from(JSON.stringify(bookmark))
}

export function decodeBookmark(bytes: Buffer | undefined): Bookmark | undefined {
  return bytes && JSON.parse(bytes.toString())
}

export function linkKey(number: number, key: Buffer): Buffer {
  const header = Buffer.alloc(LINK_KEY_HEADER_BYTES, TAG.link)
  header.writeUInt32BE(number, 1)
  return Buffer.concat([header, key])
}

export function entryKey(number: number): Buffer {
  return Buffer.concat([Buffer.of(TAG.entry), ordinal(number)])
}
