import type { Clock } from '../support/clock.ts'

interface Sleeper {
  readonly dueMs: number
  wake(): void
}

/** Time that stands still until it is moved. */
export class VirtualClock implements Clock {
  readonly #sleepers = new Set<Sleeper>()
  #nowMs: number

  constructor(startMs: number) {
    this.#nowMs = startMs
  }

  nowMs(): number {
    return this.#nowMs
  }

  async sleep(durationMs: number, signal?: AbortSignal): Promise<void> {
    signal?.throwIfAborted()
    if (durationMs <= 0) return
    await new Promise<void>((resolve, reject) => {
      const abort = (): void => {
        this.#sleepers.delete(sleeper)
        reject(signal?.reason)
      }
      const wake = (): void => {
        signal?.removeEventListener('abort', abort)
        resolve()
      }
      const sleeper = { dueMs: this.#nowMs + Math.ceil(durationMs), wake }
      this.#sleepers.add(sleeper)
      signal?.addEventListener('abort', abort, { once: true })
    })
  }

  /** When the first sleep ends; infinity if there is none. */
  get nextDueMs(): number {
    let firstMs = Number.POSITIVE_INFINITY
    for (const { dueMs } of this.#sleepers) firstMs = Math.min(firstMs, dueMs)
    return firstMs
  }

  /** Ends the sleeps that are due by then, earliest first. It does not wait for what they set off. */
  moveTo(timeMs: number): void {
    this.#nowMs = Math.max(this.#nowMs, timeMs)
    const due = [...this.#sleepers].filter(({ dueMs }) => dueMs <= this.#nowMs)
    for (const sleeper of due.sort((a, b) => a.dueMs - b.dueMs)) {
      this.#sleepers.delete(sleeper)
      sleeper.wake()
    }
  }
}
