import {
  type BatchWriter,
  type SealedBatch,
  type Span,
  spanOf,
} from '../../../connectors/kafka/records/batch-writer.ts'
import type { Progress } from '../../outbox/ledger.ts'
import type { Commit } from '../../state/commit.ts'
import { RecordCursor } from '../../state/committed-records.ts'
import type { Committer } from '../../state/committer.ts'
import type { LargeEdits } from '../../state/large-edits.ts'
import type { Shard } from '../../state/shard.ts'
import type { ByteWriter } from '../../support/bytes.ts'
import type { RoutedRecord } from '../routing/sharding.ts'
import type { ChangelogOutlet } from './contracts.ts'
import { Entries } from './entries.ts'
import { encodeBookmark, SUMMARY_KEY, type Summary } from './format.ts'
import { type ChangelogRecord, LARGE_FROM_BYTES, LargeRecords } from './large-records.ts'

export interface WriterOptions {
  readonly shard: Shard
  readonly outlet: ChangelogOutlet
  /** The changelog's last, with the new owner's epoch. */
  readonly summary: Summary
  /** Resolves once this process is sure that it owns the shard. */
  whenSure(): Promise<void>
  takeRouted(): readonly RoutedRecord[]
}

/** Puts each of a shard's commits, and its destinations' progress, into its changelog: a transaction each, in order. */
export class ChangelogWriter implements Committer {
  readonly #options: WriterOptions
  readonly #large: LargeRecords
  readonly #entries: Entries
  #largeRecords: ChangelogRecord[] = []
  #summary: Summary
  #released = 0
  /** It stays rejected after a failure, since no transaction may follow one that is lost. */
  #last: Promise<unknown> = Promise.resolve()

  constructor(options: WriterOptions) {
    this.#options = options
    this.#summary = options.summary
    this.#large = new LargeRecords(options.shard.slot(), options.outlet.pieceBytes)
    this.#entries = new Entries(options.summary, options.outlet.pieceBytes)
  }

  get largeEdits(): LargeEdits {
    return this.#large.edits
  }

  /** As of the last transaction that was begun. */
  get summary(): Summary {
    return this.#summary
  }

  beforeSeal(): void {
    this.#largeRecords = this.#large.take()
  }

  commit(parts: readonly Commit[]): Promise<Buffer> {
    const { sequence, timeMs } = parts[parts.length - 1]
    this.#summary = { ...this.#summary, sequence, timeMs }
    return this.#write(parts, this.#largeRecords.splice(0), this.#options.takeRouted())
  }

  /** Makes the summary durable, with these destinations' progress. */
  async note(ledgers: Readonly<Record<string, Progress>> = {}, news?: Pick<Summary, 'left'>): Promise<void> {
    this.#summary = { ...this.#summary, ...news, ledgers: { ...this.#summary.ledgers, ...ledgers } }
    await this.#write([], [], [])
  }

  /** Says that no destination needs the commits up to this one. The next transaction takes their entries back. */
  release(sequence: number): void {
    this.#released = sequence
  }

  #write(
    parts: readonly Commit[],
    large: readonly ChangelogRecord[],
    routed: readonly RoutedRecord[],
  ): Promise<Buffer> {
    const bookmark = this.#writeAfter(this.#last, parts, large, routed)
    this.#last = bookmark
    return bookmark
  }

  /** The transaction is put together at once, while the summary is that of this commit. */
  async #writeAfter(
    earlier: Promise<unknown>,
    parts: readonly Commit[],
    large: readonly ChangelogRecord[],
    routed: readonly RoutedRecord[],
  ): Promise<Buffer> {
    const { outlet, shard, whenSure } = this.#options
    const floor = Math.max(this.#summary.floor, this.#released)
    // New buffers of this size would have the collector run all the time.
    const pieces = shard.pieces()
    const allocate = (bytes: number): ByteWriter => pieces.allocate(bytes)
    const expectedBytes = parts.reduce((sum, part) => sum + part.records.length + part.changes.length, 1024)
    const body = outlet.newBatches(expectedBytes, allocate)
    add(body, this.#entries.tombstonesUpTo(floor))
    for (const part of parts) addSmallRecords(body, part.records)
    add(body, large)
    for (const part of parts) add(body, this.#entries.recordsOf(part))
    const batches = body.finish()
    const records = batches.reduce((sum, { count }) => sum + count, 0)
    const news = { commits: parts.length, records, floor, entries: this.#entries.range, writtenAtMs: shard.nowMs() }
    const summary = { ...this.#summary, ...news }
    this.#summary = summary
    const changelog = [...summaryBatches(outlet, summary), ...batches]
    await earlier
    await whenSure()
    const nextOffset = await outlet.commit({ changelog, routed, allocate })
    pieces.clear()
    return encodeBookmark({ summary, nextOffset, topicId: outlet.topicId })
  }
}

function summaryBatches(outlet: ChangelogOutlet, summary: Summary): SealedBatch[] {
  const batches = outlet.newBatches(2048)
  add(batches, [[SUMMARY_KEY, Buffer.from(JSON.stringify(summary))]])
  return batches.finish()
}

function add(batches: BatchWriter, records: readonly ChangelogRecord[]): void {
  for (const [key, value, headers] of records) batches.add(spanOf(key), value && spanOf(value), headers)
}

function addSmallRecords(batches: BatchWriter, records: Buffer): void {
  const cursor = new RecordCursor(records)
  const key: Span = { view: cursor.view, start: 0, end: 0 }
  const value: Span = { view: cursor.view, start: 0, end: 0 }
  while (cursor.next()) {
    if (cursor.end - cursor.keyEnd >= LARGE_FROM_BYTES) continue
    key.start = cursor.keyStart
    key.end = cursor.keyEnd
    value.start = cursor.keyEnd
    value.end = cursor.end
    batches.add(key, cursor.isRemoved ? undefined : value)
  }
}
