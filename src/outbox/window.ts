import type { TableShape } from '../changelog/columns.ts'
import type { NetChange } from '../changelog/net-changes.ts'
import { type ChangeMerger, expiresAtMs, isVoid } from './change-merger.ts'
import type { StateCommit } from './destination.ts'
import type { WindowRecord } from './ledger.ts'
import type { BatchLimits } from './plan.ts'
import { laneFinder } from './routing.ts'

/** Some of a lane's changes, and how many of the window's are behind the lane after them. */
export interface Cut {
  readonly changes: NetChange[]
  readonly done: number
}

/** Merged changes that are being delivered: each key once, so they may be applied in any order. */
export class OpenWindow {
  readonly record: WindowRecord
  readonly table: TableShape
  readonly #merger: ChangeMerger
  readonly #lanes: Uint8Array

  constructor(record: WindowRecord, table: TableShape, merger: ChangeMerger) {
    this.record = record
    this.table = table
    this.#merger = merger
    this.#lanes = new Uint8Array(merger.size)
    const laneOf = laneFinder(record.routes, table)
    if (record.routes.lanes > 1) for (let i = 0; i < merger.size; i++) this.#lanes[i] = laneOf(merger.at(i))
  }

  commitOf({ stateId }: { readonly stateId: string }): StateCommit {
    return { stateId, sequence: this.record.sequence, timeMs: this.record.timeMs }
  }

  /** The lane's next changes that pass the test, up to the limits. There are none only if none is left. */
  cut(lane: number, done: number, limits: BatchLimits, isWanted: (change: NetChange) => boolean): Cut {
    const changes: NetChange[] = []
    const keys = this.record.limits.keepsRepeats ? new Set<string>() : undefined
    let bytes = 0
    let next = done
    for (; next < this.#lanes.length && changes.length < limits.count; next++) {
      if (this.#lanes[next] !== lane) continue
      const change = this.#merger.at(next)
      if (isVoid(change) || !isWanted(change)) continue
      bytes += change.end - change.keyStart
      if (bytes > limits.bytes && changes.length > 0) break
      if (keys && keys.add(change.key.toString('latin1')).size === changes.length) break
      changes.push(change)
    }
    return { changes, done: next }
  }

  /** When the first of the lane's changes past `done` expires, of those that outlast `afterMs`. */
  nextExpiryMs(lane: number, done: number, afterMs: number): number {
    let nextMs = Number.POSITIVE_INFINITY
    for (let next = done; this.#merger.mayExpire && next < this.#lanes.length; next++) {
      const expiryMs = expiresAtMs(this.#merger.at(next))
      if (this.#lanes[next] === lane && expiryMs > afterMs) nextMs = Math.min(nextMs, expiryMs)
    }
    return nextMs
  }
}
