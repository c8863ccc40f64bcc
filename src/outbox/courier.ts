import { setMaxListeners } from 'node:events'
import { Backoff } from '../support/backoff.ts'
import type { Backlog } from './backlog.ts'
import type { ForwardingContext } from './context.ts'
import { RetryLater } from './destination.ts'
import { spoolFill } from './fill.ts'
import { Lane } from './lane.ts'
import type { Halt } from './link.ts'
import { followPrefix } from './progress.ts'
import { abortable, firstOf, until } from './waiting.ts'

/** How long a write that is under way may take to end, once forwarding is to stop. */
const GRACE_MS = 2000
/** Progress that no batch depends on is saved this often, which is what lets the journal be trimmed. */
const SAVE_EVERY_MS = 1000
const LOG_OUTAGE_EVERY_MS = 60_000

/** One run of a destination's delivery loop: from a start or a resume to a pause, a failure or the end. */
export class Courier {
  /** Whether the lanes are connected, and so have checked their marks. */
  isConnected = false
  /** The cause of the outage, while one lasts. */
  outage: RetryLater | undefined
  /** Rejects with what no retry mends. */
  readonly ended: Promise<void>
  readonly #context: ForwardingContext
  readonly #backlog: Backlog
  readonly #backoff: Backoff
  readonly #soon = new AbortController()
  readonly #now = new AbortController()
  readonly #halt: Halt = { soon: this.#soon.signal, now: this.#now.signal }
  #lanes: Lane[] = []
  #savedAtMs = 0
  #loggedAtMs = 0

  constructor(context: ForwardingContext, backlog: Backlog) {
    this.#context = context
    this.#backlog = backlog
    this.#backoff = new Backoff(context.plan.retry, context.host.clock)
    setMaxListeners(0, this.#halt.soon, this.#halt.now)
    this.ended = this.#run()
  }

  async halt(): Promise<void> {
    this.#soon.abort()
    const grace = setTimeout(() => this.#now.abort(), GRACE_MS)
    await this.ended.catch(() => {})
    clearTimeout(grace)
  }

  async #run(): Promise<void> {
    try {
      for (;;) {
        this.#halt.soon.throwIfAborted()
        await this.#step().catch((error) => this.#rideOut(error))
        this.#context.changed$.next()
      }
    } catch (error) {
      if (!this.#halt.soon.aborted) throw error
    } finally {
      await this.#disconnect()
      this.#backlog.unload()
    }
  }

  async #step(): Promise<void> {
    const { ledger, host, changed$ } = this.#context
    const { progress } = ledger
    if (await this.#backlog.turns.run(async () => followPrefix(progress))) {
      await this.#disconnect()
      this.#lanes = []
    }
    await this.#connect()
    for (const { breakdown } of this.#lanes) if (breakdown) throw breakdown
    if (progress.fill) return this.#fill()
    if (this.#backlog.isEmpty) return this.#idle()
    const window = await this.#backlog.openWindow(this.#halt.soon)
    if (window) {
      changed$.next()
      await allEnded(this.#lanes.slice(0, window.record.routes.lanes).map((lane) => lane.deliver(window, this.#halt)))
      await this.#backlog.closeWindow()
    }
    if (Math.abs(host.clock.nowMs() - this.#savedAtMs) >= SAVE_EVERY_MS) await this.#save()
  }

  /** A window that was opened before the number of lanes changed still has the lanes it had then. */
  async #connect(): Promise<void> {
    const { ledger, plan, changed$ } = this.#context
    const { progress } = ledger
    const count = Math.max(progress.routes.lanes, progress.window?.routes.lanes ?? 0)
    for (const lane of this.#lanes.splice(count)) await lane.disconnect()
    while (this.#lanes.length < count)
      this.#lanes.push(new Lane(this.#context, this.#lanes.length, () => this.#recover()))
    if (this.isConnected) return
    await allEnded(this.#lanes.map((lane) => lane.connect(this.#halt.soon)))
    progress.address = plan.address
    this.isConnected = true
    changed$.next()
  }

  async #disconnect(): Promise<void> {
    this.isConnected = false
    await Promise.all(this.#lanes.map((lane) => lane.disconnect()))
  }

  async #fill(): Promise<void> {
    const { host, ledger, changed$ } = this.#context
    const { soon } = this.#halt
    await ledger.save()
    if (ledger.progress.isRebuild) await abortable(host.caughtUp(), soon)
    this.#backlog.unload()
    const table = host.table()
    if (table) return spoolFill(this.#context, this.#backlog, table, soon)
    this.#recover()
    changed$.next()
    await until(changed$, () => host.table() !== undefined, soon)
  }

  async #idle(): Promise<void> {
    const { host, changed$ } = this.#context
    const isNeeded = (): boolean => !this.#backlog.isEmpty || this.#lanes.some(({ breakdown }) => breakdown)
    const hasWork = (signal: AbortSignal): Promise<void> => until(changed$, isNeeded, signal)
    this.#recover()
    await firstOf(this.#halt.soon, hasWork, (over) => host.clock.sleep(SAVE_EVERY_MS, over))
    if (isNeeded()) return
    this.#backlog.unload()
    await this.#save()
    await hasWork(this.#halt.soon)
  }

  async #save(): Promise<void> {
    this.#savedAtMs = this.#context.host.clock.nowMs()
    await this.#context.ledger.save()
    this.#context.changed$.next()
  }

  async #rideOut(error: unknown): Promise<void> {
    if (!(error instanceof RetryLater) || this.#halt.soon.aborted) throw error
    const { host, log, counters, changed$ } = this.#context
    counters.failures++
    if (!this.outage || host.clock.nowMs() - this.#loggedAtMs >= LOG_OUTAGE_EVERY_MS) {
      this.#loggedAtMs = host.clock.nowMs()
      log.warn({ cause: error.message }, 'The destination is unavailable; its changes are kept, and it is tried again')
    }
    this.outage = error
    await this.#disconnect()
    changed$.next()
    await this.#backoff.wait(this.#halt.soon, error.delayMs)
  }

  #recover(): void {
    if (this.outage) this.#context.log.info('The destination is available again')
    this.outage = undefined
    this.#backoff.reset()
  }
}

/** Waits for every lane, so that none is left running. Of their errors it throws the gravest or the longest wait. */
async function allEnded(jobs: Promise<void>[]): Promise<void> {
  const errors = (await Promise.allSettled(jobs)).flatMap((result) =>
    result.status === 'rejected' ? [result.reason] : [],
  )
  const weight = (error: unknown): number => (error instanceof RetryLater ? error.delayMs : Number.POSITIVE_INFINITY)
  if (errors.length > 0) throw errors.reduce((worst, error) => (weight(error) > weight(worst) ? error : worst))
}
