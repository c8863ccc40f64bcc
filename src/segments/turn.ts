import { Mutex } from '../support/mutex.ts'

/** A queue for long jobs of many shards, which one that is closing can leave without waiting for the others. */
export class Turn {
  readonly #mutex = new Mutex()

  /** Rejects as soon as the signal aborts, unless the job has begun. */
  run<T>(job: () => Promise<T>, signal: AbortSignal): Promise<T> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted()
      const leave = (): void => reject(signal.reason)
      signal.addEventListener('abort', leave)
      const begin = (): Promise<T> => {
        signal.removeEventListener('abort', leave)
        signal.throwIfAborted()
        return job()
      }
      this.#mutex.run(begin).then(resolve, reject)
    })
  }
}
