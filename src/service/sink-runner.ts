import { AsyncSubject, BehaviorSubject, firstValueFrom, ReplaySubject } from 'rxjs'
import type { TopicSource } from '../../connectors/kafka/reading/topic-reader.ts'
import type { Format } from '../changelog/format.ts'
import type { Counters } from '../materializer/counters.ts'
import type { OutboxHost, Share } from '../outbox/host.ts'
import { type DestinationStatus, Outbox } from '../outbox/outbox.ts'
import type { DestinationPlan } from '../outbox/plan.ts'
import { Pipeline } from '../pipeline/pipeline.ts'
import type { Source } from '../pipeline/source.ts'
import type { Table } from '../pipeline/table.ts'
import type { Document } from '../state/documents.ts'
import { stateError } from '../state/state-errors.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import { type LetterBox, LetterSender } from './letter-sender.ts'
import { LocalShard, type ShardFeatures } from './local-shard.ts'

export interface SinkParts {
  readonly source: TopicSource
  readonly format: Format
  readonly plans: readonly DestinationPlan[]
  readonly letterBox: LetterBox | undefined
  /** What the sink's other shards route to this one, if it has any. */
  readonly routed?: Source | undefined
  readonly cluster?: ClusterParts
}

/** What a shard's owner has in a cluster. */
export interface ClusterParts {
  /** Rises with each owner, on whichever instance. */
  readonly epoch: number
  readonly share: Share
  /** Resolves once all the sink's shards have first caught up. */
  caughtUp(): Promise<void>
  /** Is told that the outbox no longer needs the commits up to this one, and may keep them all the same. */
  mayRelease(sequence: number): boolean
}

/** Who is in a sink's group, and who has what. */
export interface ClusterStatus {
  /** This instance's id. */
  readonly member: string
  readonly members: readonly { readonly id: string; readonly url?: string | undefined }[]
  readonly shards: readonly {
    readonly owner: string | null
    readonly standbys: readonly string[]
    /** This instance's. */
    readonly role: 'owner' | 'standby' | 'none'
    readonly isRestoring: boolean
  }[]
}

export interface RunningStatus {
  readonly status: 'catching-up' | 'running' | 'paused'
  /** Messages in the source that the table lacks, once that is known. */
  readonly lag: number | null
  /** Why the source is not being read. */
  readonly heldBy: readonly string[]
  /** Set while the source waits for topics that do not exist. */
  readonly missingTopics?: readonly string[]
  readonly key: readonly string[] | null
  readonly match: string | readonly string[] | null
  readonly strategy: string
  readonly counters: Counters & { readonly heldMessages: number }
  readonly destinations: Readonly<Record<string, DestinationStatus>>
  readonly cluster?: ClusterStatus
}

/** One sink at work: its pipeline, its outbox, and what stops either. */
export class SinkRunner {
  readonly table: Table
  readonly pipeline: Pipeline
  readonly local: LocalShard
  /** What has stopped the sink. It is withdrawn only when a bad message is skipped. */
  readonly error$ = new BehaviorSubject<UpsinkError | undefined>(undefined)
  readonly #parts: SinkParts
  readonly #paused: Document<boolean>
  #endPause: (() => void) | undefined
  #running: Promise<void> = Promise.resolve()
  /** Emits once the table first covers its source, and fails if the sink does before. */
  readonly #caughtUp$ = new AsyncSubject<void>()
  #hasCaughtUp = false
  /** Emits once the source has accepted the state, and the outbox is open. */
  readonly #flowing$ = new ReplaySubject<Outbox>(1)
  #openingOutbox: Promise<Outbox> | undefined
  #outbox: Outbox | undefined
  #letters: LetterSender | undefined

  private constructor(index: number, table: Table, parts: SinkParts) {
    this.table = table
    this.#parts = parts
    this.pipeline = new Pipeline(table, parts.source, parts.format, parts.routed)
    this.local = new LocalShard(index, table, {
      whileStill: (work) => this.pipeline.whileStill(work),
      holdIntake: (reason) => this.pipeline.intake.hold(reason),
      caughtUp: () => firstValueFrom(this.#caughtUp$),
    })
    this.#paused = table.shard.documents.open('paused', false)
    this.#applyPause()
    // In a cluster, standbys and the subscribers of an earlier owner may follow any commit.
    if (parts.plans.length > 0 || parts.cluster) table.recordNetChanges()
    table.shard.failure$.subscribe((error) => this.#fail(error))
    this.pipeline.badMessage$.subscribe((error) => {
      if (error) table.log.error({ code: error.code }, error.message)
      this.error$.next(error)
    })
  }

  /** Takes over the table, and closes it if it fails. */
  static async open(index: number, table: Table, parts: SinkParts, features: ShardFeatures): Promise<SinkRunner> {
    const runner = new SinkRunner(index, table, parts)
    try {
      await runner.local.open(features)
      return runner
    } catch (error) {
      await runner.close()
      throw error
    }
  }

  start(): void {
    const { letterBox, cluster } = this.#parts
    const fail = (error: unknown): void => this.#fail(error)
    // State that has read nothing may be a second instance's. It must not fence the first before the source has had its say.
    const hasRead = Object.keys(this.table.positions.value).length > 0
    this.#running = this.pipeline.run(() => this.#beginForwarding()).catch(fail)
    const caughtUp = cluster?.caughtUp() ?? this.pipeline.caughtUp({ outlastsBadMessages: true })
    caughtUp.then(
      () => this.#noteCaughtUp(),
      (error: unknown) => this.#caughtUp$.error(error),
    )
    if (hasRead) this.outbox().catch(fail)
    if (this.#paused.value)
      this.table.log.warn(`the source is paused, and is not read until: upsink resume ${this.table.name}`)
    this.#letters = letterBox && new LetterSender(this.table, letterBox)
  }

  async #beginForwarding(): Promise<void> {
    const { log, name } = this.table
    const outbox = await this.outbox()
    for (const [destination, { state }] of Object.entries(outbox.status())) {
      if (state === 'paused')
        log.warn({ destination }, `forwarding is paused until: upsink resume ${name} ${destination}`)
    }
    this.#flowing$.next(outbox)
  }

  #noteCaughtUp(): void {
    if (this.#hasCaughtUp) return
    this.#hasCaughtUp = true
    this.#caughtUp$.next()
    this.#caughtUp$.complete()
    if (!this.#parts.cluster) this.table.log.info({ rows: this.table.counters.value.rows }, 'caught up')
  }

  /** For a command that needs the state but not the source. */
  startOffline(): void {
    this.#caughtUp$.error(
      new UpsinkError('STOPPED', `The rebuild of ${this.table.name} is unfinished: use upsink run.`),
    )
  }

  outbox(): Promise<Outbox> {
    this.#openingOutbox ??= Outbox.open(this.#outboxHost(), this.#parts.plans).then((outbox) => {
      this.#outbox = outbox
      outbox.stopped$.subscribe((error) => this.#fail(error))
      return outbox
    })
    return this.#openingOutbox
  }

  #outboxHost(): OutboxHost {
    const host = this.local.host('outbox')
    if (!this.#parts.cluster) return host
    const { epoch, share, mayRelease } = this.#parts.cluster
    return { ...host, epoch, share, release: (sequence) => mayRelease(sequence) && host.release(sequence) }
  }

  #fail(cause: unknown): void {
    const error = stateError(cause, this.table.name, this.table.options.dir)
    if (this.local.refusal || error === this.error$.value) return
    // In a cluster it is yet to be seen whether the sink has stopped, or the shard has only moved.
    if (!this.#parts.cluster) this.table.log.error({ code: error.code }, error.message)
    this.pipeline.stop(error)
    // Without its source the table is merely stale, and what is committed can still go out.
    if (!hasCode(error, 'SOURCE')) {
      this.local.refusal = error
      this.#closeOutbox().catch(() => undefined)
    }
    this.error$.next(error)
  }

  get isReady(): boolean {
    return this.#hasCaughtUp && !this.error$.value
  }

  /** Resolves once every destination, and the dead letters' topic, or else the named destination, has all that is committed now. */
  async delivered(destination?: string): Promise<void> {
    if (this.local.refusal) throw this.local.refusal
    const { sequence, durable } = this.table.shard.seal()
    await durable
    const outbox = await this.outbox()
    await outbox.delivered(sequence, destination).catch((error: unknown) => Promise.reject(this.local.refusal ?? error))
    // Rows that a destination rejects become letters, so these come last.
    if (destination === undefined) await this.#letters?.sentAll()
  }

  /** As `delivered`, but a destination that has stopped does not cut the wait for the others short. */
  async deliveredWherePossible(): Promise<void> {
    await Promise.allSettled(this.#parts.plans.map(({ name }) => this.delivered(name)))
    await this.delivered()
  }

  /** The last commit that every destination has, and the dead letters' topic. */
  get deliveredSequence(): number {
    const { shard, catalog, deadLetters } = this.table
    if (!this.#outbox || (this.#letters && deadLetters.hasUnsent)) return -1
    const destinations = catalog.shape ? Object.values(this.#outbox.status()) : []
    const sequences = destinations.map(({ state, delivered }) => (state === 'running' ? delivered : -1))
    return Math.min(shard.log.durable$.value, ...sequences)
  }

  /** Reads what the source holds now and no more, and delivers it. */
  async drain(): Promise<void> {
    await this.unlessStuck(this.pipeline.caughtUp({ isEnding: true, leavesHeld: true }))
    const heldMessages = this.table.normalizer.held.count
    if (heldMessages > 0) {
      this.table.log.warn({ heldMessages }, 'waiting up to a minute for the deletes of key changes')
      await this.unlessStuck(this.pipeline.caughtUp({ isEnding: true }))
    }
    this.#noteCaughtUp()
    this.pipeline.stop()
    await this.deliveredWherePossible()
  }

  /** Ends a wait for the source once a destination has stopped with a backlog that holds it. */
  async unlessStuck(reading: Promise<void>): Promise<void> {
    const stuck = firstValueFrom(this.#flowing$).then((outbox) => outbox.untilStuck())
    await Promise.race([reading, stuck]).catch((error: unknown) => Promise.reject(this.error$.value ?? error))
  }

  async setPaused(isPaused: boolean): Promise<void> {
    this.#paused.value = isPaused
    this.#paused.changed()
    this.#applyPause()
    await this.pipeline.whileStill(() => this.table.shard.commit())
  }

  #applyPause(): void {
    this.#endPause?.()
    this.#endPause = this.#paused.value ? this.pipeline.intake.hold('paused by a user') : undefined
  }

  skip(position: string): void {
    const failure = this.error$.value
    if (failure && failure !== this.pipeline.badMessage$.value) throw failure
    const stoppedAt = this.pipeline.badMessage$.value?.position
    if (stoppedAt === position) this.pipeline.skip(position)
    else
      throw new UpsinkError(
        'CONFIG',
        `The sink ${this.table.name} is ${stoppedAt ? `stopped at ${stoppedAt}` : 'not stopped at a message'}.`,
      )
  }

  status(): RunningStatus {
    const { catalog, settings, counters, normalizer } = this.table
    const { missingTopics = [] } = this.#parts.source
    return {
      status: this.#paused.value ? 'paused' : this.#hasCaughtUp ? 'running' : 'catching-up',
      lag: this.pipeline.lag ?? null,
      heldBy: this.pipeline.intake.holdReasons,
      ...(missingTopics.length > 0 && { missingTopics }),
      key: catalog.shape?.key ?? null,
      match: catalog.rules?.match ?? settings.match ?? null,
      strategy: settings.strategy.type,
      counters: { ...counters.value, heldMessages: normalizer.held.count },
      destinations: this.#outbox?.status() ?? {},
    }
  }

  get hasOutbox(): boolean {
    return this.#openingOutbox !== undefined
  }

  async #closeOutbox(): Promise<void> {
    await (await this.#openingOutbox?.catch(() => undefined))?.close()
  }

  async close(): Promise<void> {
    this.pipeline.stop()
    await Promise.allSettled([this.#running, this.#closeOutbox(), this.#letters?.close()])
    await this.local.close()
  }
}
