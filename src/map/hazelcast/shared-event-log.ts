import { finalize, type Observer, Subject } from 'rxjs'
import type { Clock } from '../../support/clock.ts'
import type { RawEvent } from '../changes.ts'
import type { Registration } from '../map.ts'
import { EventLog, type LoggedEvent } from '../standalone/event-log.ts'

/** Resolves once no later event is missed, until the observer gets an error. */
type Listen = (observer: Observer<RawEvent>) => Promise<Registration>

/** A shared map's events for remote followers. Where some may be missing, the log ends, and no cursor leads past that. */
export class SharedEventLog {
  readonly #listen: Listen
  readonly #clock: Clock
  #unbroken: Promise<EventLog> | undefined

  constructor(listen: Listen, clock: Clock) {
    this.#listen = listen
    this.#clock = clock
  }

  async *follow(cursor: string | undefined, signal: AbortSignal): AsyncGenerator<LoggedEvent[]> {
    this.#unbroken ??= this.#open()
    yield* (await this.#unbroken).follow(cursor, signal)
  }

  #open(): Promise<EventLog> {
    const events$ = new Subject<RawEvent>()
    const end = (): void => {
      if (this.#unbroken !== log) return
      this.#unbroken = undefined
      events$.complete()
      listening.then((registration) => registration.remove()).catch(String)
    }
    const listening = this.#listen({ next: (event) => events$.next(event), error: end, complete: end })
    // The log lets go of the events some time after its last follower has gone.
    const log = listening.then(() => new EventLog(events$.pipe(finalize(end)), this.#clock))
    log.catch(end)
    return log
  }
}
