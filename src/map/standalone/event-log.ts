import { randomBytes } from 'node:crypto'
import { type Observable, Subject, type Subscription } from 'rxjs'
import { until } from '../../outbox/waiting.ts'
import type { Clock } from '../../support/clock.ts'
import { UpsinkError } from '../../support/errors.ts'
import type { RawEvent } from '../changes.ts'

const MOST_BYTES = 8 * 2 ** 20
const OVERHEAD_BYTES = 200
const PAGE_EVENTS = 500
/** How long events are still kept after the last follower has gone, for it to come back. */
const KEPT_FOR_MS = 60_000

export interface LoggedEvent {
  /** Where to go on from, after this event. */
  readonly cursor: string
  readonly timeMs: number
  /** Undefined in the first item, which only gives the follower its place. */
  readonly event?: RawEvent
}

function bytesOf({ event }: LoggedEvent): number {
  if (!event || !('key' in event)) return OVERHEAD_BYTES
  return OVERHEAD_BYTES + event.key.length + (event.row?.length ?? 0) + (event.previous?.length ?? 0)
}

/** The latest events of a map, kept while someone follows it, so that each reads at its own pace and can resume. */
export class EventLog {
  readonly #events$: Observable<RawEvent>
  readonly #clock: Clock
  readonly #grown$ = new Subject<void>()
  /** By number. */
  readonly #kept = new Map<number, LoggedEvent>()
  /** Names one unbroken stretch of events. */
  #stretch = ''
  #last = 0
  #bytes = 0
  #followers = 0
  #subscription: Subscription | undefined
  #ending: NodeJS.Timeout | undefined

  constructor(events$: Observable<RawEvent>, clock: Clock) {
    this.#events$ = events$
    this.#clock = clock
  }

  /** Throws EXPIRED if the events after the cursor are no longer kept. Ends when the map closes. */
  async *follow(cursor: string | undefined, signal: AbortSignal): AsyncGenerator<LoggedEvent[]> {
    const subscription = this.#join()
    try {
      let done = cursor === undefined ? this.#last : this.#numberOf(cursor)
      yield [{ cursor: `${this.#stretch}-${done}`, timeMs: this.#clock.nowMs() }]
      for (;;) {
        await until(this.#grown$, () => done < this.#last || subscription.closed, signal)
        if (done === this.#last) return
        if (!this.#kept.has(done + 1)) throw expired()
        const page: LoggedEvent[] = []
        while (done < this.#last && page.length < PAGE_EVENTS) page.push(this.#kept.get(++done) as LoggedEvent)
        yield page
      }
    } finally {
      if (--this.#followers === 0) this.#ending = setTimeout(() => this.#end(), KEPT_FOR_MS).unref()
    }
  }

  #numberOf(cursor: string): number {
    const [, stretch, digits] = /^(\w+)-(\d+)$/.exec(cursor) ?? []
    const number = Number(digits)
    if (stretch !== this.#stretch || number > this.#last || number < this.#last - this.#kept.size) throw expired()
    return number
  }

  #join(): Subscription {
    this.#followers++
    clearTimeout(this.#ending)
    if (!this.#subscription) {
      this.#stretch = randomBytes(6).toString('hex')
      this.#subscription = this.#events$.subscribe((event) => this.#add(event))
      this.#subscription.add(() => this.#grown$.next())
    }
    return this.#subscription
  }

  #add(event: RawEvent): void {
    const logged = { cursor: `${this.#stretch}-${++this.#last}`, timeMs: this.#clock.nowMs(), event }
    this.#kept.set(this.#last, logged)
    this.#bytes += bytesOf(logged)
    while (this.#bytes > MOST_BYTES && this.#kept.size > 1) {
      const oldest = this.#last - this.#kept.size + 1
      this.#bytes -= bytesOf(this.#kept.get(oldest) as LoggedEvent)
      this.#kept.delete(oldest)
    }
    this.#grown$.next()
  }

  #end(): void {
    this.#subscription?.unsubscribe()
    this.#subscription = undefined
    this.#kept.clear()
    this.#bytes = 0
  }
}

function expired(): UpsinkError {
  return new UpsinkError(
    'EXPIRED',
    'The changes after that id are no longer kept. Follow the map anew, and read it again.',
  )
}
