/** Runs tasks one at a time, in the order they were given. */
export class Mutex {
  #last: Promise<unknown> = Promise.resolve()
  #tasks = 0

  get isBusy(): boolean {
    return this.#tasks > 0
  }

  run<T>(task: () => T | Promise<T>): Promise<T> {
    this.#tasks++
    const result = this.#last.then(task).finally(() => this.#tasks--)
    this.#last = result.catch(() => undefined)
    return result
  }
}
