import { hasCode } from '../../src/support/errors.ts'

const MOST_RUNNING = 4
const MOST_ITEMS = 1000

interface Call<Item, Result> {
  readonly items: readonly Item[]
  resolve(results: Result[]): void
  reject(error: unknown): void
}

/** Calls that pile up share a transaction. Each with its own, a burst would time out in the wait for a session. */
export class CallSharer<Item, Result> {
  readonly #run: (items: readonly Item[]) => Promise<Result[]>
  readonly #waiting = new Set<Call<Item, Result>>()
  #running = 0

  /** `run` gives its results in the order of the items. If it throws REJECTED, it must have done nothing. */
  constructor(run: (items: readonly Item[]) => Promise<Result[]>) {
    this.#run = run
  }

  call(items: readonly Item[]): Promise<Result[]> {
    return new Promise((resolve, reject) => {
      this.#waiting.add({ items, resolve, reject })
      if (this.#running < MOST_RUNNING) void this.#work()
    })
  }

  async #work(): Promise<void> {
    this.#running++
    while (this.#waiting.size > 0) await this.#answer(this.#take())
    this.#running--
  }

  #take(): Call<Item, Result>[] {
    const calls: Call<Item, Result>[] = []
    let count = 0
    for (const call of this.#waiting) {
      count += call.items.length
      if (count > MOST_ITEMS && calls.length > 0) break
      this.#waiting.delete(call)
      calls.push(call)
    }
    return calls
  }

  /** A rejection is closed in on, so that it fails only the call that caused it. */
  async #answer(calls: readonly Call<Item, Result>[]): Promise<void> {
    try {
      const results = await this.#run(calls.flatMap(({ items }) => items))
      for (const { items, resolve } of calls) resolve(results.splice(0, items.length))
    } catch (error) {
      if (calls.length > 1 && hasCode(error, 'REJECTED')) {
        await this.#answer(calls.slice(0, calls.length >> 1))
        await this.#answer(calls.slice(calls.length >> 1))
      } else for (const { reject } of calls) reject(error)
    }
  }
}
