const BURST = 10
const INTERVAL_MS = 10_000

/** Lets a few log lines through at once, and then one every few seconds. */
export class LogLimit {
  #allowance = BURST
  #refilledAtMs = 0

  allows(nowMs: number): boolean {
    this.#allowance = Math.min(BURST, this.#allowance + (nowMs - this.#refilledAtMs) / INTERVAL_MS)
    this.#refilledAtMs = nowMs
    if (this.#allowance < 1) return false
    this.#allowance--
    return true
  }
}
