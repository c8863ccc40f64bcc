import {
  BehaviorSubject,
  concatMap,
  EMPTY,
  filter,
  finalize,
  firstValueFrom,
  fromEvent,
  lastValueFrom,
  merge,
  mergeMap,
  Observable,
  of,
  ReplaySubject,
  switchMap,
  takeUntil,
  throwError,
} from 'rxjs'
import type { Format } from '../changelog/format.ts'
import { WAIT_MS } from '../materializer/waiting-retractions.ts'
import type { Clock } from '../support/clock.ts'
import { UpsinkError } from '../support/errors.ts'
import { Mutex } from '../support/mutex.ts'
import { readAhead } from './ahead/read-ahead.ts'
import { Applier, type BadMessage, type Fault, UNSETTLED, type Work } from './applier.ts'
import { CommitPacer } from './commit-pacer.ts'
import { Decoder } from './decode.ts'
import { Intake, type Taken } from './intake.ts'
import type { Positions, Source } from './source.ts'
import type { Table } from './table.ts'
import { Upkeep } from './upkeep.ts'

/** The sink has stopped at a message. It goes on if that position is skipped. */
export class BadMessageError extends UpsinkError {
  readonly position: string

  constructor({ position, cause, isFlood }: BadMessage) {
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
  readonly release: () => void
  readonly changeCount: number
  readonly positions: Positions
}

/** Moves messages from a source into a table. */
export class Pipeline {
  readonly intake: Intake
  /** The message that the pipeline is stopped at, if any. */
  readonly badMessage$ = new BehaviorSubject<BadMessageError | undefined>(undefined)
  readonly #table: Table
  readonly #source: Source
  readonly #routed: Source | undefined
  readonly #sources: readonly Source[]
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
  #changesPerRecord = 1

  /** `routed` gives the records that the sink's other shards route to this one, if it has any. */
  constructor(table: Table, source: Source, format: Format, routed?: Source) {
    this.#routed = routed
    this.#sources = routed ? [source, routed] : [source]
    this.#table = table
    this.#source = source
    this.#format = format
    this.#committed = table.positions.value
    this.intake = new Intake(table.options.budget.inFlightBytes)
    this.#pacer = new CommitPacer(table)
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
    return this.#lagAt(this.#committed)
  }

  /** A routed record counts for as many messages as the last ones held changes. */
  #lagAt(positions: Positions): number | undefined {
    const lag = this.#source.lag(positions)
    const records = this.#routed ? this.#routed.lag(positions) : 0
    return lag === undefined || records === undefined ? undefined : lag + Math.round(records * this.#changesPerRecord)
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
    await this.#turn.run(() => this.#commit()).finally(() => Promise.all(this.#sources.map((source) => source.close())))
    if (failure && failure !== STOPPED) throw failure
  }

  async #flow(onOpen?: () => Promise<unknown>): Promise<void> {
    const { stateId, isRebuilt } = this.#table.shard.identity
    const start = { stateId, isRebuilt, positions: this.#committed }
    await Promise.all(this.#sources.map((source) => source.open(start, this.#signal)))
    await onOpen?.()
    await this.#getPast(() => this.#applier.finishPending())
    await this.#commit(this.#table.positions.value)
    this.#upkeep.start((error) => this.stop(error))
    await lastValueFrom(
      merge(this.#messages$(), this.#routedRecords$()).pipe(
        switchMap((applied) => this.#pace(applied)),
        mergeMap(({ positions, release }) => this.#commit(positions).then(release)),
      ),
      { defaultValue: undefined },
    )
    await this.#upkeep.finishAll()
    await this.#commit(this.#table.positions.value)
  }

  #messages$(): Observable<Applied> {
    const ahead = readAhead(this.#source, this.#format, this.#table)
    return this.intake.batches(ahead ?? this.#source, this.#signal).pipe(
      concatMap((taken) => this.#prepare(taken)),
      concatMap((taken) => {
        const { messages, decoded } = taken.batch
        const decoder = new Decoder(this.#format, messages, decoded)
        const applied = this.#materialize(taken, (work) => this.#applier.apply(work, decoder))
        return decoded ? applied.finally(() => ahead?.finish(decoded)) : applied
      }),
      finalize(() => ahead?.close()),
    )
  }

  #routedRecords$(): Observable<Applied> {
    const { receiver } = this.#table
    if (!this.#routed || !receiver) return EMPTY
    return this.intake.batches(this.#routed, this.#signal).pipe(
      concatMap(async (taken) => {
        const applied = await this.#materialize(taken, (work) => this.#applier.applyRouted(work, receiver))
        this.#changesPerRecord = Math.max(1, applied.changeCount / Math.max(1, taken.batch.messages.length))
        return applied
      }),
    )
  }

  async #prepare(taken: Taken): Promise<Taken> {
    await this.#format.prepare?.(taken.batch.messages, this.#signal)
    return taken
  }

  /** Lets go of the batch, so that its messages are garbage before its commit is done. */
  async #materialize({ batch, release }: Taken, apply: (work: Work) => Promise<Fault | undefined>): Promise<Applied> {
    const work = { batch, done: 0, changeCount: 0 }
    await this.#getPast(() => apply(work))
    this.#upkeep.watchWaiting()
    return { release, changeCount: work.changeCount, positions: this.#table.positions.value }
  }

  /** A batch that may share the next one's commit gives way to it, unless the source stalls. */
  #pace(applied: Applied): Observable<Applied> {
    if (this.#pacer.isDueAfter(applied.changeCount, this.#lagAt(applied.positions) ?? 0)) return of(applied)
    applied.release()
    return after(STALL_MS, this.#table.options.clock, applied)
  }

  /** Does work in its turn, and again each time that what stood in its way has gone. */
  async #getPast(work: () => Fault | undefined | Promise<Fault | undefined>): Promise<void> {
    const { shard, catalog } = this.#table
    for (let fault = await this.#turn.run(work); fault; fault = await this.#turn.run(work)) {
      await this.#commit()
      this.#signal.throwIfAborted()
      if (fault !== UNSETTLED && !this.badMessage$.value) this.badMessage$.next(new BadMessageError(fault))
      const gone$: Observable<unknown> =
        fault === UNSETTLED
          ? shard.log.durable$.pipe(filter(() => catalog.isSettled))
          : this.badMessage$.pipe(filter((error) => !error))
      await firstValueFrom(gone$.pipe(takeUntil(this.#stopped$)), { defaultValue: undefined })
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
    if (positions !== this.#committed) for (const source of this.#sources) source.committed(positions)
    this.#committed = positions
    if (progress) this.#progress$.next(progress)
  }

  /** Has the message at this position kept as a dead letter, if it turns out to be bad or the pipeline is stopped at it. */
  skip(position: string): void {
    this.#applier.skips.add(position)
    if (this.badMessage$.value?.position === position) this.badMessage$.next(undefined)
  }

  /**
   * Resolves once all that the source holds now is durably in the table, or on its way to other shards. That includes
   * held messages, unless it `leavesHeld`. A retraction that waits for the other half of its update is waited out, unless
   * the pipeline `isEnding`. A bad message makes it reject, unless it `outlastsBadMessages`.
   */
  async caughtUp({ isEnding = false, outlastsBadMessages = false, leavesHeld = false } = {}): Promise<void> {
    const { shard, normalizer } = this.#table
    const progress$ = await this.#cover(this.#source, outlastsBadMessages)
    if (!leavesHeld) await firstValueFrom(merge(progress$, shard.log.durable$).pipe(filter(normalizer.held.mark())))
    await this.#upkeep.waitOutRetractions(shard.nowMs() + WAIT_MS.updateBefore, isEnding)
  }

  /** Resolves once all that other shards have routed here by now is durably in the table. */
  async caughtUpWithRouted({ outlastsBadMessages = false } = {}): Promise<void> {
    if (this.#routed) await this.#cover(this.#routed, outlastsBadMessages)
  }

  /** Waits for the end that a source has now, and gives the progress from there on. */
  async #cover(source: Source, outlastsBadMessages: boolean): Promise<Observable<Positions>> {
    const stoppedAt$ = this.badMessage$.pipe(
      filter(Boolean),
      mergeMap((error) => throwError(() => error)),
    )
    const progress$ = outlastsBadMessages ? this.#progress$ : merge(stoppedAt$, this.#progress$)
    await firstValueFrom(progress$)
    const covers = await source.markEnd().catch((error: unknown) => Promise.reject(this.#signal.reason ?? error))
    await firstValueFrom(progress$.pipe(filter(covers)))
    return progress$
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

/** RxJS's own `delay` goes by the system's time, which a test cannot move. */
function after<T>(durationMs: number, clock: Clock, value: T): Observable<T> {
  return new Observable((subscriber) => {
    const over = new AbortController()
    clock.sleep(durationMs, over.signal).then(
      () => of(value).subscribe(subscriber),
      () => undefined,
    )
    return () => over.abort(STOPPED)
  })
}
