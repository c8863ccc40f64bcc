import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { firstValueFrom, type Observable, ReplaySubject, Subject, type Subscription } from 'rxjs'
import { UpsinkError } from '../support/errors.ts'
import { makeFolder } from '../support/files.ts'
import { type DestinationStatus, Forwarder } from './forwarder.ts'
import { type OutboxHost, ownerOf } from './host.ts'
import { Ledger } from './ledger.ts'
import type { DestinationPlan } from './plan.ts'
import { openLedger } from './progress.ts'
import type { Difference } from './verify.ts'
import { viewedHost } from './view.ts'

export type { DestinationStatus, Difference }

/**
 * Stores and forwards a shard's commits to its destinations, each at its own pace.
 *
 * A destination takes one window at a time: the commits that have piled up, merged by key, or a frame of a spool. A
 * window is entered in the destination's ledger before any of it is sent, so that after a crash it can be made again,
 * change for change. Its lanes then send their parts in batches, and the next window opens once all are through. So a
 * key is never in flight twice, whatever happens to the lanes between two windows.
 *
 * On each connection the destination's mark says how far the open window has got. Any other mark than the expected one
 * means that the two sides have parted: if the destination has lost something it is filled again, and if the state has,
 * the sink stops.
 */
export class Outbox {
  /** Emits whenever a destination's status may have changed. */
  readonly changed$ = new Subject<void>()
  readonly #host: OutboxHost
  readonly #forwarders = new Map<string, Forwarder>()
  readonly #failures$ = new ReplaySubject<UpsinkError>(1)
  #subscription: Subscription | undefined
  #durable: number
  #isCatchingUp = true
  #released = -1

  private constructor(host: OutboxHost, durable: number) {
    this.#host = host
    this.#durable = durable
  }

  /** Call it before the sink's first commit of a run. A destination that is not among the plans is forgotten. */
  static async open(host: OutboxHost, plans: readonly DestinationPlan[]): Promise<Outbox> {
    const outbox = new Outbox(host, await firstValueFrom(host.durable$))
    await outbox.#start(plans)
    return outbox
  }

  async #start(plans: readonly DestinationPlan[]): Promise<void> {
    const host = this.#host
    await makeFolder(host.dir)
    for (const entry of await readdir(host.dir, { withFileTypes: true })) {
      const isGone = entry.isDirectory() && !plans.some(({ name }) => name === entry.name)
      if (isGone) await Ledger.remove(join(host.dir, entry.name))
    }
    const owner = {
      durable: () => this.#durable,
      isCatchingUp: () => this.#isCatchingUp,
      onProgress: () => {
        this.#release()
        this.changed$.next()
      },
      onSinkFailure: (error: UpsinkError) => this.#failures$.next(error),
    }
    for (const plan of plans) {
      const ledger = await openLedger(join(host.dir, plan.name), host, plan, this.#durable)
      const seen = plan.view ? viewedHost(host, plan.view, () => ledger.progress.fill === 'level') : host
      this.#forwarders.set(plan.name, new Forwarder(seen, plan, ledger, owner))
    }
    for (const forwarder of this.#forwarders.values()) forwarder.start()
    this.#subscription = host.durable$.subscribe((sequence) => {
      this.#durable = sequence
      this.#notify()
    })
    const endCatchUp = (): void => {
      this.#isCatchingUp = false
      this.#notify()
    }
    host.caughtUp().then(endCatchUp, endCatchUp)
  }

  #notify(): void {
    for (const forwarder of this.#forwarders.values()) forwarder.notify()
    this.#release()
  }

  /** Errors for which the whole sink must stop. One that concerns a single destination shows in its status. */
  get stopped$(): Observable<UpsinkError> {
    return this.#failures$.asObservable()
  }

  /** By destination. */
  status(): Record<string, DestinationStatus> {
    return Object.fromEntries([...this.#forwarders].map(([name, forwarder]) => [name, forwarder.status()]))
  }

  /** Resolves once every destination, or `only` one, has all up to this commit, and any fill. Rejects if one has stopped. */
  async delivered(sequence: number, only?: string): Promise<void> {
    const forwarders = only === undefined ? [...this.#forwarders.values()] : [this.#forwarder(only)]
    await Promise.all(forwarders.map((forwarder) => forwarder.delivered(sequence)))
  }

  /** Never resolves. Rejects once a destination has stopped with a backlog that holds the source, or on `close`. */
  untilStuck(): Promise<void> {
    return Promise.race([...this.#forwarders.values()].map((forwarder) => forwarder.untilStuck()))
  }

  /** Resolves once nothing more is sent. It lasts over a restart. */
  async pause(name: string): Promise<void> {
    await this.#forwarder(name).pause()
  }

  /** Ends a pause, or starts a destination that has stopped. */
  async resume(name: string): Promise<void> {
    await this.#forwarder(name).resume()
  }

  /** Resolves once the request is durable; `delivered` then waits until the destination is level. */
  async resync(name: string): Promise<void> {
    await this.#forwarder(name).resync()
  }

  /** The rows that differ, in no order. Changes that are on their way to a running destination do not count. */
  async *verify(name: string): AsyncIterable<Difference> {
    yield* this.#forwarder(name).verify()
  }

  async close(): Promise<void> {
    this.#subscription?.unsubscribe()
    await Promise.all([...this.#forwarders.values()].map((forwarder) => forwarder.close()))
    this.#release()
    this.#failures$.complete()
  }

  #forwarder(name: string): Forwarder {
    const forwarder = this.#forwarders.get(name)
    if (forwarder) return forwarder
    const names = [...this.#forwarders.keys()].join(', ') || 'none'
    throw new UpsinkError('CONFIG', `The ${ownerOf(this.#host)} has no destination ${name}; it has ${names}.`)
  }

  #release(): void {
    const floor = Math.min(this.#durable, ...[...this.#forwarders.values()].map(({ floor }) => floor))
    if (floor <= this.#released) return
    this.#released = floor
    this.#host.release(floor)
  }
}
