import { setImmediate } from 'node:timers/promises'
import { BehaviorSubject, filter, firstValueFrom, from, type Observable } from 'rxjs'
import type { ReadBatch } from './ahead/read-ahead.ts'

interface Batches {
  next(): Promise<ReadBatch | undefined>
}

/** A batch that counts as in flight until it is released, which may be done more than once. */
export interface Taken {
  readonly batch: ReadBatch
  readonly release: () => void
}

/** RxJS has no back-pressure, so a source is read only while few of its bytes are in flight and nobody holds it. */
export class Intake {
  readonly #limitBytes: number
  readonly #changed$ = new BehaviorSubject<void>(undefined)
  readonly #holds = new Set<{ readonly reason: string }>()

  constructor(limitBytes: number) {
    this.#limitBytes = limitBytes
  }

  get holdReasons(): string[] {
    return [...this.#holds].map(({ reason }) => reason)
  }

  /** Stops the sources until the returned function is called. */
  hold(reason: string): () => void {
    const hold = { reason }
    this.#holds.add(hold)
    return () => {
      this.#holds.delete(hold)
      this.#changed$.next()
    }
  }

  batches(source: Batches, signal: AbortSignal): Observable<Taken> {
    signal.addEventListener('abort', () => this.#changed$.next(), { once: true })
    return from(this.#read(source, signal))
  }

  async *#read(source: Batches, signal: AbortSignal): AsyncGenerator<Taken> {
    let inFlightBytes = 0
    const take = (sizeBytes: number): (() => void) => {
      let heldBytes = sizeBytes
      inFlightBytes += heldBytes
      return () => {
        inFlightBytes -= heldBytes
        heldBytes = 0
        this.#changed$.next()
      }
    }
    for (;;) {
      await this.#until(() => inFlightBytes < this.#limitBytes && this.#holds.size === 0, signal)
      const batch = await source.next()
      if (!batch) return
      // A hold may have begun while the source was waiting for messages.
      await this.#until(() => this.#holds.size === 0, signal)
      yield { batch, release: take(batch.sizeBytes) }
      // A source with batches ready would otherwise keep the disk, the network and other sinks from their turns.
      await setImmediate()
    }
  }

  async #until(isMet: () => boolean, signal: AbortSignal): Promise<void> {
    if (!isMet()) await firstValueFrom(this.#changed$.pipe(filter(() => isMet() || signal.aborted)))
    signal.throwIfAborted()
  }
}
