import {
  BehaviorSubject,
  concatMap,
  delay,
  filter,
  firstValueFrom,
  fromEvent,
  lastValueFrom,
  mergeMap,
  mergeWith,
  type Observable,
  of,
  ReplaySubject,
  switchMap,
  takeUntil,
  throwError,
} from 'rxjs'
import type { Format } from '../changelog/format.ts'
import { WAIT_MS } from '../materializer/waiting-retractions.ts'
import { UpsinkError } from '../support/errors.ts'
import { Mutex } from '../support/mutex.ts'
import { Applier, type Fault, type Work } from './applier.ts'
import { CommitPacer } from './commit-pacer.ts'
import { Decoder } from './decode.ts'
import { Intake } from './intake.ts'
import type { MessageBatch, Positions, Source } from './source.ts'
import type { Table } from './table.ts'
import { Upkeep } from './upkeep.ts'

/** The sink has stopped at a message. It goes on if that position is skipped. */
export class BadMessageError extends UpsinkError {
  readonly position: string

  constructor({ position, cause, isFlood }: Fault) {
    const wayOn = isFlood
      ? 'Mend the source or the settings, or raise dead-letters.flood, and start again.'
      : `To keep this message as a dead letter and go on, use --skip ${position}; for all such messages, on-error: dead-letter.`
    super('BAD_DATA', `Stopped at ${position}: ${cause}. ${wayOn}`)
    this.position = position
  }
}

/** How long a source that says it has more may keep a commit waiting. */
const STALL_MS = 100

interface Applied {
  readonly sizeBytes: number
  readonly messageCount: number
  readonly positions: Positions
}

/** Moves messages from a source into a table. */
export class Pipeline {
  readonly intake: Intake
  /** The message that the pipeline is stopped at, if any. */
  readonly badMessage$ = new BehaviorSubject<BadMessageError | undefined>(undefined)
  readonly #table: Table
  readonly #source: Source
  readonly #format: Format
  readonly #applier: Applier
  readonly #upkeep: Upkeep
  readonly #pacer: CommitPacer
  readonly #stopping = new AbortController()
  /** Held by whoever is changing what the table shows. */
  readonly #turn = new Mutex()
  /** The durable positions, from when the source is open. It fails with whatever ends the pipeline early. */
  readonly #progress$ = new ReplaySubject<Positions>(1)
  #committed: Positions

  constructor(table: Table, source: Source, format: Format) {
    this.#table = table
    this.#source = source
    this.#format = format
    this.#committed = table.positions.value
    this.intake = new Intake(table.options.budget.inFlightBytes)
    this.#pacer = new CommitPacer(table, source)
    this.#applier = new Applier(table, format, this.#signal)
    this.#upkeep = new Upkeep(
      table,
      { lag: () => this.lag, inTurn: (work) => this.#getPast(work) },
      this.#applier,
      this.#signal,
    )
  }

  get #signal(): AbortSignal {
    return this.#stopping.signal
  }

  get lag(): number | undefined {
    return this.#source.lag(this.#committed)
  }

  /**
   * Ends with a finite source, or on `stop`, and rejects on a failure. What was applied is committed first.
   * `onOpen` runs once the source has accepted the state, before any message.
   */
  async run(onOpen?: () => Promise<unknown>): Promise<void> {
    const failures = this.#table.shard.failure$.subscribe((error) => this.stop(error))
    try {
      await this.#flow(onOpen)
    } catch (error) {
      this.stop(error)
    }
    const failure: unknown = this.#signal.reason
    this.stop()
    failures.unsubscribe()
    if (failure) this.#progress$.error(failure)
    await this.#upkeep.ended()
    await this.#turn.run(() => this.#commit()).finally(() => this.#source.close())
    if (failure && failure !== STOPPED) throw failure
  }

  async #flow(onOpen?: () => Promise<unknown>): Promise<void> {
    const { stateId, isRebuilt } = this.#table.shard.identity
    await this.#source.open({ stateId, isRebuilt, positions: this.#committed }, this.#signal)
    await onOpen?.()
    await this.#getPast(() => this.#applier.finishPending())
    await this.#commit(this.#table.positions.value)
    this.#upkeep.start((error) => this.stop(error))
    await lastValueFrom(
      this.intake.batches(this.#source, this.#signal).pipe(
        concatMap((batch) => this.#decode(batch)),
        concatMap((work) => this.#materialize(work)),
        switchMap((applied) => this.#pace(applied)),
        mergeMap(({ positions, sizeBytes }) => this.#commit(positions).then(() => this.intake.release(sizeBytes))),
      ),
      { defaultValue: undefined },
    )
    await this.#upkeep.finishAll()
    await this.#commit(this.#table.positions.value)
  }

  async #decode(batch: MessageBatch): Promise<Work> {
    await this.#format.prepare?.(batch.messages, this.#signal)
    return { batch, decoder: new Decoder(this.#format, batch.messages), done: 0 }
  }

  /** Lets go of the batch, so that its messages are garbage before its commit is done. */
  async #materialize(work: Work): Promise<Applied> {
    await this.#getPast(() => this.#applier.apply(work))
    this.#upkeep.watchWaiting()
    const { sizeBytes, messages } = work.batch
    return { sizeBytes, messageCount: messages.length, positions: this.#table.positions.value }
  }

  /** A batch that may share the next one's commit gives way to it, unless the source stalls. */
  #pace(applied: Applied): Observable<Applied> {
    if (this.#pacer.isDueAfter(applied.messageCount)) return of(applied)
    this.intake.release(applied.sizeBytes)
    return of({ ...applied, sizeBytes: 0 }).pipe(delay(STALL_MS))
  }

  /** Does work in its turn, and again after each bad message that is skipped. */
  async #getPast(work: () => Fault | undefined | Promise<Fault | undefined>): Promise<void> {
    for (let fault = await this.#turn.run(work); fault; fault = await this.#turn.run(work)) {
      await this.#commit()
      this.#signal.throwIfAborted()
      if (!this.badMessage$.value) this.badMessage$.next(new BadMessageError(fault))
      await firstValueFrom(
        this.badMessage$.pipe(
          filter((error) => !error),
          takeUntil(this.#stopped$),
        ),
        { defaultValue: undefined },
      )
      this.#signal.throwIfAborted()
    }
  }

  get #stopped$(): Observable<unknown> {
    return this.#signal.aborted ? of(undefined) : fromEvent(this.#signal, 'abort')
  }

  /** `progress` is a point with no work left behind it, which counts as reached once it is durable. */
  async #commit(progress?: Positions): Promise<void> {
    const positions = this.#table.positions.value
    await this.#table.shard.commit()
    if (positions !== this.#committed) this.#source.committed(positions)
    this.#committed = positions
    if (progress) this.#progress$.next(progress)
  }

  /** Has the message at this position kept as a dead letter, if it turns out to be bad or the pipeline is stopped at it. */
  skip(position: string): void {
    this.#applier.skips.add(position)
    if (this.badMessage$.value?.position === position) this.badMessage$.next(undefined)
  }

  /**
   * Resolves once the table durably covers all that the source holds now. A retraction that waits for the other half of
   * its update is waited out, unless the pipeline `isEnding`. A bad message makes it reject, unless it `outlastsBadMessages`.
   */
  async caughtUp({ isEnding = false, outlastsBadMessages = false } = {}): Promise<void> {
    const stoppedAt$ = this.badMessage$.pipe(
      filter(Boolean),
      mergeMap((error) => throwError(() => error)),
    )
    const progress$ = outlastsBadMessages ? this.#progress$ : stoppedAt$.pipe(mergeWith(this.#progress$))
    await firstValueFrom(progress$)
    const covers = await this.#source.markEnd().catch((error: unknown) => Promise.reject(this.#signal.reason ?? error))
    await firstValueFrom(progress$.pipe(filter(covers)))
    await this.#upkeep.waitOutRetractions(this.#table.shard.nowMs() + WAIT_MS.updateBefore, isEnding)
  }

  /** Runs work while nothing changes what the table shows. */
  whileStill<T>(work: () => Promise<T>): Promise<T> {
    return this.#turn.run(work)
  }

  /** With an error, `run` rejects with it. */
  stop(error: unknown = STOPPED): void {
    this.#stopping.abort(error)
  }
}

const STOPPED = new UpsinkError('STOPPED', 'The sink was stopped.')
