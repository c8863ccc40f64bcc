import type { Observable } from 'rxjs'
import { withRestorePermit } from '../coordination/restores.ts'
import { firstOf, until } from '../outbox/waiting.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { SinkRunner } from '../service/sink-runner.ts'
import { UpsinkError } from '../support/errors.ts'
import type { ChangelogOutlet } from './changelog/contracts.ts'
import { Replica } from './changelog/replica.ts'
import type { ShardContext } from './context.ts'
import { isMendedByReopening } from './faults.ts'
import { type Owner, takeOver } from './owner.ts'
import { Standby } from './standby.ts'

export type Role = 'owner' | 'standby' | 'none'

/** Less than this is restored in a moment, and need not queue behind the large restores. */
const PERMIT_FROM_RECORDS = 20_000
/** How long an owner may take to commit what it has read, before it leaves that to the next. */
const LETTING_GO_MS = 5000

/** What the group wants of this instance, for one shard. */
export interface Calling {
  readonly role: Role
  readonly roleChanged$: Observable<void>
}

export interface TenureEvents {
  onChange(): void
  /** The runner is about to start. */
  onOwned(runner: SinkRunner, wasRestoredCold: boolean): void
}

/** One opening of a shard: it is restored, follows its changelog until it is to be the owner, and runs until it is not. */
export class Tenure {
  /** What has stopped the runner. */
  error: UpsinkError | undefined
  /** Whether it ended because the group said so. */
  wasRecalled = false
  readonly #context: ShardContext
  readonly #calling: Calling
  readonly #events: TenureEvents
  readonly #standby: Standby
  readonly #ending = new AbortController()
  /** Once it aborts, nothing more of the shard leaves the process. */
  readonly #signal = this.#ending.signal
  #owner: Owner | undefined
  #isLettingGo = false
  #isWarm = false

  constructor(context: ShardContext, calling: Calling, events: TenureEvents) {
    this.#context = context
    this.#calling = calling
    this.#events = events
    this.#standby = new Standby(context, events.onChange)
  }

  /** Whether it may still write the shard. */
  get isWriting(): boolean {
    return this.#owner !== undefined && !this.#signal.aborted
  }

  get runner(): SinkRunner | undefined {
    return this.isWriting && !this.#isLettingGo ? this.#owner?.runner : undefined
  }

  get standby(): LocalShard | undefined {
    return this.#signal.aborted ? undefined : this.#standby.local
  }

  get isWarm(): boolean {
    return this.#isWarm && !this.#signal.aborted
  }

  get #isToOwn(): boolean {
    return this.#calling.role === 'owner'
  }

  /** Ends it at once, with whatever it had not committed. */
  recall(): void {
    const { index, sink } = this.#context
    this.wasRecalled ||= !this.#signal.aborted
    this.#ending.abort(new UpsinkError('UNAVAILABLE', `Shard ${index} of ${sink.name} has left this instance.`))
  }

  /** Resolves once an owner has let go. In every case the shard is closed afterwards. */
  async run(): Promise<void> {
    const standby = this.#standby
    const { options: shard, changelog, sink, index } = this.#context
    const hooks = { inTurn: (adopt: () => Promise<void>) => standby.take(adopt), beforeBulk: () => standby.detach() }
    const fenced = this.#fenceOnceOwner()
    fenced.catch(() => undefined)
    let replica: Replica | undefined
    try {
      replica = await Replica.open({ shard, changelog, ...hooks }, this.#signal)
      await this.#restore(replica)
      const wasRestoredCold = this.#isToOwn && replica.wasEmpty && replica.shard.sealedSequence > 0
      await this.#standBy(replica)
      this.#owner = await takeOver(this.#context, replica, await fenced, this.#signal)
      await this.#own(this.#owner, wasRestoredCold)
    } finally {
      this.#ending.abort(new UpsinkError('UNAVAILABLE', `Shard ${index} of ${sink.name} is closed on this instance.`))
      this.error = undefined
      this.#events.onChange()
      await Promise.allSettled([this.#owner?.runner.close(), standby.detach()])
      await replica?.close().catch(() => undefined)
    }
  }

  /** It does not wait for the restore, since a transaction that the last owner left open holds up the other shards. */
  async #fenceOnceOwner(): Promise<ChangelogOutlet> {
    const { member, changelog } = this.#context
    await this.#untilRole(true, this.#signal)
    await member.lease.whenHeld(this.#signal)
    return changelog.fence(this.#signal)
  }

  async #restore(replica: Replica): Promise<void> {
    const { sink, log } = this.#context
    const records = await replica.findLag()
    if (records < PERMIT_FROM_RECORDS) return replica.catchUp()
    log.info({ records, hasCopy: !replica.wasEmpty }, 'restoring from the changelog')
    // A copy that starts from nothing has no follower yet that could need its journal.
    const trimming = replica.advanced$.subscribe(() => replica.wasEmpty && replica.shard.release(replica.floor))
    const restored = withRestorePermit(sink.coordination, () => replica.catchUp(), { signal: this.#signal, log })
    await restored.finally(() => trimming.unsubscribe())
    log.info('restored')
  }

  async #standBy(replica: Replica): Promise<void> {
    const standby = this.#standby
    this.#isWarm = true
    this.#events.onChange()
    const lacksTable = (): boolean => !standby.local && replica.bookmark !== undefined
    const upkeep = replica.advanced$.subscribe(() => {
      standby.local?.release('outbox', replica.floor)
      replica.shard.checkpointIfDue()
    })
    try {
      while (!this.#isToOwn) {
        await firstOf(
          this.#signal,
          (over) => this.#untilRole(true, over),
          (over) => replica.until(lacksTable, over),
        )
        if (!this.#isToOwn && lacksTable()) await standby.attach(replica.shard)
      }
    } finally {
      upkeep.unsubscribe()
    }
    await standby.detach()
  }

  #untilRole(isToOwn: boolean, signal: AbortSignal): Promise<void> {
    return until(this.#calling.roleChanged$, () => this.#isToOwn === isToOwn, signal)
  }

  async #own({ runner, reporter }: Owner, wasRestoredCold: boolean): Promise<void> {
    const { log } = this.#context
    this.#signal.throwIfAborted()
    log.info({ wasRestoredCold }, 'owns the shard')
    const errors = runner.error$.subscribe(() => void this.#judge(runner).catch(() => undefined))
    try {
      this.#events.onOwned(runner, wasRestoredCold)
      runner.start()
      this.#events.onChange()
      await this.#untilRole(false, this.#signal)
    } finally {
      errors.unsubscribe()
    }
    this.#isLettingGo = true
    this.#events.onChange()
    const overdue = setTimeout(() => this.recall(), LETTING_GO_MS)
    await runner.close().catch(() => undefined)
    await reporter.flush()
    clearTimeout(overdue)
    log.info('has let go of the shard')
  }

  /** What an owner meets after it has been replaced, such as the next one's marks, is no fault of the sink. */
  async #judge({ error$, pipeline }: SinkRunner): Promise<void> {
    const { member, log } = this.#context
    if (isMendedByReopening(error$.value)) return this.#ending.abort(error$.value)
    await member.lease.whenHeld(this.#signal)
    if (this.error === error$.value) return
    this.error = error$.value
    // The runner tells of a bad message itself.
    if (this.error && this.error !== pipeline.badMessage$.value)
      log.error({ code: this.error.code }, this.error.message)
    this.#events.onChange()
  }
}
