import type { Logger } from 'pino'
import { Histories } from '../../strategies/histories.ts'
import { strategyFor } from '../../strategies/index.ts'
import type { Op } from '../changelog/change.ts'
import { NO_TYPES } from '../changelog/columns.ts'
import type { Row } from '../changelog/row.ts'
import { RowBuilder } from '../changelog/row-builder.ts'
import type { Shard } from '../state/shard.ts'
import { viewOf } from '../support/bytes.ts'
import type { Catalog, Rules } from './catalog.ts'
import type { Counters } from './counters.ts'
import { EntryEncoder } from './entry-encoder.ts'
import { NetChangeRecorder } from './net-change-recorder.ts'
import { type Provenance, provenanceAt } from './provenance.ts'
import { provenanceStart, RowEntry, rowEnd, rowStart } from './row-entry.ts'
import type { TableSettings } from './settings.ts'
import type { SinkTable, Step } from './step.ts'
import { UnmatchedLog } from './unmatched-log.ts'
import { WAIT_MS, WaitingRetractions } from './waiting-retractions.ts'

/** Enough entries for their waits on memory to overlap, and few enough to stay in the processor's cache. */
const QUEUE_LENGTH = 60
const hashes = new Int32Array(2 * QUEUE_LENGTH)

/** Hears each change that the materializer emits. The bytes are good only during the call. */
export type EmitListener = (op: Op, row: DataView, start: number, end: number) => void

/**
 * Applies adds and retractions to the histories, one message at a time. `prepare` does all that bad data can fail and
 * changes nothing; `accept` then queues the message, and cannot fail on the data.
 */
export class Materializer {
  readonly histories: Histories
  readonly netChanges: NetChangeRecorder
  readonly unmatched: UnmatchedLog
  readonly waiting: WaitingRetractions
  onEmit: EmitListener | undefined
  readonly #shard: Shard
  readonly #settings: TableSettings
  readonly #catalog: Catalog
  readonly #counters: Counters
  readonly #entries: RowEntry[] = []
  readonly #copies = new RowBuilder()
  #encoder: EntryEncoder | undefined
  /** How many of the entries are accepted and not yet applied. */
  #queued = 0
  #nowMs = 0
  #watchedRetraction: Row | undefined
  #watchedRow: Row | undefined

  constructor(shard: Shard, settings: TableSettings, catalog: Catalog, counters: Counters, log: Logger) {
    this.#shard = shard
    this.#settings = settings
    this.#catalog = catalog
    this.#counters = counters
    this.histories = new Histories(() => shard.slot(), strategyFor(settings.strategy), settings.ttlMs, counters)
    this.netChanges = new NetChangeRecorder(shard, this.histories)
    this.unmatched = new UnmatchedLog(catalog, counters, log)
    this.waiting = new WaitingRetractions(shard.documents, (entry) =>
      this.#encoderFor(catalog.rules as Rules).finish(entry, catalog.shape?.types ?? NO_TYPES),
    )
    shard.writeNetChanges = (out) => this.netChanges.drainTo(out)
  }

  #encoderFor(rules: Rules): EntryEncoder {
    if (this.#encoder?.rules !== rules) this.#encoder = new EntryEncoder(rules, this.#settings.columns.unmatched)
    return this.#encoder
  }

  prepare(steps: readonly Step[], partitionId: number): void {
    for (let i = 0; i < steps.length; i++) {
      if (this.#queued + i === this.#entries.length) this.#entries.push(new RowEntry(steps[i].row))
      this.#encoderFor(steps[i].table.rules).fill(this.#entries[this.#queued + i], steps[i], partitionId)
    }
  }

  /** With `mayWait`, a last retraction that could be half an update waits for the partition's next message. */
  accept(
    steps: readonly Step[],
    partitionId: number,
    nowMs: number,
    mayWait: boolean,
    ttlMs: number | undefined,
  ): void {
    const entries = this.#entries
    const first = this.#queued
    if (steps.length > 0 && !this.#catalog.isSettled) this.#catalog.settle(steps[0].table.rules, entries[first].key())
    for (let i = 0; i < steps.length; i++) {
      const { isAdd, change } = steps[i]
      const entry = entries[first + i]
      const next = i + 1 < steps.length ? steps[i + 1] : undefined
      entry.partitionId = partitionId
      entry.ttlMs = ttlMs
      if (isAdd) {
        entry.action = 'add'
      } else if (next?.isAdd && next.change === change && entry.isSameAs(entries[first + i + 1])) {
        entry.action = 'nothing'
        entries[first + i + 1].replaces = true
      } else if (mayWait && !next && (change.op === '-U' || change.mayPrecedeAdd)) {
        entry.action = change.op === '-U' ? 'wait for +U' : 'wait for an add'
      } else {
        entry.action = change.op === 'tombstone' ? 'retract if there' : 'retract'
      }
    }
    this.#queued += steps.length
    this.#nowMs = nowMs
    if (this.#queued >= QUEUE_LENGTH) this.flush()
  }

  /** Applies what has been accepted. It must come before any await, and before anyone reads the histories. */
  flush(): void {
    const entries = this.#entries
    const count = this.#queued
    const nowMs = this.#nowMs
    this.#queued = 0
    const warmed = Math.min(count, hashes.length)
    for (let i = 0; i < warmed; i++) hashes[i] = entries[i].keyHash
    this.#shard.warmUp(hashes, warmed)
    for (let i = 0; i < count; i++) {
      const entry = entries[i]
      const { action } = entry
      if (this.waiting.count > 0) this.retractAll(this.waiting.takeBefore(entry), nowMs)
      if (action === 'add') this.#add(entry, nowMs)
      else if (action === 'retract' || action === 'retract if there') this.#retract(entry, nowMs)
      else if (action !== 'nothing') {
        entries[i] = new RowEntry(entry.row)
        this.waiting.add(entry, nowMs + (action === 'wait for +U' ? WAIT_MS.updateBefore : WAIT_MS.delete))
      }
    }
    if (entries.length > 8 * QUEUE_LENGTH) entries.length = QUEUE_LENGTH
  }

  retractAll(entries: readonly RowEntry[], nowMs: number): void {
    for (const entry of entries) this.#retract(entry, nowMs)
  }

  #add(entry: RowEntry, nowMs: number): void {
    const { histories } = this
    histories.head.openHashed(entry.parts.view, 0, entry.keyEnd, entry.keyHash)
    const isNew = histories.size === 0
    this.netChanges.beforeChange()
    histories.add(entry, nowMs)
    this.netChanges.afterChange()
    this.#counters.adds++
    if (entry.ttlMs !== undefined) this.netChanges.setTtl(entry.ttlMs)
    this.#emit(isNew ? '+I' : '+U', entry.row.view, entry.row.start, entry.row.end)
  }

  #retract(entry: RowEntry, nowMs: number): void {
    const { histories } = this
    histories.head.openHashed(entry.parts.view, 0, entry.keyEnd, entry.keyHash)
    if (entry.row === this.#watchedRetraction) this.#watchedRow = this.#copyOfNewest()
    this.netChanges.beforeChange()
    const retracted = histories.retract(entry, nowMs)
    this.netChanges.afterChange()
    if (retracted === 'nothing') {
      if (entry.action !== 'retract if there') this.unmatched.note(entry, histories, nowMs)
      return
    }
    this.#counters.retractions++
    if (retracted === 'a hidden row') return
    if (entry.ttlMs !== undefined) this.netChanges.setTtl(entry.ttlMs)
    this.#emitAfterLosing(entry.row.view, entry.row.start, entry.row.end)
  }

  /** Emits for an open history whose newest row has gone. */
  #emitAfterLosing(view: DataView, start: number, end: number): void {
    const newest = this.histories.newest()
    if (newest) this.#emit('+U', newest.view, rowStart(newest.view, newest.at), rowEnd(newest.view, newest.at))
    else this.#emit('-D', view, start, end)
  }

  #emit(op: Op, view: DataView, start: number, end: number): void {
    if (op === '+I') this.#counters.rows++
    else if (op === '-D') this.#counters.rows--
    this.onEmit?.(op, view, start, end)
  }

  /** Drops the open history's rows that `ttl` has reached. */
  expireOpen(nowMs: number): void {
    if (this.histories.size < 2) return
    this.netChanges.beforeChange()
    this.histories.expire(nowMs)
    this.netChanges.afterChange()
  }

  /** Drops the open history's rows that a truncate has reached. */
  truncateOpen(isGone: (provenance: Provenance) => boolean, nowMs: number): void {
    const all = this.histories.entries()
    const kept = all.filter(({ entry }) => !isGone(provenanceAt(viewOf(entry), provenanceStart(viewOf(entry), 0))))
    if (kept.length === all.length) return
    this.netChanges.beforeChange()
    this.histories.keepOnly(kept, nowMs)
    this.netChanges.afterChange()
    this.#counters.truncatedRows += all.length - kept.length
    if (kept.at(-1) === all.at(-1)) return
    const lost = viewOf(all[all.length - 1].entry)
    this.#emitAfterLosing(lost, rowStart(lost, 0), rowEnd(lost, 0))
  }

  hasWholeKey(row: Row, table: SinkTable): boolean {
    return this.#encoderFor(table.rules).key.isWholeIn(row)
  }

  /** A copy of the visible row under this row's key. */
  visibleRow(row: Row, table: SinkTable): Row | undefined {
    this.flush()
    const key = this.#encoderFor(table.rules).key.encode(row, table.types)
    this.histories.open(viewOf(key), 0, key.length)
    return this.#copyOfNewest()
  }

  /** Keeps the row that is visible when this retraction is applied. Unlike `visibleRow`, it lets the queue fill. */
  watch(retraction: Row): void {
    this.#watchedRetraction = retraction
    this.#watchedRow = undefined
  }

  watchedRow(): Row | undefined {
    this.flush()
    return this.#watchedRow
  }

  #copyOfNewest(): Row | undefined {
    const newest = this.histories.newest()
    return newest && this.#copies.copy(newest.view, rowStart(newest.view, newest.at), rowEnd(newest.view, newest.at))
  }
}
