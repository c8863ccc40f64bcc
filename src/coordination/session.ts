import { setMaxListeners } from 'node:events'
import { UpsinkError } from '../support/errors.ts'
import { Claim, type ClaimRequest, type Hold } from './claim.ts'
import { PERMITS_LEAF, splitQueueKey } from './names.ts'
import type { Queue } from './queue.ts'
import { QueueMirror } from './queue-mirror.ts'
import { SessionLease, type SessionTiming, Stopwatch } from './session-lease.ts'
import type { CoordinationStore, Lease } from './store.ts'

/** What a closing session waits for the store to let its locks go at once; otherwise they go with the lease. */
const REVOKE_WAIT_MS = 2000

/** Why a semaphore can never serve this request, if so. */
export function refusalOf({ kind, name, permits }: ClaimRequest, queue: Queue | undefined): UpsinkError | undefined {
  if (kind === 'lock') return undefined
  if (queue?.permits === undefined) {
    const advice = 'call init, or list it under coordination.semaphores'
    return new UpsinkError('CONFIG', `The semaphore ${name} has no permits yet: ${advice}.`)
  }
  if (permits <= queue.permits) return undefined
  return new UpsinkError('CONFIG', `The semaphore ${name} has ${queue.permits} permits in all, so never ${permits}.`)
}

/**
 * All the claims of one client in one group: one lease, one heartbeat and one watch, however many there are. It ends
 * at the first heartbeat that finds it with none.
 */
export class Session {
  readonly #store: CoordinationStore
  readonly #lease: SessionLease
  readonly #mirror = new QueueMirror((keys, isFreshRead) => this.#review(keys, isFreshRead))
  readonly #claims = new Map<string, Claim>()
  /** Keys of claims that were given up, and that the store may still have. */
  readonly #strays = new Set<string>()
  readonly #ended = new AbortController()
  #claimsMade = 0
  #revoked: Promise<void> | undefined

  private constructor(store: CoordinationStore, lease: Lease, sinceAsked: Stopwatch) {
    this.#store = store
    setMaxListeners(0, this.#ended.signal)
    this.#lease = new SessionLease(store, lease, sinceAsked, {
      signal: this.#ended.signal,
      onBeat: () => this.#tidy(),
      onLoss: (cause) => void this.#end((claim) => lost(claim, cause)),
    })
  }

  static async open(
    store: CoordinationStore,
    queuesPrefix: string,
    timing: SessionTiming,
    signal: AbortSignal,
  ): Promise<Session> {
    const sinceAsked = new Stopwatch()
    const session = new Session(store, await store.grant(timing.ttlMs, signal), sinceAsked)
    void session.#lease.keepAlive(timing.heartbeatMs)
    void session.#mirror.follow(store, queuesPrefix, session.#ended.signal)
    return session
  }

  get isOpen(): boolean {
    this.#lease.checkDeadline()
    return !this.#ended.signal.aborted
  }

  /** Joins a queue. What comes of it shows on the claim. */
  claim(request: ClaimRequest): Claim {
    const claim = new Claim(`${request.queue}${this.#lease.id}.${++this.#claimsMade}`, request)
    this.#claims.set(claim.key, claim)
    this.#write(claim).catch((error) => this.withdraw(claim, error))
    return claim
  }

  holdOf(claim: Claim, fence: bigint): Hold {
    const currentSignal = (): AbortSignal => {
      this.#lease.checkDeadline()
      return claim.signal
    }
    let released: Promise<void> | undefined
    return {
      fence,
      get signal() {
        return currentSignal()
      },
      get isHeld() {
        return !currentSignal().aborted
      },
      release: () => {
        this.#lease.checkDeadline()
        released ??= this.withdraw(claim, new UpsinkError('STOPPED', `The ${describe(claim)} was released.`))
        return released
      },
    }
  }

  async withdraw(claim: Claim, reason: UpsinkError): Promise<void> {
    if (!this.#claims.delete(claim.key)) return
    claim.end(reason)
    await this.#remove(claim.key)
  }

  close(reason: UpsinkError): Promise<void> {
    return this.#end(() => reason)
  }

  async #write(claim: Claim): Promise<void> {
    const put = { key: claim.key, value: String(claim.request.permits), leaseId: this.#lease.id }
    const outcome = await this.#store.put(put, this.#ended.signal)
    if (typeof outcome !== 'bigint') return this.#end((each) => lost(each, 'its session has ended'))
    claim.revision = outcome
    this.#review([claim.key], false)
  }

  async #remove(key: string): Promise<void> {
    this.#strays.delete(key)
    await this.#store.delete({ key }, this.#ended.signal).catch(() => this.#strays.add(key))
  }

  #tidy(): void {
    if (this.#claims.size === 0) void this.close(new UpsinkError('STOPPED', 'The session was idle.'))
    else for (const key of [...this.#strays]) void this.#remove(key)
  }

  #review(keys: readonly string[], isFreshRead: boolean): void {
    if (!this.isOpen) return
    const touchesAll = isFreshRead || keys.some((key) => splitQueueKey(key)[1] === PERMITS_LEAF)
    const changed = touchesAll ? [...keys, ...this.#claims.keys()] : keys
    for (const prefix of new Set(changed.map((key) => splitQueueKey(key)[0]))) {
      for (const { key, fence } of this.#mirror.queue(prefix)?.served() ?? []) {
        const claim = this.#claims.get(key)
        if (claim && !refusalOf(claim.request, this.#mirror.queue(prefix))) claim.place(fence)
      }
    }
    for (const key of changed) this.#reviewKey(key)
  }

  #reviewKey(key: string): void {
    const [prefix, leaf] = splitQueueKey(key)
    const queue = this.#mirror.queue(prefix)
    const claim = this.#claims.get(key)
    if (!claim) {
      // A write that was thought lost can land after its claim was given up, and would block the queue.
      if (queue?.has(key) && leaf.startsWith(`${this.#lease.id}.`)) void this.#remove(key)
    } else if (queue?.has(key)) {
      const refusal = claim.fence === undefined && refusalOf(claim.request, queue)
      if (refusal) void this.withdraw(claim, refusal)
      else claim.place(undefined)
    } else if (claim.isPlaced || (claim.revision !== undefined && claim.revision <= this.#mirror.revision)) {
      void this.#explainRemoval(claim)
    }
  }

  /** Only the end of the lease and the object's destruction remove a claim. A waiter goes on after the one only. */
  async #explainRemoval(claim: Claim): Promise<void> {
    if (claim.fence !== undefined)
      return this.withdraw(claim, lost(claim, 'it was destroyed, or its session has ended'))
    await this.#lease.renew().catch(() => undefined)
    await this.withdraw(claim, new UpsinkError('STOPPED', `The ${describe(claim)} was destroyed.`))
  }

  #end(reasonFor: (claim: Claim) => UpsinkError): Promise<void> {
    if (this.#revoked) return this.#revoked
    this.#revoked = this.#store.revoke(this.#lease.id, AbortSignal.timeout(REVOKE_WAIT_MS)).catch(() => undefined)
    this.#ended.abort()
    const claims = [...this.#claims.values()]
    this.#claims.clear()
    for (const claim of claims) claim.end(reasonFor(claim))
    return this.#revoked
  }
}

function describe({ request }: Claim): string {
  return `${request.kind} ${request.name}`
}

function lost(claim: Claim, cause: string): UpsinkError {
  return new UpsinkError('LOCK_LOST', `The ${describe(claim)} was lost: ${cause}.`)
}
