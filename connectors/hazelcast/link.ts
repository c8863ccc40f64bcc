import { setMaxListeners } from 'node:events'
import type { IMap } from 'hazelcast-client'
import { fromEvent, type Observable, takeUntil } from 'rxjs'
import { abortable, firstOf, until } from '../../src/outbox/waiting.ts'
import { systemClock } from '../../src/support/clock.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { type ClusterEvent, type StartedClient, startClient } from './client.ts'
import type { HazelcastConnection } from './config.ts'
import type { Client, Data } from './library.ts'

/** A map whose keys and values stay bytes. A missing value is null. */
export type RawMap = IMap<Data, Data>

const MAP_SERVICE = 'hz:impl:mapService'

/** One client of a cluster. It connects, and connects again, in the background; calls fail at once while it cannot. */
export class Link {
  readonly client: Client
  readonly settings: HazelcastConnection
  /** Completes when the link closes. */
  readonly events$: Observable<ClusterEvent>
  readonly #started: StartedClient
  readonly #closed = new AbortController()
  /** Members give a map its indexes when they are told of it. */
  readonly #untoldMaps = new Set<string>()
  /** Whether the members or the maps have changed since it last got ready. */
  #isStale = true
  #isPreparing = false
  #ready = Promise.resolve()

  private constructor(started: StartedClient, settings: HazelcastConnection) {
    this.#started = started
    this.client = started.client
    this.settings = settings
    this.events$ = started.events$.pipe(takeUntil(fromEvent(this.#closed.signal, 'abort')))
    setMaxListeners(0, this.#closed.signal)
    started.events$.subscribe((event) => {
      this.#isStale ||= event === 'disconnected' || event === 'member-joined'
    })
  }

  static async open(settings: HazelcastConnection): Promise<Link> {
    return new Link(await startClient(settings), settings)
  }

  get partitionCount(): number {
    return this.client.getPartitionService().getPartitionCount()
  }

  get memberIds(): string[] {
    return this.client
      .getCluster()
      .getMembers()
      .map(({ uuid }) => uuid.toString())
  }

  /** Aborts when the link closes. */
  get closed(): AbortSignal {
    return this.#closed.signal
  }

  get isOnline(): boolean {
    return this.client.getConnectionManager().getConnectionRegistry().checkIfInvocationAllowed() === null
  }

  /** Why the cluster is out of reach, while it is. */
  get outage(): UpsinkError | undefined {
    if (this.isOnline) return undefined
    const { members, 'cluster-name': name } = this.settings
    const cause = this.#started.lastWarning().replace(/\.$/, '')
    return new UpsinkError(
      'UNAVAILABLE',
      `Cannot reach the Hazelcast cluster ${name} at ${members.join(', ')}: ${cause}.`,
    )
  }

  /** Resolves once calls can be made, for its callers in their order. Rejects with UNAVAILABLE after the timeout. */
  ready(): Promise<void> {
    if (this.#isStale && !this.#isPreparing) this.#ready = this.#prepare()
    return this.#ready
  }

  /** Resolves once it is ready, has been refused at every address, or has waited this long. */
  async tried(waitMs: number): Promise<void> {
    const settled = Promise.race([this.ready().catch(() => undefined), this.#started.missed])
    await firstOf(
      this.closed,
      () => settled,
      (signal) => systemClock.sleep(waitMs, signal),
    )
  }

  /** It needs no connection, nor does adding a listener to it. Any other call must wait for `ready`. */
  async mapInAdvance(name: string): Promise<RawMap> {
    const map = await this.client.proxyManager.getOrCreateProxy(name, MAP_SERVICE, false)
    this.#untoldMaps.add(name)
    this.#isStale = true
    // The client passes bytes in as they are, and this makes it hand them out so too.
    return Object.assign(map, { toObject: (data: Data | null) => data })
  }

  async map(name: string): Promise<RawMap> {
    const map = await this.mapInAdvance(name)
    await this.ready()
    return map
  }

  async close(): Promise<void> {
    this.#closed.abort(new UpsinkError('STOPPED', 'The connection to Hazelcast is closed.'))
    await this.client.shutdown()
  }

  async #prepare(): Promise<void> {
    this.#isPreparing = true
    try {
      while (this.#isStale) {
        this.#isStale = false
        await firstOf(
          this.closed,
          (signal) => this.#connect(signal),
          (signal) => systemClock.sleep(this.settings.timeout, signal),
        )
        const { outage } = this
        if (outage) throw outage
        await Promise.all([...this.#untoldMaps].map((name) => this.#tellOf(name)))
      }
    } catch (error) {
      this.#isStale = true
      throw error
    } finally {
      this.#isPreparing = false
    }
  }

  async #connect(signal: AbortSignal): Promise<void> {
    await until(this.events$, () => this.isOnline, signal)
    await abortable(this.client.getClusterService().waitForInitialMemberList(), signal)
    // A write waits for a word from each member that backs it up.
    await this.client.getConnectionManager().tryConnectToAllClusterMembers(this.client.getCluster().getMembers())
  }

  async #tellOf(map: string): Promise<void> {
    await this.client.proxyManager.createProxy(map, MAP_SERVICE, () => this.#untoldMaps.delete(map))
  }
}
