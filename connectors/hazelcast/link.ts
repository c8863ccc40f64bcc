import { setMaxListeners } from 'node:events'
import type { ClientConfig, IMap } from 'hazelcast-client'
import { fromEvent, type Observable, Subject, takeUntil } from 'rxjs'
import { abortable, firstOf, until } from '../../src/outbox/waiting.ts'
import { systemClock } from '../../src/support/clock.ts'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'
import { readTlsFiles } from '../tls-files.ts'
import type { HazelcastConnection } from './config.ts'
import { type Client, type Data, library } from './library.ts'

/** A map whose keys and values stay bytes. A missing value is null. */
export type RawMap = IMap<Data, Data>

export type ClusterEvent = 'connected' | 'disconnected' | 'member-joined' | 'member-left'

const WARNING_LEVEL = 1

/** One client of a cluster. It connects, and connects again, in the background; calls fail at once while it cannot. */
export class Link {
  readonly client: Client
  readonly settings: HazelcastConnection
  /** Completes when the link closes. */
  readonly events$: Observable<ClusterEvent>
  readonly #lastWarning: () => string
  readonly #closed = new AbortController()
  #ready: Promise<void> | undefined

  private constructor(
    client: Client,
    settings: HazelcastConnection,
    events$: Observable<ClusterEvent>,
    lastWarning: () => string,
  ) {
    this.client = client
    this.settings = settings
    this.events$ = events$.pipe(takeUntil(fromEvent(this.#closed.signal, 'abort')))
    this.#lastWarning = lastWarning
    setMaxListeners(0, this.#closed.signal)
    events$.subscribe((event) => {
      if (event === 'disconnected' || event === 'member-joined') this.#ready = undefined
    })
  }

  static async open(settings: HazelcastConnection): Promise<Link> {
    const { api } = library()
    const events$ = new Subject<ClusterEvent>()
    let lastWarning = 'no answer'
    const log = (level: number, _source: string, message: string, cause?: unknown): void => {
      // The client's last words on each round of attempts name no cause.
      if (level > WARNING_LEVEL || /^Unable to (get live|connect to any)/.test(message)) return
      lastWarning = (cause instanceof Error ? cause.message : message).split('\n')[0]
    }
    const ignore = (): void => {}
    const client = await api.Client.newHazelcastClient({
      ...clientConfig(settings),
      customLogger: {
        log,
        error: log.bind(null, 0),
        warn: log.bind(null, 1),
        info: ignore,
        debug: ignore,
        trace: ignore,
      },
      membershipListeners: [
        { memberAdded: () => events$.next('member-joined'), memberRemoved: () => events$.next('member-left') },
      ],
      lifecycleListeners: [
        (state) => {
          if (state === api.LifecycleState.CONNECTED) events$.next('connected')
          if (state === api.LifecycleState.DISCONNECTED) events$.next('disconnected')
        },
      ],
    })
    return new Link(client as Client, settings, events$, () => lastWarning)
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

  /** Resolves once calls can be made. Rejects with UNAVAILABLE after the timeout. */
  ready(): Promise<void> {
    this.#ready ??= this.#connected().catch((error) => {
      this.#ready = undefined
      throw error
    })
    return this.#ready
  }

  async map(name: string): Promise<RawMap> {
    await this.ready()
    // The client passes bytes in as they are, and this makes it hand them out so too.
    return Object.assign(await this.client.getMap<Data, Data>(name), { toObject: (data: Data | null) => data })
  }

  async close(): Promise<void> {
    this.#closed.abort(new UpsinkError('STOPPED', 'The connection to Hazelcast is closed.'))
    await this.client.shutdown()
  }

  async #connected(): Promise<void> {
    const { members, 'cluster-name': name, timeout: timeoutMs } = this.settings
    const connections = this.client.getConnectionManager()
    const isOnline = (): boolean => connections.getConnectionRegistry().checkIfInvocationAllowed() === null
    const connect = async (signal: AbortSignal): Promise<void> => {
      await until(this.events$, isOnline, signal)
      await abortable(this.client.getClusterService().waitForInitialMemberList(), signal)
      // A write waits for a word from each member that backs it up.
      await connections.connectToAllClusterMembers()
    }
    await firstOf(this.closed, connect, (signal) => systemClock.sleep(timeoutMs, signal))
    if (isOnline()) return
    const cause = this.#lastWarning().replace(/\.$/, '')
    throw new UpsinkError(
      'UNAVAILABLE',
      `Cannot reach the Hazelcast cluster ${name} at ${members.join(', ')}: ${cause}.`,
    )
  }
}

function clientConfig({
  members,
  'cluster-name': clusterName,
  timeout,
  tls,
  credentials,
}: HazelcastConnection): ClientConfig {
  const { ReconnectMode } = library().api
  return {
    clusterName,
    clientLabels: ['upsink'],
    network: {
      clusterMembers: members,
      connectionTimeout: Math.min(timeout, 5000),
      ...(tls && { ssl: sslConfig(tls) }),
    },
    ...(credentials && { security: { usernamePassword: credentials } }),
    connectionStrategy: {
      asyncStart: true,
      reconnectMode: ReconnectMode.ASYNC,
      connectionRetry: { initialBackoffMillis: 100, maxBackoffMillis: 1000, multiplier: 2, jitter: 0.2 },
    },
    properties: {
      'hazelcast.client.heartbeat.interval': Math.min(5000, Math.round(timeout / 3)),
      'hazelcast.client.heartbeat.timeout': timeout,
      'hazelcast.client.invocation.timeout.millis': timeout,
      'hazelcast.client.invocation.retry.pause.millis': 100,
      'hazelcast.client.internal.clean.resources.millis': 500,
      'hazelcast.client.operation.fail.on.indeterminate.state': true,
      'hazelcast.client.operation.backup.timeout.millis': 3000,
      // A request must not wait in a queue of the client's, from which a process that was frozen would still send it.
      'hazelcast.client.autopipelining.enabled': false,
    },
  }
}

function sslConfig(tls: NonNullable<HazelcastConnection['tls']>) {
  try {
    return { enabled: true, sslOptions: typeof tls === 'boolean' ? {} : readTlsFiles(tls) }
  } catch (error) {
    throw new UpsinkError('CONFIG', `Cannot use the tls files for Hazelcast: ${messageOf(error)}.`)
  }
}
