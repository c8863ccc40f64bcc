import { skip } from 'rxjs'
import { until } from '../../../outbox/waiting.ts'
import type { Clock } from '../../../support/clock.ts'
import { noteForgotten } from '../wan/forgotten.ts'
import type { MapDisk } from './map-disk.ts'
import type { MapOutbox } from './map-outbox.ts'
import type { KeyedRecord, Tombstone } from './records.ts'

/** A sweep reads all of its space, so it waits until it has something to show for that. */
const BEHIND_PAUSE_MS = 10_000
const TOMBSTONE_SLACK = 0.25
const LONGEST_SLEEP_MS = 2 ** 30

/** Removes the records of writes that the store has by now, and old tombstones. While there are none, it sleeps. */
export class Sweeper {
  readonly #disk: MapDisk
  readonly #outbox: MapOutbox
  readonly #clock: Clock
  readonly #closing = new AbortController()
  readonly #ended: Promise<unknown>

  constructor(disk: MapDisk, outbox: MapOutbox, clock: Clock, tombstoneTtlMs: number) {
    this.#disk = disk
    this.#outbox = outbox
    this.#clock = clock
    // A failure is the shard's, which reports it.
    this.#ended = Promise.allSettled([this.#followStore(), this.#followClock(tombstoneTtlMs)])
  }

  async #followStore(): Promise<void> {
    const { signal } = this.#closing
    for (let swept = -1; this.#outbox.store; ) {
      const isDue = (): boolean => this.#disk.state.value.hasBehind && this.#stored > swept
      await until(this.#outbox.destinations.changed$, isDue, signal)
      await this.#clock.sleep(BEHIND_PAUSE_MS, signal)
      swept = this.#stored
      await this.sweepBehind()
    }
  }

  get #stored(): number {
    return this.#outbox.store?.delivered ?? 0
  }

  async sweepBehind(): Promise<void> {
    const { behind, state } = this.#disk
    const [stored, changes] = [this.#stored, state.value.counters.messages]
    const left = await behind.sweep(({ head }) => head.sequence > stored)
    if (left === 0 && changes === state.value.counters.messages) this.#disk.update({ hasBehind: false })
    await this.#disk.commit()
  }

  /**
   * A tombstone outlasts any target's absence, since a site that returns brings its older writes. The slack, which starts
   * once all are in touch, is the time for those to arrive.
   */
  async #followClock(ttlMs: number): Promise<void> {
    const { signal } = this.#closing
    const { state, shard } = this.#disk
    const slackMs = TOMBSTONE_SLACK * ttlMs
    for (;;) {
      await until(shard.log.durable$.pipe(skip(1)), () => state.value.oldestTombstoneMs !== undefined, signal)
      const { oldestTombstoneMs = 0, inTouchAtMs = 0 } = state.value
      const isCleared = inTouchAtMs >= oldestTombstoneMs + ttlMs
      const nowMs = this.#clock.nowMs()
      const waitMs = (isCleared ? inTouchAtMs + slackMs : oldestTombstoneMs + ttlMs) - nowMs
      if (waitMs > 0) await this.#clock.sleep(Math.min(waitMs, LONGEST_SLEEP_MS), signal)
      else if (isCleared) await this.#sweepTombstones(inTouchAtMs + slackMs - ttlMs)
      else {
        await this.#outbox.whenTargetsInTouch(signal)
        if (this.#clock.nowMs() - nowMs > slackMs / 2) continue
        this.#disk.update({ inTouchAtMs: nowMs })
        this.#disk.commitSoon()
      }
    }
  }

  async #sweepTombstones(untilMs: number): Promise<void> {
    const disk = this.#disk
    const [startMs, buried] = [disk.shard.nowMs(), disk.buriedCount]
    let oldestMs = Number.POSITIVE_INFINITY
    const isKept = ({ head: { state, sinceMs } }: KeyedRecord<Tombstone>): boolean => {
      if (sinceMs > untilMs) return true
      if (state === 'removed') noteForgotten(disk, sinceMs)
      return false
    }
    for await (const page of disk.tombstones.pages(isKept)) {
      this.#closing.signal.throwIfAborted()
      for (const { head } of page) oldestMs = Math.min(oldestMs, head.sinceMs)
    }
    if (disk.buriedCount > buried) oldestMs = Math.min(oldestMs, startMs)
    disk.update({ oldestTombstoneMs: Number.isFinite(oldestMs) ? oldestMs : undefined })
    await disk.commit()
  }

  async close(): Promise<void> {
    this.#closing.abort()
    await this.#ended
  }
}
