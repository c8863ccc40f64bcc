/** Runs tasks that share a key one at a time, in the order they were given. A task must not wait for another. */
export class KeyLocks {
  /** For each key, the end of the last task that has it or waits for it. */
  readonly #tails = new Map<string, Promise<void>>()
  #exclusive: Promise<void> | undefined

  /** A task queues for all of its keys in one step, so no two can wait for each other. */
  async run<T>(ids: readonly string[], task: () => T | Promise<T>): Promise<T> {
    const { ended, end } = newEnding()
    const earlier = this.#exclusive ? [this.#exclusive] : []
    for (const id of ids) {
      const tail = this.#tails.get(id)
      if (tail && tail !== ended) earlier.push(tail)
      this.#tails.set(id, ended)
    }
    try {
      if (earlier.length > 0) await Promise.all(earlier)
      return await task()
    } finally {
      for (const id of ids) if (this.#tails.get(id) === ended) this.#tails.delete(id)
      end()
    }
  }

  /** Runs a task that has every key. */
  async runAlone<T>(task: () => T | Promise<T>): Promise<T> {
    const { ended, end } = newEnding()
    const earlier = [this.#exclusive, ...this.#tails.values()]
    this.#exclusive = ended
    try {
      await Promise.all(earlier)
      return await task()
    } finally {
      if (this.#exclusive === ended) this.#exclusive = undefined
      end()
    }
  }
}

function newEnding(): { ended: Promise<void>; end(): void } {
  let end = (): void => {}
  const ended = new Promise<void>((resolve) => {
    end = resolve
  })
  return { ended, end }
}

export const PAGE_KEYS = 1000

/** For work on many keys, in steps that neither the store nor a commit finds too large. */
export function* pagesOf<Key>(keys: readonly Key[]): Iterable<Key[]> {
  for (let done = 0; done < keys.length; done += PAGE_KEYS) yield keys.slice(done, done + PAGE_KEYS)
}
