import type { Logger } from 'pino'
import { Histories } from '../../strategies/histories.ts'
import { strategyFor } from '../../strategies/index.ts'
import type { Op } from '../changelog/change.ts'
import { NO_TYPES } from '../changelog/columns.ts'
import type { Row } from '../changelog/row.ts'
import { RowBuilder } from '../changelog/row-builder.ts'
import type { Shard } from '../state/shard.ts'
import { viewOf } from '../support/bytes.ts'
import { type Catalog, type Rules, type Settlement, settlementOf } from './catalog.ts'
import type { Counters } from './counters.ts'
import { EntryEncoder } from './entry-encoder.ts'
import { NetChangeRecorder } from './net-change-recorder.ts'
import type { Peers } from './peers.ts'
import { type Provenance, provenanceAt } from './provenance.ts'
import { RoutedRows } from './routed-rows.ts'
import { HERE, provenanceStart, RowEntry, rowEnd, rowStart } from './row-entry.ts'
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
  /** Whether the listener lets retractions wait, as they do without one. Only each key's changes are then in order. */
  mayEmitLate = false
  readonly #shard: Shard
  readonly #settings: TableSettings
  readonly #catalog: Catalog
  readonly #counters: Counters
  readonly #peers: Peers | undefined
  readonly #routedRows: RoutedRows
  readonly #entries: RowEntry[] = []
  readonly #copies = new RowBuilder()
  #encoder: EntryEncoder | undefined
  /** How many of the entries are accepted and not yet applied. */
  #queued = 0
  #nowMs = 0
  #watchedRetraction: Row | undefined
  #watchedRow: Row | undefined

  constructor(shard: Shard, settings: TableSettings, catalog: Catalog, counters: Counters, log: Logger, peers?: Peers) {
    this.#peers = peers
    this.#routedRows = new RoutedRows(shard.slot())
    this.#shard = shard
    this.#settings = settings
    this.#catalog = catalog
    this.#counters = counters
    this.histories = new Histories(() => shard.slot(), strategyFor(settings.strategy), settings.ttlMs, counters)
    this.netChanges = new NetChangeRecorder(shard, this.histories)
    this.unmatched = new UnmatchedLog(shard, catalog, counters, log)
    this.waiting = new WaitingRetractions(shard.documents, (entry, row) => {
      this.#encoderFor(catalog.rules as Rules).finish(entry, row, catalog.shape?.types ?? NO_TYPES)
      entry.owner = this.#ownerOf(entry)
      entry.isNeededToFill = true
    })
    shard.writeNetChanges = (out) => this.netChanges.drainTo(out)
  }

  #encoderFor(rules: Rules): EntryEncoder {
    if (this.#encoder?.rules !== rules) this.#encoder = new EntryEncoder(rules, this.#settings.columns.unmatched)
    return this.#encoder
  }

  prepare(steps: readonly Step[], partitionId: number): void {
    for (let i = 0; i < steps.length; i++) {
      if (this.#queued + i === this.#entries.length) this.#entries.push(new RowEntry())
      this.#encoderFor(steps[i].table.rules).fill(this.#entries[this.#queued + i], steps[i], partitionId)
    }
  }

  /** What the prepared steps would settle, as the sink's first. */
  settlementBy(steps: readonly Step[]): Settlement {
    return settlementOf(steps[0].table.rules, this.#entries[this.#queued].key())
  }

  #ownerOf({ parts, keyEnd }: RowEntry): number {
    return this.#peers === undefined ? HERE : this.#peers.ownerOf(parts.bytes, parts.view, 1, keyEnd)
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
    for (let i = 0; i < steps.length; i++) {
      const { isAdd, change, isOnlyIfVisible } = steps[i]
      const entry = entries[first + i]
      const next = i + 1 < steps.length ? steps[i + 1] : undefined
      entry.partitionId = partitionId
      entry.ttlMs = ttlMs
      entry.owner = this.#ownerOf(entry)
      if (isAdd) {
        entry.action = 'add'
      } else if (next?.isAdd && next.change === change && entry.isSameAs(entries[first + i + 1])) {
        entry.action = 'nothing'
        entries[first + i + 1].replaces = true
      } else if (isOnlyIfVisible) {
        entry.action = 'retract if visible'
      } else if (mayWait && !next && (change.op === '-U' || change.mayPrecedeAdd)) {
        entry.action = change.op === '-U' ? 'wait for +U' : 'wait for an add'
      } else {
        entry.action = change.op === 'tombstone' ? 'retract if there' : 'retract'
      }
    }
    this.#enqueue(steps.length, nowMs)
  }

  /** The entry to fill for `acceptRouted`. */
  spareEntry(): RowEntry {
    if (this.#queued === this.#entries.length) this.#entries.push(new RowEntry())
    return this.#entries[this.#queued]
  }

  /** Queues the spare entry, which another shard has prepared. */
  acceptRouted(entry: RowEntry, nowMs: number): void {
    const { rules, shape } = this.#catalog
    this.#encoderFor(rules as Rules).finishRouted(entry, shape?.types ?? NO_TYPES)
    entry.owner = HERE
    this.#enqueue(1, nowMs)
  }

  #enqueue(count: number, nowMs: number): void {
    this.#queued += count
    this.#nowMs = nowMs
    if (this.#queued >= QUEUE_LENGTH) this.flush()
  }

  /** Applies what has been accepted. It must come before any await, and before anyone reads the histories. */
  flush(): void {
    const entries = this.#entries
    const count = this.#queued
    const nowMs = this.#nowMs
    this.#queued = 0
    let warmed = 0
    for (let i = 0; i < count && warmed < hashes.length; i++)
      if (entries[i].owner === HERE) hashes[warmed++] = entries[i].keyHash
    this.#shard.warmUp(hashes, warmed)
    for (let i = 0; i < count; i++) {
      const entry = entries[i]
      const { action } = entry
      if (this.waiting.count > 0) this.retractAll(this.waiting.takeBefore(entry), nowMs)
      if (action === 'wait for +U' || action === 'wait for an add') {
        entries[i] = new RowEntry()
        this.waiting.add(entry, nowMs + (action === 'wait for +U' ? WAIT_MS.updateBefore : WAIT_MS.delete))
      } else if (action !== 'nothing') this.#apply(entry, nowMs)
    }
    if (entries.length > 8 * QUEUE_LENGTH) entries.length = QUEUE_LENGTH
  }

  retractAll(entries: readonly RowEntry[], nowMs: number): void {
    for (const entry of entries) this.#apply(entry, nowMs)
  }

  /** Applies all that has been accepted, and lets no retraction wait on. */
  flushWaiting(nowMs: number): void {
    this.flush()
    this.retractAll(
      this.waiting.take(() => true),
      nowMs,
    )
  }

  #apply(entry: RowEntry, nowMs: number): void {
    if (entry.owner !== HERE) this.#send(entry)
    else if (entry.action === 'add') this.#add(entry, nowMs)
    else this.#retract(entry, nowMs)
  }

  #send(entry: RowEntry): void {
    if (entry.row === this.#watchedRetraction)
      this.#watchedRow = this.#routedRows.get(entry.parts.view, 1, entry.keyEnd)
    if (entry.isNeededToFill) this.#routedRows.follow(entry)
    this.#peers?.send(entry)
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
    if (entry.action === 'retract if visible') {
      const newest = histories.newest()
      if (!newest || !entry.hasRowOf(newest.view, newest.at)) return
    }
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

  /** A copy of the visible row under this row's key; of another shard's key, the last that was sent there. */
  visibleRow(row: Row, table: SinkTable): Row | undefined {
    this.flush()
    const key = this.#encoderFor(table.rules).key.encode(row, table.types)
    const view = viewOf(key)
    if (this.#peers && this.#peers.ownerOf(key, view, 0, key.length) !== HERE)
      return this.#routedRows.get(view, 0, key.length)
    this.histories.open(view, 0, key.length)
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
