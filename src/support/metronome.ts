/** One timer for many loops. To wake the process costs more than what each then does, so they all wake together. */
export class Metronome {
  static readonly #byPeriod = new Map<number, Metronome>()
  readonly #periodMs: number
  readonly #waiting = new Set<() => void>()
  #timer: NodeJS.Timeout | undefined

  private constructor(periodMs: number) {
    this.#periodMs = periodMs
  }

  static every(periodMs: number): Metronome {
    const metronome = Metronome.#byPeriod.get(periodMs) ?? new Metronome(periodMs)
    Metronome.#byPeriod.set(periodMs, metronome)
    return metronome
  }

  /** Resolves at the next beat, which is at most a period away. Rejects once the signal aborts. */
  next(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted()
      const end = (): void => {
        signal.removeEventListener('abort', end)
        this.#waiting.delete(end)
        if (this.#waiting.size === 0) clearTimeout(this.#timer)
        if (signal.aborted) reject(signal.reason)
        else resolve()
      }
      signal.addEventListener('abort', end)
      if (this.#waiting.size === 0) this.#timer = setTimeout(() => this.#beat(), this.#periodMs)
      this.#waiting.add(end)
    })
  }

  #beat(): void {
    for (const end of this.#waiting) end()
  }
}
