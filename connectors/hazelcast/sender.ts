import { Backoff } from '../../src/support/backoff.ts'
import type { Request } from './batch.ts'
import { asRejection } from './errors.ts'
import type { LaneLease } from './lane-lease.ts'
import { library, type MemberConnection, type Message } from './library.ts'
import type { Link } from './link.ts'

/** Little enough for the kernel to take at once, so that none of it waits in this process. */
const WAVE = { requests: 500, bytes: 256 * 2 ** 10 }
const WAVES_IN_FLIGHT = 3
const RETRY = { baseMs: 20, multiplier: 2, maxMs: 500, jitter: 0.2 }
const NO_RETRIES = -1

export interface SenderParts {
  readonly link: Link
  readonly lease: LaneLease
  /** Follows each wave on each socket. It does nothing unless the wave comes after this writer was replaced. */
  tripwire(): Request
  readonly signal: AbortSignal
}

/** Whether the member has answered, and asks for the request to be sent again. */
function isWorthRepeating(error: unknown): boolean {
  const { RetryableHazelcastError, IndeterminateOperationStateError, MemberLeftError } = library().api
  const isRefusal = error instanceof RetryableHazelcastError && !(error instanceof MemberLeftError)
  return isRefusal || error instanceof IndeterminateOperationStateError
}

/**
 * Sends the requests of one batch, each only while the lease runs. The client's own `setAll` would reject at the first
 * failure and go on retrying the rest behind its caller's back; here the client retries nothing.
 */
export class Sender {
  /** Whether some write was acknowledged with no backup. */
  hasUnbackedWrites = false
  readonly #parts: SenderParts
  #repeats: Request[] = []
  #failure: unknown
  #rejection: unknown
  #lastRefusal: unknown

  constructor(parts: SenderParts) {
    this.#parts = parts
  }

  /** Resolves once every request is acknowledged. If it rejects, but for REJECTED, some may still be on their way. */
  async send(requests: Iterable<Request>): Promise<void> {
    const { link, signal } = this.#parts
    const backoff = new Backoff(RETRY)
    await this.#sendOnce(requests)
    const deadlineMs = performance.now() + link.settings.timeout
    while (this.#repeats.length > 0) {
      if (performance.now() > deadlineMs) throw this.#lastRefusal ?? new Error('Hazelcast answers too slowly')
      await backoff.wait(signal)
      await this.#sendOnce(this.#repeats.splice(0))
    }
    if (this.#rejection) throw this.#rejection
  }

  async #sendOnce(requests: Iterable<Request>): Promise<void> {
    const inFlight: Promise<unknown>[] = []
    for (const wave of wavesOf(requests)) {
      if (inFlight.length === WAVES_IN_FLIGHT) await inFlight.shift()
      this.#throwIfFailed()
      await this.#parts.lease.renew()
      this.#throwIfFailed()
      inFlight.push(this.#sendWave(wave))
    }
    await Promise.all(inFlight)
    this.#throwIfFailed()
  }

  #throwIfFailed(): void {
    this.#parts.signal.throwIfAborted()
    if (this.#failure) throw this.#failure
  }

  #sendWave(wave: readonly Request[]): Promise<unknown> {
    const { lease, tripwire } = this.#parts
    const used = new Set<MemberConnection>()
    const answers: Promise<unknown>[] = []
    for (const request of wave) {
      const connection = this.#connectionFor(request.partition)
      if (!connection) this.#failure ??= new Error('The connection to Hazelcast was lost')
      else if (!lease.isRunning) this.#repeats.push(request)
      else {
        used.add(connection)
        answers.push(this.#deliver(request, connection))
      }
    }
    for (const connection of used) answers.push(this.#invoke(tripwire(), connection).catch(String))
    return Promise.all(answers)
  }

  async #deliver(request: Request, connection: MemberConnection): Promise<void> {
    try {
      const response = await this.#invoke(request, connection)
      // A delete that finds nothing needs no backup.
      if (request.entryBytes > 0 && response.getNumberOfBackupAcks() === 0) this.hasUnbackedWrites = true
    } catch (error) {
      if (isWorthRepeating(error)) {
        this.#lastRefusal = error
        this.#repeats.push(request)
      } else if (asRejection(error)) this.#rejection = asRejection(error)
      else this.#failure ??= error
    }
  }

  /** Writes to the socket before it returns. */
  #invoke({ partition, message }: Request, connection: MemberConnection): Promise<Message> {
    const invocations = this.#parts.link.client.getInvocationService()
    const invocation = new (library().Invocation)(invocations, message, NO_RETRIES)
    return invocations.invoke(Object.assign(invocation, { partitionId: partition, connection }))
  }

  #connectionFor(partition: number): MemberConnection | null {
    const { client } = this.#parts.link
    const connections = client.getConnectionManager().getConnectionRegistry()
    const owner = client.getPartitionService().getPartitionOwner(partition)
    return (owner && connections.getConnection(owner)) ?? connections.getRandomConnection()
  }
}

function* wavesOf(requests: Iterable<Request>): Iterable<Request[]> {
  let wave: Request[] = []
  let bytes = 0
  for (const request of requests) {
    bytes += request.entryBytes
    if (wave.push(request) < WAVE.requests && bytes < WAVE.bytes) continue
    yield wave
    wave = []
    bytes = 0
  }
  if (wave.length > 0) yield wave
}
