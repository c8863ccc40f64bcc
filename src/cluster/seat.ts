import { existsSync } from 'node:fs'
import { Subject } from 'rxjs'
import { firstOf, until } from '../outbox/waiting.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { SinkRunner } from '../service/sink-runner.ts'
import { stateError } from '../state/state-errors.ts'
import { Backoff } from '../support/backoff.ts'
import { systemClock } from '../support/clock.ts'
import { hasCode, messageOf, type UpsinkError } from '../support/errors.ts'
import { ObsoleteCopy, Replica } from './changelog/replica.ts'
import type { ShardContext } from './context.ts'
import { isMendedByReopening } from './faults.ts'
import { type Calling, type Role, Tenure, type TenureEvents } from './tenure.ts'

/** A shard often comes back, as in a rolling restart. */
const KEEP_UNUSED_COPY_MS = 600_000
/** A fault that comes back this often, with no calm in between, is not mended by opening the shard again. */
const MOST_REOPENINGS = 5
const CALM_MS = 60_000

/** This instance's part in one shard: it follows the shard, owns it or leaves it alone, as the group decides. */
export class Seat implements Calling {
  role: Role = 'none'
  readonly roleChanged$ = new Subject<void>()
  readonly #context: ShardContext
  readonly #events: TenureEvents
  readonly #closing = new AbortController()
  readonly #backoff = new Backoff()
  readonly #running: Promise<void>
  #tenure: Tenure | undefined
  #reopenings = 0
  #failure: UpsinkError | undefined

  constructor(context: ShardContext, events: TenureEvents) {
    this.#context = context
    this.#events = events
    this.#running = this.#run()
  }

  /** What has stopped the shard here. */
  get error(): UpsinkError | undefined {
    return this.#failure ?? this.#tenure?.error
  }

  get runner(): SinkRunner | undefined {
    return this.#tenure?.runner
  }

  get standby(): LocalShard | undefined {
    return this.#tenure?.standby
  }

  /** Whether nobody else may be given the shard. */
  get isHolding(): boolean {
    return this.role === 'owner' || (this.#tenure?.isWriting ?? false)
  }

  get isWarm(): boolean {
    return this.#tenure?.isWarm ?? false
  }

  get isRestoring(): boolean {
    return this.role === 'owner' ? !this.runner : this.role === 'standby' && !this.isWarm
  }

  get isStored(): boolean {
    return existsSync(this.#context.options.dir)
  }

  /** `isTaken` says that another may own the shard already, so that there is no time to finish anything. */
  assign(role: Role, { isTaken }: { readonly isTaken: boolean }): void {
    const was = this.role
    this.role = role
    const isWriting = this.#tenure?.isWriting
    const mustClose = isWriting ? role !== 'owner' : role === 'none' || (was === 'owner' && role !== 'owner')
    if (mustClose && (isTaken || !isWriting)) this.#tenure?.recall()
    if (role !== was) this.roleChanged$.next()
  }

  async close(): Promise<void> {
    this.#closing.abort()
    this.assign('none', { isTaken: false })
    await this.#running
  }

  async #run(): Promise<void> {
    const { signal } = this.#closing
    while (!signal.aborted) {
      try {
        await (this.role === 'none' ? this.#rest() : this.#serve())
      } catch (cause) {
        if (!signal.aborted) await this.#stop(cause)
      }
    }
  }

  async #rest(): Promise<void> {
    const isWanted = (over: AbortSignal): Promise<void> => until(this.roleChanged$, () => this.role !== 'none', over)
    const { signal } = this.#closing
    await firstOf(signal, isWanted, (over) => systemClock.sleep(KEEP_UNUSED_COPY_MS, over))
    if (this.role === 'none') await Replica.discard(this.#context.options.dir)
    await isWanted(signal)
  }

  async #serve(): Promise<void> {
    const startMs = performance.now()
    const tenure = new Tenure(this.#context, this, this.#events)
    this.#tenure = tenure
    try {
      await tenure.run()
    } catch (cause) {
      if (tenure.wasRecalled) return
      if (performance.now() - startMs > CALM_MS) {
        this.#backoff.reset()
        this.#reopenings = 0
      }
      await this.#mend(cause)
    } finally {
      this.#tenure = undefined
    }
  }

  /** Throws what opening the shard again would not mend. An outage is ridden out without end. */
  async #mend(cause: unknown): Promise<void> {
    const { options, log } = this.#context
    const isBadCopy = cause instanceof ObsoleteCopy || hasCode(cause, 'STATE_DAMAGED')
    if (!isBadCopy && !isMendedByReopening(cause)) throw cause
    if (!hasCode(cause, 'UNAVAILABLE') && ++this.#reopenings > MOST_REOPENINGS) throw cause
    const step = isBadCopy ? "drops this disk's copy of the shard, and restores it" : 'opens the shard again'
    log.warn({ cause: messageOf(cause) }, step)
    if (isBadCopy) await Replica.discard(options.dir)
    await this.#backoff.wait(this.#closing.signal)
  }

  /** Lasts until the group gives the instance another part. */
  async #stop(cause: unknown): Promise<void> {
    const { sink, options, log } = this.#context
    const { role } = this
    this.#failure = stateError(cause, sink.name, options.dir)
    log.error({ code: this.#failure.code }, this.#failure.message)
    this.#events.onChange()
    await until(this.roleChanged$, () => this.role !== role, this.#closing.signal).catch(() => undefined)
    this.#failure = undefined
    this.#events.onChange()
  }
}
