import { setImmediate } from 'node:timers/promises'
import { firstValueFrom } from 'rxjs'
import type { TableRow } from '../outbox/host.ts'
import type { ScanRange } from '../pipeline/table-reader.ts'
import { systemClock } from '../support/clock.ts'
import { type ErrorCode, UpsinkError } from '../support/errors.ts'
import type { SegmentCaches } from './cache/caches.ts'
import { Compactor } from './compactor.ts'
import type { SegmentSettings } from './config.ts'
import { spellTime, writeFailure } from './errors.ts'
import { Follower } from './follower.ts'
import { Retention } from './retention.ts'
import type { Allowance, Run } from './run.ts'
import { type SegmentsHost, Shelf } from './shelf.ts'
import { Place } from './version.ts'
import { DifferenceWalk, type RowDifference, RowWalk, type Walk } from './walks.ts'

const LATEST = Number.POSITIVE_INFINITY
/** A reader's clock may run this far ahead of ours, and its read then waits. */
const MOST_SKEW_MS = 2000
/** How long a scan may keep the thread from the pipeline. */
const TURN_MS = 4
/** One scan brings at most this share of the block cache into it. */
const SCAN_SHARE = 1 / 16

export interface SegmentsStatus {
  readonly files: number
  readonly bytes: number
  /** Since the start, by flushes and compactions. */
  readonly writtenBytes: number
  readonly compactions: number
  readonly isCompacting: boolean
  /** Commits that can be read, but are as yet only in the journal. */
  readonly unflushedCommits: number
  /** The earliest time that can be read; null until the first image is written. */
  readonly earliestMs: number | null
  readonly error?: { readonly code: ErrorCode; readonly message: string }
}

/** One shard's table and its past, read without the state. Every read sees all that was committed before it. */
export class Segments {
  readonly #host: SegmentsHost
  readonly #shelf: Shelf
  readonly #retention: Retention
  readonly #follower: Follower
  readonly #compactor: Compactor
  readonly #closing = new AbortController()
  readonly #walks = new Set<Walk<unknown>>()
  /** Ends the walk of a scan that its caller dropped unfinished, which would else pin its files for good. */
  readonly #dropped = new FinalizationRegistry<Walk<unknown>>((walk) => this.#endWalk(walk))
  readonly #place = new Place()
  #closed: Promise<void> | undefined

  private constructor(host: SegmentsHost, settings: SegmentSettings, shelf: Shelf) {
    const { signal } = this.#closing
    this.#host = host
    this.#shelf = shelf
    this.#retention = new Retention(host.sink, settings.retention, host.clock)
    this.#compactor = new Compactor(host, shelf, this.#retention, signal)
    this.#follower = new Follower(host, shelf, this.#retention, signal, () => this.#compactor.afterFlush())
    shelf.caches.shardCount++
    if (shelf.damage) host.log.error({ code: shelf.damage.code }, shelf.damage.message)
    this.#compactor.review()
  }

  /**
   * From before this call until `close`, the host's commits must carry their net changes, and its journal must keep those
   * that are not released. An image of the table, if one is needed, is written in the background, and reads wait for it.
   */
  static async open(host: SegmentsHost, settings: SegmentSettings, caches: SegmentCaches): Promise<Segments> {
    const shelf = await Shelf.open(host, caches, await firstValueFrom(host.durable$)).catch((error: unknown) =>
      Promise.reject(writeFailure(error, host.dir)),
    )
    return new Segments(host, settings, shelf)
  }

  /** The row as JSON. */
  async get(key: Buffer, asOfMs = LATEST): Promise<Buffer | undefined> {
    return this.#whenKnown(asOfMs, () => this.#find(this.#place.set(key, asOfMs)))
  }

  #find(place: Place): Buffer | undefined {
    const { recent } = this.#follower
    const mayBeRecent = recent.fromMs <= place.timeMs && recent.sizeBytes > 0
    const row = (mayBeRecent ? recent.find(place) : undefined) ?? this.#shelf.lineUp.find(place)
    return row?.length ? row : undefined
  }

  /** The rows of one moment, in key order. */
  pages(range: ScanRange = {}, asOfMs = LATEST): AsyncGenerator<TableRow[]> {
    return this.#walk(asOfMs, (runs, allowance) => new RowWalk(runs, range, asOfMs, allowance))
  }

  /** The keys whose rows at the two times differ, in key order. */
  async *diff(range: ScanRange, sinceMs: number, untilMs = LATEST): AsyncGenerator<RowDifference[]> {
    if (sinceMs > untilMs) throw new UpsinkError('CONFIG', 'A diff must start no later than it ends.')
    await this.#whenKnown(sinceMs, () => undefined)
    yield* this.#walk(untilMs, (runs, allowance) => {
      this.#retention.check(sinceMs, this.#shelf.coverage)
      return new DifferenceWalk(runs, range, sinceMs, untilMs, allowance)
    })
  }

  /** Checks the files, and if one is damaged writes the current table again from the state, while the source waits. */
  async rewrite(): Promise<void> {
    const [shelf, { signal }] = [this.#shelf, this.#closing]
    for (const segment of shelf.segments) {
      signal.throwIfAborted()
      if (!segment.damage && shelf.holds([segment])) await segment.check(signal)
      if (segment.damage) break
    }
    signal.throwIfAborted()
    await this.#follower.mend()
  }

  /** Writes all that is committed to a segment now, and not when it is due. */
  async flush(): Promise<void> {
    this.#closing.signal.throwIfAborted()
    await this.#follower.flush()
  }

  status(): SegmentsStatus {
    const { segments, coverage, isContinuous, damage, writtenBytes } = this.#shelf
    const error =
      damage ?? segments.find((segment) => segment.damage)?.damage ?? this.#follower.failure ?? this.#compactor.failure
    return {
      files: segments.length,
      bytes: segments.reduce((sum, { facts }) => sum + facts.sizeBytes, 0),
      writtenBytes,
      compactions: this.#compactor.compactions,
      isCompacting: this.#compactor.isBusy,
      unflushedCommits: this.#follower.unflushedCommits,
      earliestMs: isContinuous ? this.#retention.earliestMs(coverage) : null,
      ...(error && { error: { code: error.code, message: error.message } }),
    }
  }

  /** Call it before the shard closes. Scans that are under way fail. */
  close(): Promise<void> {
    this.#closed ??= this.#close()
    return this.#closed
  }

  async #close(): Promise<void> {
    this.#closing.abort(new UpsinkError('STOPPED', `The sink ${this.#host.sink} is closed.`))
    for (const walk of this.#walks) walk.close()
    await Promise.all([this.#follower.close(), this.#compactor.close()])
    await this.#shelf.close()
    this.#shelf.caches.shardCount--
  }

  async *#walk<Item>(
    timeMs: number,
    begin: (runs: readonly Run[], allowance: Allowance) => Walk<Item>,
  ): AsyncGenerator<Item[]> {
    const walk = await this.#whenKnown(timeMs, () => {
      const { segments, caches } = this.#shelf
      const runs = [this.#follower.recent, ...segments.toReversed()]
      const begun = begin(runs, { bytes: SCAN_SHARE * caches.blockTree.limitBytes })
      this.#walks.add(begun)
      return begun
    })
    let lifeline: object | undefined
    let page: Item[] = []
    try {
      for (let turnEndMs = performance.now() + TURN_MS; ; ) {
        if (this.#closed) throw this.#closing.signal.reason
        page = walk.nextPage()
        if (walk.isDone) break
        lifeline ??= this.#watchForDrop(walk)
        if (page.length > 0) yield page
        if (performance.now() < turnEndMs) continue
        await setImmediate()
        turnEndMs = performance.now() + TURN_MS
      }
    } finally {
      if (lifeline) this.#dropped.unregister(lifeline)
      this.#endWalk(walk)
    }
    if (page.length > 0) yield page
  }

  /** The walk is ended if what this gives is collected. */
  #watchForDrop(walk: Walk<unknown>): object {
    const lifeline = {}
    this.#dropped.register(lifeline, walk, lifeline)
    return lifeline
  }

  #endWalk(walk: Walk<unknown>): void {
    this.#walks.delete(walk)
    walk.close()
  }

  /** Runs a synchronous read once what the table held at that time is all here, and can no longer change. */
  #whenKnown<T>(timeMs: number, read: () => T): T | Promise<T> {
    const checkedRead = (): T => {
      if (this.#closed) throw this.#closing.signal.reason
      if (timeMs !== LATEST) this.#retention.check(timeMs, this.#shelf.coverage)
      return read()
    }
    if (this.#closed) throw this.#closing.signal.reason
    if (timeMs === LATEST) return this.#follower.whenLevel(checkedRead)
    if (timeMs < this.#follower.floorMs && this.#shelf.isContinuous) return checkedRead()
    return this.#waitOut(timeMs).then(() => this.#follower.whenLevel(checkedRead))
  }

  /** Resolves once a later commit is durable, after which no crash, move or clock can bring one of that time. */
  async #waitOut(timeMs: number): Promise<void> {
    const host = this.#host
    if (Number.isNaN(timeMs)) throw new UpsinkError('CONFIG', 'The time to read as of is not a time.')
    if (await this.#follower.whenLevel(() => timeMs < this.#follower.floorMs)) return
    const nowMs = Math.max(host.clock.nowMs(), this.#follower.floorMs - 1)
    if (timeMs > nowMs + MOST_SKEW_MS) {
      const refusal = `${host.sink} cannot be read as of ${spellTime(timeMs)}, which has not come yet.`
      throw new UpsinkError('CONFIG', `${refusal} It is now ${spellTime(nowMs)}.`)
    }
    this.#retention.check(timeMs, this.#shelf.coverage)
    // Real time, since a test's clock may never move by itself. A timer can fire a millisecond early.
    if (timeMs >= nowMs) await systemClock.sleep(timeMs - nowMs + 2)
    this.#closing.signal.throwIfAborted()
    await host.commitAfter(timeMs)
  }
}
