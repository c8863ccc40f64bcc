import type { Clock } from '../../support/clock.ts'
import { Alarm } from './alarm.ts'
import type { Deadline, Entry } from './entry.ts'
import { Heap } from './heap.ts'

/** The rest wait for the next turn of the event loop. */
const MOST_AT_ONCE = 10_000

/** Expires entries when their time comes, whether or not anyone asks for them. */
export class Deadlines {
  readonly #heap = new Heap<Deadline>((a, b) => a.dueMs < b.dueMs)
  readonly #clock: Clock
  readonly #alarm: Alarm
  readonly #expire: (entry: Entry) => void

  /** `expire` must `forget` the entry. */
  constructor(clock: Clock, expire: (entry: Entry) => void) {
    this.#clock = clock
    this.#expire = expire
    this.#alarm = new Alarm(clock, () => this.sweep(MOST_AT_ONCE))
  }

  set(entry: Entry, ttlMs: number, maxIdleMs: number, ttlStartMs: number): void {
    this.forget(entry)
    if (ttlMs === 0 && maxIdleMs === 0) return
    const ttlEndMs = ttlMs > 0 ? ttlStartMs + ttlMs : Number.POSITIVE_INFINITY
    entry.deadline = { entry, ttlMs, maxIdleMs, ttlEndMs, dueMs: ttlEndMs, place: 0 }
    entry.deadline.dueMs = entry.expiresMs
    this.#heap.add(entry.deadline)
    this.#alarm.setFor(entry.deadline.dueMs)
  }

  forget(entry: Entry): void {
    if (entry.deadline) this.#heap.remove(entry.deadline)
    entry.deadline = undefined
  }

  sweep(most = Number.POSITIVE_INFINITY): void {
    const heap = this.#heap
    if (heap.size === 0) return
    const nowMs = this.#clock.nowMs()
    for (let done = 0; done < most && heap.first && heap.first.dueMs <= nowMs; done++) {
      const { first } = heap
      first.dueMs = first.entry.expiresMs
      if (first.dueMs <= nowMs) this.#expire(first.entry)
      else heap.reorder(first)
    }
    if (heap.first) this.#alarm.setFor(heap.first.dueMs)
  }

  clear(): void {
    this.#heap.clear()
    this.#alarm.cancel()
  }
}
