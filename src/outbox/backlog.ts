import { ByteWriter } from '../support/bytes.ts'
import { UpsinkError } from '../support/errors.ts'
import { Mutex } from '../support/mutex.ts'
import { ChangeMerger, type ChangePage } from './change-merger.ts'
import type { ForwardingContext } from './context.ts'
import type { CommitStamp } from './destination.ts'
import type { WindowRecord } from './ledger.ts'
import type { Terms } from './plan.ts'
import { expiryRule, needsNoBacklog, periodAfter } from './progress.ts'
import { type Scratch, SpoolReader } from './spool.ts'
import { firstOf, until } from './waiting.ts'
import { OpenWindow } from './window.ts'

/** The allocator keeps several times the largest buffer that comes and goes. */
const MOST_READ_BYTES = 2 * 2 ** 20
/** While the sink catches up its rows are old anyway, and each that is merged away is a write saved. */
const CATCH_UP_LINGER_MS = 10_000
/** If this many keys have come and hardly any twice, waiting only leaves the destination idle. */
const FAIR_TRIAL_KEYS = 80_000

/** What a destination has yet to be given: the open window, then the spools, then the commits after the cursor. */
export class Backlog {
  /** Whatever moves changes from one of those to another takes a turn. */
  readonly turns = new Mutex()
  readonly #context: ForwardingContext
  readonly #pins = new Set<{ sequence: number }>()
  #hurries = 0
  #merger: ChangeMerger
  #open: OpenWindow | undefined
  #reader: SpoolReader | undefined

  constructor(context: ForwardingContext) {
    this.#context = context
    this.#merger = this.newMerger()
  }

  /** The journal may be trimmed up to this commit. */
  get floor(): number {
    const { saved } = this.#context.ledger
    const own = needsNoBacklog(saved) ? this.#context.durable() : (saved.window?.after ?? saved.cursor)
    return Math.min(own, ...[...this.#pins].map(({ sequence }) => sequence))
  }

  get journalBytes(): number {
    const { progress } = this.#context.ledger
    return needsNoBacklog(progress) ? 0 : this.#context.host.bytesAfter(progress.window?.after ?? progress.cursor)
  }

  spooledBytes(kinds: readonly string[]): number {
    const spools = this.#context.ledger.progress.spools.filter(({ kind }) => kinds.includes(kind))
    return spools.reduce((sum, { bytes, frames, framesDone }) => sum + Math.ceil(bytes * (1 - framesDone / frames)), 0)
  }

  get isEmpty(): boolean {
    const { window, spools, cursor } = this.#context.ledger.progress
    return !window && spools.length === 0 && cursor >= this.#context.durable()
  }

  /** Keeps the commits after `sequence` until the returned function is called. */
  pin(sequence: number): () => void {
    const pin = { sequence }
    this.#pins.add(pin)
    return () => void this.#pins.delete(pin)
  }

  /** No window lingers while the work runs. */
  async hurry<T>(work: () => Promise<T>): Promise<T> {
    this.#hurries++
    this.#context.changed$.next()
    return work().finally(() => this.#hurries--)
  }

  newMerger(): ChangeMerger {
    return new ChangeMerger({ ignoresPreviousRows: this.#context.plan.destination.ignoresPreviousRows })
  }

  /** Gives the memory back, and leaves the open window's bytes to any write that still reads them. */
  unload(): void {
    this.#merger = this.newMerger()
    this.#open = undefined
  }

  /** The window that the ledger has as open, or else a new one. Commits that changed nothing are passed over. */
  openWindow(signal: AbortSignal): Promise<OpenWindow | undefined> {
    return this.turns.run(async () => {
      const { ledger, host } = this.#context
      const { progress } = ledger
      if (this.#open && this.#open.record.number === progress.window?.number) return this.#open
      this.#merger.clear()
      const [spool] = progress.spools
      if (!progress.window && spool) this.#begin(spool, spool.terms, undefined)
      if (progress.window) await this.load(progress.window, this.#merger)
      else await this.#gather(signal)
      if (!progress.window) return undefined
      const table = host.table()
      if (!table) throw new UpsinkError('STATE_DAMAGED', `The sink ${host.sink} has changes to deliver, and no key.`)
      await ledger.save()
      this.#open = new OpenWindow(progress.window, table, this.#merger)
      return this.#open
    })
  }

  /** Merges the open window's changes, in the order they had before. */
  async load({ after, sequence, terms, limits }: WindowRecord, merger: ChangeMerger): Promise<void> {
    merger.keepsRepeats = limits.keepsRepeats ?? false
    const { ledger } = this.#context
    const { spools } = ledger.progress
    if (after !== undefined) {
      for await (const page of this.commits(after, sequence, terms)) merger.add(page)
      return
    }
    if (this.#reader?.id !== spools[0].id) this.#reader = await SpoolReader.open(ledger.dir, spools[0].id)
    merger.add(await this.#reader.frameAfter(spools[0].framesDone))
  }

  /** Takes commits until memory is full or none is left, and may linger for more. */
  async #gather(signal: AbortSignal): Promise<void> {
    const { ledger, plan, host, durable, changed$ } = this.#context
    const merger = this.#merger
    merger.keepsRepeats = plan.batch.keepsRepeats ?? false
    const after = ledger.progress.cursor
    const { terms, last } = periodAfter(ledger.progress, after)
    let stamp: CommitStamp = { sequence: after, timeMs: 0 }
    let oldestMs = Number.POSITIVE_INFINITY
    // The merger copies what it keeps, and a new buffer for each read would bring on full collections.
    const into = new ByteWriter(0)
    for (;;) {
      for await (const page of this.commits(stamp.sequence, Math.min(last, durable()), terms, into)) {
        signal.throwIfAborted()
        merger.add(page)
        stamp = page
        if (merger.size > 0) oldestMs = Math.min(oldestMs, page.timeMs, host.clock.nowMs())
        if (merger.bytes >= plan.memoryBytes) break
      }
      const lingerMs = this.#lingerMs()
      const waitMs = oldestMs + lingerMs - host.clock.nowMs()
      if (lingerMs === 0 || waitMs <= 0 || stamp.sequence === last) break
      await firstOf(
        signal,
        (over) => host.clock.sleep(waitMs, over),
        (over) => until(changed$, () => this.#lingerMs() !== lingerMs || durable() > stamp.sequence, over),
      )
    }
    ledger.progress.cursor = stamp.sequence
    if (merger.size > 0) this.#begin(stamp, terms, after)
    else ledger.progress.delivered = stamp.sequence
  }

  /** How long the oldest of the gathered changes may wait for more. */
  #lingerMs(): number {
    const { plan, isCatchingUp } = this.#context
    const { size, bytes, mergedCount } = this.#merger
    if (size === 0 || bytes >= plan.memoryBytes || this.#hurries > 0) return 0
    const hasRoom = size < plan.batch.count && bytes < plan.batch.bytes
    const isFutile = size > FAIR_TRIAL_KEYS && mergedCount < size / 20
    return Math.max(
      plan.delayMs ?? 0,
      hasRoom ? plan.lingerMs : 0,
      isCatchingUp() && !isFutile ? CATCH_UP_LINGER_MS : 0,
    )
  }

  #begin({ sequence, timeMs }: CommitStamp, terms: Terms, after: number | undefined): void {
    const { progress } = this.#context.ledger
    const { routes } = progress
    const limits = this.#context.plan.batch
    progress.window = { number: ++progress.windows, after, sequence, timeMs, terms, limits, routes }
    progress.reached = Math.max(progress.reached, sequence)
    progress.hasSent = true
    for (const lane of progress.lanes)
      Object.assign(lane, { done: 0, most: undefined, expiredUntilMs: 0, sweep: undefined })
  }

  /** For when every lane is through the open window. */
  closeWindow(): Promise<void> {
    return this.turns.run(async () => {
      const { progress } = this.#context.ledger
      const { after, sequence } = progress.window as WindowRecord
      const [spool] = progress.spools
      if (after === undefined && ++spool.framesDone === spool.frames) progress.spools.shift()
      progress.window = undefined
      const isWhole = (progress.spools[0]?.sequence ?? Number.POSITIVE_INFINITY) > sequence
      if (isWhole) progress.delivered = sequence
    })
  }

  /** The commits after `after`, up to `last`. With `into`, the bytes of each last only until the next is asked for. */
  async *commits(
    after: number,
    last: number,
    terms: Terms,
    into?: ByteWriter,
  ): AsyncIterable<ChangePage & CommitStamp> {
    const { host, plan } = this.#context
    for (let done = after; done < last; ) {
      const entries = await host.read(done, Math.min(MOST_READ_BYTES, plan.memoryBytes / 6), into)
      if (entries.length === 0) throw new UpsinkError('STATE_DAMAGED', `The journal has lost commit ${done + 1}.`)
      for (const entry of entries.slice(0, last - done)) yield { ...entry, expiryOf: expiryRule(terms, entry.timeMs) }
      done += entries.length
    }
  }

  /** All that is stored, up to the commit `last`, whatever part of the open window has been delivered. */
  async *stored(last: number, scratch: Scratch): AsyncIterable<ChangePage> {
    const { progress } = this.#context.ledger
    for (const spool of progress.spools) yield* scratch.read(spool, spool.framesDone)
    yield* this.commits(progress.window?.after ?? progress.cursor, last, this.#context.plan.terms)
  }
}
