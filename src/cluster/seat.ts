import { existsSync } from 'node:fs'
import { Subject } from 'rxjs'
import { withRestorePermit } from '../coordination/restores.ts'
import { firstOf, until } from '../outbox/waiting.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { SinkRunner } from '../service/sink-runner.ts'
import { stateError } from '../state/state-errors.ts'
import { Backoff } from '../support/backoff.ts'
import { systemClock } from '../support/clock.ts'
import { hasCode, messageOf, UpsinkError } from '../support/errors.ts'
import { ObsoleteCopy, Replica } from './changelog/replica.ts'
import type { ShardContext } from './context.ts'
import { type Owner, takeOver } from './owner.ts'
import { Standby } from './standby.ts'

export type Role = 'owner' | 'standby' | 'none'

/** Less than this is restored in a moment, and need not queue behind the large restores. */
const PERMIT_FROM_RECORDS = 20_000
/** How long an owner may take to commit what it has read, before it leaves that to the next. */
const LETTING_GO_MS = 5000
/** A shard often comes back, as in a rolling restart. */
const KEEP_UNUSED_COPY_MS = 600_000
/** A fault that comes back this often, with no calm in between, is not mended by starting again. */
const MOST_FRESH_STARTS = 5
const CALM_MS = 60_000

export interface SeatEvents {
  onChange(): void
  /** The runner is about to start. */
  onOwned(runner: SinkRunner, wasRestoredCold: boolean): void
}

/** This instance's part in one shard: it follows the shard, owns it or leaves it alone, as the group decides. */
export class Seat {
  role: Role = 'none'
  /** What has stopped the shard here. */
  error: UpsinkError | undefined
  readonly #context: ShardContext
  readonly #events: SeatEvents
  readonly #changed$ = new Subject<void>()
  readonly #closing = new AbortController()
  readonly #standby: Standby
  readonly #running: Promise<void>
  /** Aborts when the shard must be closed, and nothing more of it may leave the process. */
  #tenure = new AbortController()
  #owner: Owner | undefined
  #isLettingGo = false
  #isWarm = false

  constructor(context: ShardContext, events: SeatEvents) {
    this.#context = context
    this.#events = events
    this.#standby = new Standby(context, () => this.#changed())
    this.#running = this.#run()
  }

  get runner(): SinkRunner | undefined {
    return this.#tenure.signal.aborted || this.#isLettingGo ? undefined : this.#owner?.runner
  }

  get standby(): LocalShard | undefined {
    return this.#tenure.signal.aborted ? undefined : this.#standby.local
  }

  /** Whether it may still write the shard. */
  get isHolding(): boolean {
    return this.role === 'owner' || (this.#owner !== undefined && !this.#tenure.signal.aborted)
  }

  get isWarm(): boolean {
    return this.#isWarm && !this.#tenure.signal.aborted
  }

  get isStored(): boolean {
    return existsSync(this.#context.options.dir)
  }

  /** `isTaken` says that another may own the shard already, so that there is no time to finish anything. */
  assign(role: Role, { isTaken }: { readonly isTaken: boolean }): void {
    const was = this.role
    this.role = role
    const canLetGo = this.#owner !== undefined && !isTaken
    const mustClose = this.#owner ? role !== 'owner' : role === 'none' || (was === 'owner' && role !== 'owner')
    if (mustClose && !canLetGo) this.#end()
    if (role !== was) this.#changed()
  }

  async close(): Promise<void> {
    this.#closing.abort()
    this.assign('none', { isTaken: false })
    await this.#running
  }

  #changed(): void {
    this.#changed$.next()
    this.#events.onChange()
  }

  #end(cause: unknown = this.#moved()): void {
    this.#tenure.abort(cause)
  }

  #moved(): UpsinkError {
    const { index, sink } = this.#context
    return new UpsinkError('UNAVAILABLE', `The shard ${index} of ${sink.name} has left this instance.`)
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing
    let backoff = new Backoff()
    while (!signal.aborted) {
      const startMs = performance.now()
      try {
        await (this.role === 'none' ? this.#rest() : this.#serve())
      } catch (cause) {
        if (performance.now() - startMs > CALM_MS) backoff = new Backoff()
        await this.#recover(cause, backoff).catch((error: unknown) => this.#stop(error))
      }
    }
  }

  async #rest(): Promise<void> {
    const isWanted = (over: AbortSignal): Promise<void> => until(this.#changed$, () => this.role !== 'none', over)
    const { signal } = this.#closing
    await firstOf(signal, isWanted, (over) => systemClock.sleep(KEEP_UNUSED_COPY_MS, over))
    if (this.role === 'none') await Replica.discard(this.#context.options.dir)
    await isWanted(signal)
  }

  async #serve(): Promise<void> {
    this.#tenure = new AbortController()
    const { signal } = this.#tenure
    const standby = this.#standby
    const { options: shard, changelog } = this.#context
    const hooks = { inTurn: (adopt: () => Promise<void>) => standby.take(adopt), beforeBulk: () => standby.detach() }
    const replica = await Replica.open({ shard, changelog, ...hooks }, signal)
    try {
      await this.#restore(replica, signal)
      const wasRestoredCold = this.role === 'owner' && replica.wasEmpty && replica.shard.sealedSequence > 0
      await this.#standBy(replica, signal)
      this.#owner = await takeOver(this.#context, replica, signal)
      await this.#own(this.#owner, wasRestoredCold, signal)
    } finally {
      this.#end()
      const owner = this.#owner
      this.#owner = undefined
      this.#isWarm = false
      this.#isLettingGo = false
      this.error = undefined
      this.#changed()
      await Promise.allSettled([owner?.runner.close(), standby.detach()])
      await replica.close().catch(() => undefined)
    }
  }

  async #restore(replica: Replica, signal: AbortSignal): Promise<void> {
    const { sink, log } = this.#context
    const records = await replica.findLag()
    if (records < PERMIT_FROM_RECORDS) return replica.catchUp()
    log.info({ records, hasCopy: !replica.wasEmpty }, 'restoring from the changelog')
    // A copy that starts from nothing has no follower yet that could need its journal.
    const trimming = replica.advanced$.subscribe(() => replica.wasEmpty && replica.shard.release(replica.floor))
    await withRestorePermit(sink.coordination, () => replica.catchUp(), { signal, log }).finally(() =>
      trimming.unsubscribe(),
    )
    log.info('restored')
  }

  /** Returns once it is to be the owner. */
  async #standBy(replica: Replica, signal: AbortSignal): Promise<void> {
    const standby = this.#standby
    this.#isWarm = true
    this.#changed()
    const isOwner = (): boolean => this.role === 'owner'
    const upkeep = replica.advanced$.subscribe(() => {
      standby.local?.release('outbox', replica.floor)
      replica.shard.checkpointIfDue()
    })
    try {
      while (!isOwner()) {
        await firstOf(
          signal,
          (over) => until(this.#changed$, isOwner, over),
          (over) => replica.until(() => !standby.local && replica.bookmark !== undefined, over),
        )
        if (!isOwner()) await standby.attach(replica.shard)
      }
    } finally {
      upkeep.unsubscribe()
    }
    await standby.detach()
  }

  async #own({ runner, reporter }: Owner, wasRestoredCold: boolean, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted()
    this.#context.log.info({ wasRestoredCold }, 'owns the shard')
    const errors = runner.error$.subscribe((error) => void this.#judge(error, runner, signal).catch(() => undefined))
    try {
      this.#events.onOwned(runner, wasRestoredCold)
      runner.start()
      this.#changed()
      await until(this.#changed$, () => this.role !== 'owner', signal)
    } finally {
      errors.unsubscribe()
    }
    this.#isLettingGo = true
    this.#changed()
    const overdue = setTimeout(() => this.#end(), LETTING_GO_MS)
    await runner.close().catch(() => undefined)
    await reporter.flush()
    clearTimeout(overdue)
    this.#context.log.info('has let go of the shard')
  }

  /** What an owner meets after it has been replaced, such as the next one's marks, is no fault of the sink. */
  async #judge(error: UpsinkError | undefined, runner: SinkRunner, signal: AbortSignal): Promise<void> {
    if (mayMend(error)) return this.#end(error)
    await this.#context.member.lease.whenHeld(signal)
    if (this.error === runner.error$.value) return
    this.error = runner.error$.value
    // The runner tells of a bad message itself.
    if (this.error && this.error !== runner.pipeline.badMessage$.value)
      this.#context.log.error({ code: this.error.code }, this.error.message)
    this.#changed()
  }

  async #recover(cause: unknown, backoff: Backoff): Promise<void> {
    const { options, log } = this.#context
    if (this.#closing.signal.aborted || hasCode(cause, 'UNAVAILABLE')) return
    if (!mayMend(cause) || backoff.failures >= MOST_FRESH_STARTS) throw cause
    if (hasCode(cause, 'CONFLICT')) log.warn({ cause: cause.message }, 'was fenced, and opens the shard again')
    else {
      log.warn({ cause: messageOf(cause) }, "drops this disk's copy of the shard, and restores it from the changelog")
      await Replica.discard(options.dir)
    }
    await backoff.wait(this.#closing.signal).catch(() => undefined)
  }

  /** Lasts until the group gives the instance another part. */
  async #stop(cause: unknown): Promise<void> {
    const { sink, options, log } = this.#context
    const { role } = this
    this.error = stateError(cause, sink.name, options.dir)
    log.error({ code: this.error.code }, this.error.message)
    this.#changed()
    await until(this.#changed$, () => this.role !== role, this.#closing.signal).catch(() => undefined)
    if (!this.#closing.signal.aborted) this.error = undefined
  }
}

/** Kafka has all of the shard, so opening it afresh mends a lost fence and a bad disk alike. */
function mayMend(error: unknown): boolean {
  return (
    error instanceof ObsoleteCopy ||
    (['UNAVAILABLE', 'CONFLICT', 'STATE_DAMAGED'] as const).some((code) => hasCode(error, code))
  )
}
