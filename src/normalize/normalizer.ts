import type { Change } from '../changelog/change.ts'
import { type KeyEncoder, keyJson } from '../changelog/key.ts'
import { describePosition } from '../changelog/message.ts'
import { overlay } from '../changelog/overlay.ts'
import type { Row } from '../changelog/row.ts'
import type { Catalog } from '../materializer/catalog.ts'
import type { Counters } from '../materializer/counters.ts'
import type { Materializer } from '../materializer/materializer.ts'
import type { Peers } from '../materializer/peers.ts'
import { provenanceAt } from '../materializer/provenance.ts'
import type { Step } from '../materializer/step.ts'
import type { Shard } from '../state/shard.ts'
import { Space, wholeSpace } from '../state/spaces.ts'
import { ByteWriter } from '../support/bytes.ts'
import { badData } from '../support/errors.ts'
import { Floors } from './floors.ts'
import { HeldMessages, type ResumedMessage } from './held-messages.ts'
import { HighMarks, type Novelty } from './high-marks.ts'
import { KeyChanges, type Move } from './key-changes.ts'
import { LastDelete } from './last-delete.ts'
import { Moves } from './moves.ts'
import { fillPlaceholders } from './placeholders.ts'
import { Projection } from './projection.ts'
import { SourceRows } from './source-rows.ts'
import { type PlanSettings, type TablePlan, TablePlans } from './table-plans.ts'
import { TombstoneTables } from './tombstone-tables.ts'

const NO_COLUMNS: readonly string[] = []

/**
 * Makes changes whole: turns each into adds and retractions of full rows with the sink's columns. It fills placeholders,
 * finds the row that a key-only delete means, and drops what a truncate has reached.
 * After each message the caller must `accept` or `revert` it.
 */
export class Normalizer {
  readonly floors: Floors
  readonly held: HeldMessages
  readonly moves: Moves
  readonly #peers: Peers | undefined
  readonly #shard: Shard
  readonly #catalog: Catalog
  readonly #materializer: Materializer
  readonly #counters: Counters
  readonly #projection: Projection
  readonly #plans: TablePlans
  readonly #highMarks: HighMarks
  readonly #sourceRows: SourceRows
  readonly #keyChanges: KeyChanges
  readonly #lastDelete: LastDelete
  readonly #id = new ByteWriter(64)
  readonly #onAccept: (() => void)[] = []
  // The change in hand.
  #partitionId = 0
  #steps: Step[] = []
  #resumed: ResumedMessage | undefined

  constructor(shard: Shard, settings: PlanSettings, catalog: Catalog, materializer: Materializer, counters: Counters) {
    this.#shard = shard
    this.#catalog = catalog
    this.#materializer = materializer
    this.#counters = counters
    this.#projection = new Projection(settings.table.columns)
    this.#plans = new TablePlans(settings, catalog, this.#projection, new TombstoneTables(shard.documents))
    this.floors = new Floors(shard.documents, catalog.tableCount)
    this.held = new HeldMessages(shard)
    this.#highMarks = new HighMarks(shard.documents)
    this.#sourceRows = new SourceRows(shard.slot())
    this.#keyChanges = new KeyChanges(shard)
    this.#peers = settings.peers
    this.moves = new Moves(this.#keyChanges, this.held, catalog, settings.peers)
    this.#lastDelete = new LastDelete(materializer)
  }

  /** Starts a message, whose steps go into `steps`. `resumed` is set for one that was held. */
  begin(partitionId: number, steps: Step[], resumed?: ResumedMessage): void {
    this.#partitionId = partitionId
    this.#steps = steps
    this.#resumed = resumed
  }

  /** Gives false if the change is a resumed one that has to wait on. */
  normalize(change: Change, changeIndex: number): boolean {
    const table = this.#plans.wantedTable(change, this.#partitionId)
    if (table === undefined) return this.#later(() => this.#counters.filteredChanges++)
    if (change.op === 'truncate') return this.#later(() => this.#truncate(table.name, change))
    // A tombstone says too little to settle the defaults by, and has nothing to delete before they are.
    if (change.op === 'tombstone' && (!this.#catalog.isSettled || this.#catalog.rules?.match === 'row')) return true
    const plan = this.#plans.of(table, change.sourceTimeMs)
    const image = change.row as Row
    const hasSourceKey = plan.sourceKey !== undefined && (plan.isKeyNamed || plan.sourceKey.isWholeIn(image))
    const isBehind =
      hasSourceKey &&
      !this.#resumed &&
      this.held.count > 0 &&
      this.held.isHolding(this.#idOf(image, change, plan).written())
    if (!isBehind && this.#resolve(change, plan, hasSourceKey)) return true
    if (this.#resumed) return false
    const id = this.#idOf(image, change, plan).copy()
    const held = { message: change.message, changeIndex, novelty: this.#novelty(change) }
    return this.#later(() => this.held.hold(id, held))
  }

  /** `last` is the message's last change, if it has any. */
  accept(last: Change | undefined): void {
    this.#sourceRows.accept()
    if (last?.position !== undefined) this.#highMarks.advance(this.#partitionId, last)
    if (this.#onAccept.length > 0) for (const effect of this.#onAccept.splice(0)) effect()
  }

  revert(): void {
    this.#sourceRows.revert()
    this.#onAccept.length = 0
  }

  /** Removes, a page at a time, what is kept here of rows that a truncate has reached. */
  async *sweepTruncated(): AsyncGenerator<void> {
    const slot = this.#shard.slot()
    for (const space of [Space.sourceRow, Space.movedRow, ...(this.#peers ? [Space.routedRow] : [])]) {
      yield* this.#shard.visit(wholeSpace(space), slot, () => {
        if (this.floors.isSweptAway(provenanceAt(slot.view, slot.start))) slot.remove()
      })
    }
  }

  #truncate(table: string, change: Change): void {
    const { position, sourceTimeMs } = change
    this.#materializer.flushWaiting(this.#shard.nowMs())
    this.floors.raise(this.#catalog.tableId(table), change)
    this.#peers?.tellAll({ kind: 'truncate', table, position, sourceTimeMs })
  }

  #later(effect: () => void): true {
    this.#onAccept.push(effect)
    return true
  }

  #novelty(change: Change): Novelty {
    return this.#resumed?.novelty ?? this.#highMarks.noveltyOf(this.#partitionId, change)
  }

  /** The table and the source key in an image. Good until the next call. */
  #idOf(image: Row, change: Change, plan: TablePlan): ByteWriter {
    this.#id.length = 0
    this.#id.varint(plan.id)
    ;(plan.sourceKey as KeyEncoder).write(image, change.table.types, this.#id)
    return this.#id
  }

  /** Gives false if the change must wait for the row of the key that it moved from. */
  #resolve(change: Change, plan: TablePlan, hasSourceKey: boolean): boolean {
    const isAdd = change.op === '+I' || change.op === '+U' || change.op === 'update'
    const isStale = this.floors.isUnder(plan.id, change)
    const usesSourceRows = hasSourceKey && plan.keepsSourceRows
    const missing = change.unavailable ? this.#projection.columns(change.unavailable) : NO_COLUMNS
    const isMove = hasSourceKey && change.otherKey !== undefined
    const movedRow = isMove && isAdd ? this.#arrive(change, plan, missing.length > 0 && !isStale) : undefined
    if (movedRow === 'not yet') return false
    if (isMove && !isAdd) this.#depart(change, plan, isStale)
    if (isStale) return this.#later(() => this.#counters.staleChanges++)
    this.floors.occupy(plan.id)
    const image = change.row as Row
    if (!isAdd) {
      if (hasSourceKey && change.op === '-D' && this.#novelty(change) === 'new') {
        this.#keyChanges.forget(this.#idOf(image, change, plan))
      }
      this.#retract(image, change, plan, usesSourceRows)
      return true
    }

    let row: Row | undefined = this.#projection.row(image)
    if (change.isPartial || missing.length > 0) {
      const last = isMove ? movedRow : this.#rowBefore(change, plan, usesSourceRows)
      row = this.#completed(row, missing, change, plan, last)
      if (!row) return this.#later(() => this.#counters.staleChanges++)
    }
    if (change.op === 'update' && !change.before && plan.rules.match === 'row') {
      throw badData(
        'the update has no old image, which match: row needs; match on the key, or have the source send whole old rows',
      )
    }
    if (usesSourceRows) this.#replaceSourceRow(row, change, plan)
    else if (change.before) this.#retractOldImage(change.before, change, plan)
    this.#steps.push({ isAdd: true, row, sourceRow: image, table: plan, change, isOnlyIfVisible: false })
    return true
  }

  #moveOf(change: Change, plan: TablePlan, isCreate: boolean): Move {
    const [own, other] = [change.row, change.otherKey].map((row) => this.#idOf(row as Row, change, plan).copy())
    const { position } = change
    return isCreate ? { from: other, to: own, position } : { from: own, to: other, position }
  }

  /** Takes the delete of a key change. */
  #depart(change: Change, plan: TablePlan, isStale: boolean): void {
    const move = this.#moveOf(change, plan, false)
    const novelty = this.#novelty(change)
    const oldRow = isStale ? undefined : this.#lastRow(change.row as Row, change, plan, plan.keepsSourceRows)
    this.#later(() =>
      this.moves.depart(move, oldRow, novelty === 'new' || (novelty === 'level' && oldRow !== undefined)),
    )
  }

  /** Takes the create of a key change, and gives the row that it moved from. */
  #arrive(change: Change, plan: TablePlan, needsOldRow: boolean): Row | undefined | 'not yet' {
    const move = this.#moveOf(change, plan, true)
    const novelty = this.#novelty(change)
    const { hasSeenDelete, oldRow } = this.#keyChanges.lookUp(move)
    // On one partition the delete comes first, at the same position, and may itself be held behind an earlier change.
    const isDeleteToCome =
      !hasSeenDelete && (novelty === 'new' || (novelty === 'level' && this.held.isHolding(move.from)))
    if (needsOldRow && !oldRow && isDeleteToCome && !this.#resumed?.isOverdue) return 'not yet'
    const partitionId = this.#partitionId
    this.#later(() => {
      this.moves.arrive(move, isDeleteToCome)
      if (needsOldRow && oldRow) this.#keyChanges.remember(move, oldRow, partitionId, plan.id, change)
    })
    return oldRow
  }

  /** The row that this image's source key had last. Under `row` old images are whole, so that is the image itself. */
  #lastRow(image: Row, change: Change, plan: TablePlan, usesSourceRows: boolean): Row | undefined {
    if (usesSourceRows) return this.#sourceRows.get(this.#idOf(image, change, plan))
    const row = this.#projection.row(image)
    if (plan.rules.match === 'row') return image === change.row && change.op !== '-D' ? undefined : row
    return this.#materializer.hasWholeKey(row, plan) ? this.#materializer.visibleRow(row, plan) : undefined
  }

  /** The row that an add continues. A key change that is sent again may find it only under the new key. */
  #rowBefore(change: Change, plan: TablePlan, usesSourceRows: boolean): Row | undefined {
    const { before } = change
    const hasOldKey = before !== undefined && (plan.sourceKey?.isWholeIn(before) ?? true)
    const oldRow = hasOldKey ? this.#lastRow(before, change, plan, usesSourceRows) : undefined
    return (
      (hasOldKey ? this.#movedWithin(change, plan, oldRow) : undefined) ??
      oldRow ??
      this.#lastRow(change.row as Row, change, plan, usesSourceRows) ??
      this.#lastDelete.rowBefore(plan.id, change)
    )
  }

  /** Takes an update that may change its source key. If it is sent again, gives the row that it moved the first time. */
  #movedWithin(change: Change, plan: TablePlan, oldRow: Row | undefined): Row | undefined {
    if (!change.position || !plan.sourceKey?.isWholeIn(change.row as Row)) return undefined
    const [from, to] = [change.before, change.row].map((image) => this.#idOf(image as Row, change, plan).copy())
    if (from.equals(to)) return undefined
    const [move, partitionId] = [{ from, to, position: change.position }, this.#partitionId]
    const remembered = this.#keyChanges.remembered(move)
    if (remembered || this.#novelty(change) === 'resent') return remembered
    this.#later(() => {
      this.#keyChanges.forget(this.#idOf(change.before as Row, change, plan))
      if (oldRow) this.#keyChanges.remember(move, oldRow, partitionId, plan.id, change)
    })
    return undefined
  }

  /** Gives undefined for a resent change that can no longer be filled: later changes have done its work. */
  #completed(
    row: Row,
    missing: readonly string[],
    change: Change,
    plan: TablePlan,
    last: Row | undefined,
  ): Row | undefined {
    const { before } = change
    const whole = change.isPartial && last ? overlay(last, row) : row
    if (missing.length === 0) {
      return last || this.#materializer.hasWholeKey(row, plan) || this.#novelty(change) !== 'resent' ? whole : undefined
    }
    const oldImage = before && this.#projection.row(before)
    const filled =
      plan.rules.match === 'row'
        ? fillPlaceholders(whole, missing, undefined, [last, oldImage])
        : fillPlaceholders(whole, missing, last, [oldImage])
    if (filled || this.#novelty(change) === 'resent') return filled
    const cause = change.otherKey
      ? 'the key that it moved from has no stored row'
      : 'no earlier row is stored to fill it from'
    throw badData(`the row holds a placeholder for an unchanged value in ${JSON.stringify(missing)}, and ${cause}`)
  }

  #retract(image: Row, change: Change, plan: TablePlan, usesSourceRows: boolean): void {
    const { position } = change
    if (!usesSourceRows) {
      const row = this.#projection.row(image)
      this.#pushRetraction(row, image, change, plan)
      if (position && plan.rules.match === 'row') this.#lastDelete.note(plan.id, position, row)
      else if (position) this.#lastDelete.noteRetraction(plan.id, position, row)
      return
    }
    const stored = this.#retractSourceRow(image, change, plan)
    if (position) this.#lastDelete.note(plan.id, position, stored)
    if (!stored && change.op !== 'tombstone') {
      if (plan.isImageSafe && this.#retractOldImage(image, change, plan)) return
      const { origin, offset } = change.message
      const sourceKey = plan.sourceKey as KeyEncoder
      const { types } = change.table
      const describeKey = (): string => keyJson({ key: sourceKey.columns, types }, sourceKey.encode(image, types))
      this.#later(() =>
        this.#materializer.unmatched.noteUnknownSourceKey(
          describeKey,
          () => describePosition(origin, offset),
          this.#shard.nowMs(),
        ),
      )
    }
  }

  #replaceSourceRow(row: Row, change: Change, plan: TablePlan): void {
    const [image, { before }] = [change.row as Row, change]
    const hasOldKey = before !== undefined && (plan.sourceKey as KeyEncoder).isWholeIn(before)
    // Where the update changed the source key, each of the two may have a row; otherwise the second finds none.
    const foundOld = hasOldKey && this.#retractSourceRow(before, change, plan)
    const foundOwn = this.#retractSourceRow(image, change, plan)
    if (hasOldKey && !foundOld && !foundOwn && plan.isImageSafe) this.#retractOldImage(before, change, plan)
    this.#sourceRows.put(this.#idOf(image, change, plan), row, this.#partitionId, plan.id, change)
  }

  /** Gives the row that the image's source key had, if any. */
  #retractSourceRow(image: Row, change: Change, plan: TablePlan): Row | undefined {
    const id = this.#idOf(image, change, plan)
    const stored = this.#sourceRows.get(id)
    if (!stored) return undefined
    this.#sourceRows.remove(id)
    this.#pushRetraction(stored, image, change, plan, plan.sharesKeys)
    return stored
  }

  /** An old image with no key in it is filler, unless old images are meant to be whole. */
  #retractOldImage(image: Row, change: Change, plan: TablePlan): boolean {
    const row = this.#projection.row(image)
    if (plan.rules.match !== 'row' && !this.#materializer.hasWholeKey(row, plan)) return false
    this.#pushRetraction(row, image, change, plan)
    return true
  }

  #pushRetraction(row: Row, sourceRow: Row, change: Change, table: TablePlan, isOnlyIfVisible = false): void {
    this.#steps.push({ isAdd: false, row, sourceRow, table, change, isOnlyIfVisible })
  }
}
