import { setTimeout } from 'node:timers/promises'

/** Time as the pipeline sees it, so that tests can replace it. */
export interface Clock {
  nowMs(): number
  /** Rejects once the signal aborts. */
  sleep(durationMs: number, signal?: AbortSignal): Promise<void>
}

export const systemClock: Clock = {
  nowMs: () => Date.now(),
  sleep: (durationMs, signal) => setTimeout(durationMs, undefined, { signal }),
}
