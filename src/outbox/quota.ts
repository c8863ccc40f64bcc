import type { Backlog } from './backlog.ts'
import type { ChangePage } from './change-merger.ts'
import type { ForwardingContext } from './context.ts'
import type { CommitStamp } from './destination.ts'
import type { SpoolRecord, WindowRecord } from './ledger.ts'
import { mergeByKey } from './merge-by-key.ts'
import type { Terms } from './plan.ts'
import { isSameTerms, needsNoBacklog, periodAfter } from './progress.ts'
import { Scratch } from './spool.ts'

/** A merge reads the whole backlog, so it waits until this share of the quota is new. */
const WORTH_MERGING = 0.25

/** Keeps a backlog within its quota: first by merging it by key into spools, then by holding the source. */
export class Quota {
  readonly #context: ForwardingContext
  readonly #backlog: Backlog
  readonly #onFailure: (error: unknown) => void
  readonly #closing = new AbortController()
  #merging: Promise<void> | undefined
  #releaseIntake: (() => void) | undefined

  constructor(context: ForwardingContext, backlog: Backlog, onFailure: (error: unknown) => void) {
    this.#context = context
    this.#backlog = backlog
    this.#onFailure = onFailure
  }

  get isHoldingSource(): boolean {
    return this.#releaseIntake !== undefined
  }

  /** Whether only forwarding can end the hold on the source. */
  get isExhausted(): boolean {
    return this.isHoldingSource && !this.#merging
  }

  /** For each change in the backlog's size. A fill does not count: it is the table's size, and does not grow. */
  check(): void {
    if (this.#closing.signal.aborted) return
    const { plan, host, log, ledger, durable } = this.#context
    const { journalBytes } = this.#backlog
    const bytes = journalBytes + this.#backlog.spooledBytes(['merged', 'window'])
    const isOver = bytes > plan.quotaBytes
    const hasNew = journalBytes >= WORTH_MERGING * plan.quotaBytes && durable() > ledger.progress.cursor
    // A merged backlog would be on this disk alone, and so could not move with its shard.
    if (isOver && hasNew && !plan.batch.keepsRepeats && !host.share) this.#merging ??= this.#startMerge()
    const mustHold = isOver && (!this.#merging || this.isHoldingSource || bytes > 2 * plan.quotaBytes)
    if (mustHold && !this.isHoldingSource) {
      log.warn({ bytes, quotaBytes: plan.quotaBytes }, 'The backlog is past its quota, so the source is paused')
      this.#releaseIntake = host.holdIntake(`the backlog of the destination ${plan.name} is past its quota`)
    } else if (!mustHold) this.#release()
  }

  async close(): Promise<void> {
    this.#closing.abort()
    await this.#merging
    this.#release()
  }

  #release(): void {
    const release = this.#releaseIntake
    this.#releaseIntake = undefined
    release?.()
  }

  async #startMerge(): Promise<void> {
    const { ledger, plan, changed$ } = this.#context
    const scratch = new Scratch(ledger.dir, plan.memoryBytes, this.#closing.signal)
    // The caller has yet to note that a merge is running.
    await Promise.resolve()
    try {
      await this.#backlog
        .hurry(() => this.#backlog.turns.run(() => this.#merge(scratch)))
        .finally(() => scratch.close())
      this.#merging = undefined
      changed$.next()
    } catch (error) {
      if (!this.#closing.signal.aborted) this.#onFailure(error)
    }
  }

  /** Changes under different terms stay apart. So does the open window, whose batches must stay as they are. */
  async #merge(scratch: Scratch): Promise<void> {
    const { ledger, counters, durable } = this.#context
    const { progress } = ledger
    const backlog = this.#backlog
    const last = durable()
    if (needsNoBacklog(progress) || last === progress.cursor) return
    const { window } = progress
    const spools = progress.spools.filter(({ kind }) => kind !== 'merged')
    const mustCopyWindow = window !== undefined && spools.length === 0
    if (mustCopyWindow) spools.push(await this.#copyWindow(window, scratch))

    const parts: {
      terms: Terms
      stamp: CommitStamp
      pages: AsyncIterable<ChangePage | (ChangePage & CommitStamp)>[]
    }[] = []
    for (const spool of progress.spools.filter(({ kind }) => kind === 'merged')) {
      const inWindow = mustCopyWindow && spool === progress.spools[0] ? 1 : 0
      parts.push({ terms: spool.terms, stamp: spool, pages: [scratch.read(spool, spool.framesDone + inWindow)] })
    }
    for (let after = progress.cursor; after < last; ) {
      const period = periodAfter(progress, after)
      if (!isSameTerms(parts.at(-1)?.terms, period.terms)) {
        parts.push({ terms: period.terms, stamp: { sequence: after, timeMs: 0 }, pages: [] })
      }
      parts[parts.length - 1].pages.push(backlog.commits(after, Math.min(period.last, last), period.terms))
      after = period.last
    }
    for (const { terms, stamp, pages } of parts) spools.push(await this.#mergePart(terms, stamp, pages, scratch))

    for (const spool of spools) scratch.keep(spool)
    progress.spools = spools
    progress.cursor = last
    progress.window = window && { ...window, after: undefined }
    await ledger.save()
    counters.merges++
  }

  async #copyWindow(window: WindowRecord, scratch: Scratch): Promise<SpoolRecord> {
    const merger = this.#backlog.newMerger()
    await this.#backlog.load(window, merger)
    const writer = await scratch.create()
    for (let index = 0; index < merger.size; index++) writer.add(merger.at(index))
    const { sequence, timeMs, terms } = window
    return { ...(await writer.finish()), kind: 'window', sequence, timeMs, terms, framesDone: 0 }
  }

  async #mergePart(
    terms: Terms,
    from: CommitStamp,
    streams: AsyncIterable<ChangePage | (ChangePage & CommitStamp)>[],
    scratch: Scratch,
  ): Promise<SpoolRecord> {
    let { sequence, timeMs } = from
    async function* pages(): AsyncIterable<ChangePage> {
      for (const stream of streams) {
        for await (const page of stream) {
          if ('sequence' in page) ({ sequence, timeMs } = page)
          yield page
        }
      }
    }
    const writer = await scratch.create()
    for await (const changes of mergeByKey(pages(), scratch, this.#backlog.newMerger())) {
      for (const change of changes) {
        writer.add(change)
        if (writer.isFull) await writer.endFrame()
      }
    }
    return { ...(await writer.finish()), kind: 'merged', sequence, timeMs, terms, framesDone: 0 }
  }
}
