import { setImmediate } from 'node:timers/promises'
import { BehaviorSubject, filter, firstValueFrom, from, type Observable } from 'rxjs'
import type { MessageBatch, Source } from './source.ts'

/** RxJS has no back-pressure, so the source is read only while few bytes are in flight and nobody holds it. */
export class Intake {
  readonly #limitBytes: number
  readonly #changed$ = new BehaviorSubject<void>(undefined)
  readonly #holds = new Set<{ readonly reason: string }>()
  #inFlightBytes = 0

  constructor(limitBytes: number) {
    this.#limitBytes = limitBytes
  }

  get holdReasons(): string[] {
    return [...this.#holds].map(({ reason }) => reason)
  }

  /** Stops the source until the returned function is called. */
  hold(reason: string): () => void {
    const hold = { reason }
    this.#holds.add(hold)
    return () => {
      this.#holds.delete(hold)
      this.#changed$.next()
    }
  }

  /** Each batch counts as in flight until its size is given to `release`. */
  batches(source: Source, signal: AbortSignal): Observable<MessageBatch> {
    signal.addEventListener('abort', () => this.#changed$.next(), { once: true })
    return from(this.#read(source, signal))
  }

  async *#read(source: Source, signal: AbortSignal): AsyncGenerator<MessageBatch> {
    for (;;) {
      await this.#until(() => this.#inFlightBytes < this.#limitBytes && this.#holds.size === 0, signal)
      const batch = await source.next()
      if (!batch) return
      // A hold may have begun while the source was waiting for messages.
      await this.#until(() => this.#holds.size === 0, signal)
      this.#inFlightBytes += batch.sizeBytes
      yield batch
      // A source with batches ready would otherwise keep the disk, the network and other sinks from their turns.
      await setImmediate()
    }
  }

  async #until(isMet: () => boolean, signal: AbortSignal): Promise<void> {
    if (!isMet()) await firstValueFrom(this.#changed$.pipe(filter(() => isMet() || signal.aborted)))
    signal.throwIfAborted()
  }

  release(sizeBytes: number): void {
    this.#inFlightBytes -= sizeBytes
    this.#changed$.next()
  }
}
