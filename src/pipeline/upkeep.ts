import type { Applier, Fault } from './applier.ts'
import type { Table } from './table.ts'

const TICK_MS = 1000
/** For a table that has only checkpoints and held messages to look after, which both wait for a minute. */
const SLOW_TICK_MS = 15_000
const WAITING_TICK_MS = 50
/** While the source is behind, the other half of an update may simply not have been read yet. */
const EXTRA_WAIT_WHEN_BEHIND_MS = 10_000
/** How long a source that is caught up may take to bring the delete that a held create needs. */
const HELD_FOR_MS = 60_000
const LONGEST_EXPIRY_GAP_MS = 3_600_000

export interface UpkeepHost {
  lag(): number | undefined
  inTurn(work: () => Fault | undefined | Promise<Fault | undefined>): Promise<void>
}

/** What time alone does to a table: checkpoints, `ttl`, and the end of waits that no message has ended. */
export class Upkeep {
  readonly #table: Table
  readonly #host: UpkeepHost
  readonly #applier: Applier
  readonly #signal: AbortSignal
  readonly #loops = new Set<Promise<void>>()
  #onFailure: (error: unknown) => void = () => undefined
  #isWatchingWaiting = false
  #nextExpiryMs = 0
  #nextHeldCheckMs = 0

  constructor(table: Table, host: UpkeepHost, applier: Applier, signal: AbortSignal) {
    this.#table = table
    this.#host = host
    this.#applier = applier
    this.#signal = signal
  }

  start(onFailure: (error: unknown) => void): void {
    this.#onFailure = onFailure
    const { settings, receiver } = this.#table
    const tickMs = receiver
      ? TICK_MS
      : Math.min(SLOW_TICK_MS, Math.max(TICK_MS, (settings.ttlMs ?? Number.POSITIVE_INFINITY) / 10))
    this.#spawn(async () => {
      for (;;) {
        await this.#sleep(tickMs)
        this.#table.shard.checkpointIfDue()
        await this.#expireIfDue()
        await this.#answerRollCall()
        await this.#giveUpHeldIfDue()
      }
    })
    this.watchWaiting()
  }

  /** Resolves once its loops have ended, which the signal makes them do. */
  async ended(): Promise<void> {
    await Promise.all(this.#loops)
  }

  #spawn(loop: () => Promise<void>): void {
    const running: Promise<void> = loop()
      .catch(this.#onFailure)
      .finally(() => this.#loops.delete(running))
    this.#loops.add(running)
  }

  #sleep(durationMs: number): Promise<void> {
    return this.#table.options.clock.sleep(durationMs, this.#signal).catch(() => this.#signal.throwIfAborted())
  }

  /** Call it when a retraction may have begun to wait. */
  watchWaiting(): void {
    const { materializer, shard } = this.#table
    if (this.#isWatchingWaiting || materializer.waiting.count === 0) return
    this.#isWatchingWaiting = true
    this.#spawn(async () => {
      while (materializer.waiting.count > 0) {
        await this.#sleep(WAITING_TICK_MS)
        await this.#applyWaiting(shard.nowMs() - (this.#host.lag() === 0 ? 0 : EXTRA_WAIT_WHEN_BEHIND_MS))
      }
      this.#isWatchingWaiting = false
    })
  }

  async #applyWaiting(dueByMs: number): Promise<void> {
    const { materializer, shard } = this.#table
    if (!materializer.waiting.hasAnyDueBy(dueByMs)) return
    await this.#host.inTurn(() => {
      const due = materializer.waiting.take(({ dueMs }) => dueMs <= dueByMs)
      this.#table.change(() => materializer.retractAll(due, shard.nowMs()))
      return undefined
    })
    await shard.commit()
  }

  /** Resolves once the retractions due by this time are durably applied: in their own time, or at once. */
  async waitOutRetractions(dueByMs: number, atOnce: boolean): Promise<void> {
    if (atOnce) await this.#applyWaiting(dueByMs)
    while (this.#table.materializer.waiting.hasAnyDueBy(dueByMs)) await this.#sleep(WAITING_TICK_MS)
    await this.#table.shard.commit()
  }

  /** Histories expire as they change; this sweep is for the keys that do not. */
  async #expireIfDue(): Promise<void> {
    const { shard, materializer, settings, counters } = this.#table
    const startMs = shard.nowMs()
    const hasHiddenRows = counters.value.liveRows > counters.value.rows
    if (settings.ttlMs === undefined || !hasHiddenRows || startMs < this.#nextExpiryMs) return
    await this.#table.sweepHistories(() => materializer.expireOpen(shard.nowMs()), this.#signal)
    const tookMs = shard.nowMs() - startMs
    this.#nextExpiryMs = startMs + Math.max(20 * tookMs, Math.min(settings.ttlMs / 2, LONGEST_EXPIRY_GAP_MS))
  }

  async #giveUpHeldIfDue(): Promise<void> {
    const nowMs = this.#table.shard.nowMs()
    if (this.#table.normalizer.held.count === 0 || this.#host.lag() !== 0 || nowMs < this.#nextHeldCheckMs) return
    this.#nextHeldCheckMs = nowMs + HELD_FOR_MS / 4
    const rollCall = this.#table.receiver?.rollCall
    this.#table.change(() => rollCall?.ask(nowMs))
    await this.#giveUpHeld((rollCall?.allCaughtUpSinceMs ?? nowMs) - HELD_FOR_MS)
  }

  async #answerRollCall(): Promise<void> {
    const { receiver, shard } = this.#table
    if (!receiver?.rollCall.isAsked || this.#host.lag() !== 0) return
    this.#table.change(() => receiver.rollCall.answer())
    await shard.commit()
  }

  async #giveUpHeld(sinceMs: number): Promise<void> {
    const { normalizer, shard } = this.#table
    for await (const _ of normalizer.held.wakeOverdue(sinceMs))
      await this.#host.inTurn(() => this.#applier.finishPending())
    await shard.commit()
  }

  /** At the end of a finite source nothing more can come, so nothing waits any longer. */
  async finishAll(): Promise<void> {
    await this.#applyWaiting(Number.POSITIVE_INFINITY)
    while (this.#table.normalizer.held.count > 0) await this.#giveUpHeld(Number.POSITIVE_INFINITY)
  }
}
