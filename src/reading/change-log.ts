import { filter, merge, mergeMap, ReplaySubject, type Subscription, throwError } from 'rxjs'
import type { OutboxEntry } from '../outbox/host.ts'
import type { Table } from '../pipeline/table.ts'
import type { Document } from '../state/documents.ts'
import { UpsinkError } from '../support/errors.ts'
import { nextOf } from '../support/next-of.ts'

const MINUTE_MS = 60_000
/** How far back, in time and in journal, a subscriber can resume. */
const KEPT_MS = 10 * MINUTE_MS
const KEPT_BYTES = 256 * 2 ** 20
const READ_BYTES = 2 ** 18
const NO_CHANGES = Buffer.alloc(0)

/** The commit that a subscriber has seen all of. */
export interface ChangePlace {
  /** The start of the state's id. */
  readonly state: string
  readonly sequence: number
}

export interface ShardCommit extends OutboxEntry, ChangePlace {}

/**
 * Lets subscribers follow a shard's net changes, each at its own pace, from the journal. Recording them has a cost, so
 * it starts with the first subscriber and ends a while after the last. It outlasts a restart.
 */
export class ChangeLog {
  readonly #table: Table
  readonly #release: (sequence: number) => void
  /** Every commit after `since` has its net changes, as long as the time is before `untilMs`. */
  readonly #promise: Document<{ since: number; untilMs: number }>
  /** Where the journal stood at some times, the oldest first. */
  #marks: { sequence: number; timeMs: number }[] = []
  #recording: Subscription | undefined
  readonly #closed$ = new ReplaySubject<UpsinkError>(1)
  #subscriberCount = 0

  constructor(table: Table, release: (sequence: number) => void) {
    this.#table = table
    this.#release = release
    this.#promise = table.shard.documents.open('changes', { since: 0, untilMs: 0 })
    const { since, untilMs } = this.#promise.value
    if (untilMs > table.shard.nowMs()) this.#record(Math.max(since, table.shard.log.firstSequence - 1))
  }

  #record(fromSequence: number): void {
    const { shard } = this.#table
    this.#marks = [{ sequence: fromSequence, timeMs: shard.nowMs() }]
    const timer = setInterval(() => this.#tend(), MINUTE_MS).unref()
    this.#recording = shard.log.durable$.subscribe(() => this.#letGo())
    this.#recording.add(this.#table.recordNetChanges())
    this.#recording.add(() => clearInterval(timer))
  }

  #letGo(): void {
    const { shard } = this.#table
    const [marks, sequence, timeMs] = [this.#marks, shard.log.durable$.value, shard.nowMs()]
    const last = marks[marks.length - 1]
    const isApart = timeMs - last.timeMs > KEPT_MS / 64 || shard.log.bytesAfter(last.sequence) > KEPT_BYTES / 16
    if (sequence > last.sequence && isApart) marks.push({ sequence, timeMs })
    while (marks[1] && (timeMs - marks[1].timeMs > KEPT_MS || shard.log.bytesAfter(marks[1].sequence) > KEPT_BYTES))
      marks.shift()
    this.#release(marks[0].sequence)
  }

  #tend(): void {
    // A shard that cannot commit has told its subscribers already.
    if (this.#subscriberCount > 0) this.#extend().catch(() => undefined)
    if (this.#promise.value.untilMs > this.#table.shard.nowMs()) this.#letGo()
    else {
      this.#stopRecording()
      this.#release(Number.POSITIVE_INFINITY)
    }
  }

  async #extend(): Promise<void> {
    const { shard } = this.#table
    if (this.#promise.value.untilMs - shard.nowMs() < KEPT_MS + MINUTE_MS) {
      this.#promise.value.untilMs = shard.nowMs() + 2 * KEPT_MS
      this.#promise.changed()
    }
    await shard.commit()
  }

  /**
   * The commits after a place, or from now on, until the signal aborts. The first has no changes, and says where the
   * subscriber starts.
   */
  async *follow(place: ChangePlace | undefined, signal: AbortSignal): AsyncGenerator<ShardCommit> {
    const { shard } = this.#table
    const state = shard.identity.stateId.slice(0, 8)
    let { sequence } = place ?? shard.seal()
    if (place && (place.state !== state || sequence > shard.log.durable$.value || !this.#recording)) throw this.#gone()
    if (!this.#recording) {
      this.#promise.value = { since: sequence, untilMs: 0 }
      this.#record(sequence)
    }
    const ended$ = merge(this.#closed$, shard.failure$).pipe(mergeMap((error) => throwError(() => error)))
    this.#subscriberCount++
    try {
      await this.#extend()
      this.#checkKept(sequence)
      yield { state, sequence, timeMs: shard.nowMs(), changes: NO_CHANGES }
      for (;;) {
        const seen = sequence
        await nextOf(merge(ended$, shard.log.durable$.pipe(filter((durable) => durable > seen))), signal)
        this.#checkKept(sequence)
        for (const commit of await shard.read(sequence, READ_BYTES)) {
          sequence = commit.sequence
          yield { state, sequence, timeMs: commit.timeMs, changes: commit.changes }
        }
      }
    } finally {
      this.#subscriberCount--
    }
  }

  #checkKept(sequence: number): void {
    if (sequence < Math.max(this.#promise.value.since, this.#table.shard.log.firstSequence - 1)) throw this.#gone()
  }

  #gone(): UpsinkError {
    return new UpsinkError(
      'EXPIRED',
      `The changes of ${this.#table.name} since that place are no longer kept. Subscribe anew, and then read the table again.`,
    )
  }

  close(): void {
    this.#closed$.next(new UpsinkError('STOPPED', `The sink ${this.#table.name} is closed.`))
    this.#stopRecording()
  }

  #stopRecording(): void {
    this.#recording?.unsubscribe()
    this.#recording = undefined
  }
}
