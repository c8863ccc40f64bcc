import type { ClientConfig } from 'hazelcast-client'
import { type Observable, Subject } from 'rxjs'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'
import { readTlsFiles } from '../tls-files.ts'
import type { HazelcastConnection } from './config.ts'
import { type Client, library } from './library.ts'

export type ClusterEvent = 'connected' | 'disconnected' | 'member-joined' | 'member-left'

const WARNING_LEVEL = 1

export interface StartedClient {
  readonly client: Client
  readonly events$: Observable<ClusterEvent>
  /** Resolves once it has tried every address in vain. */
  readonly missed: Promise<void>
  lastWarning(): string
}

/** The client connects in the background, and never gives up. Only its log says why it cannot. */
export async function startClient(settings: HazelcastConnection): Promise<StartedClient> {
  const { api } = library()
  const events$ = new Subject<ClusterEvent>()
  const ignore = (): void => {}
  let miss = ignore
  const missed = new Promise<void>((resolve) => (miss = resolve))
  let lastWarning = 'no answer'
  const log = (level: number, _source: string, message: string, cause?: unknown): void => {
    // Its last words on each round of attempts name no cause.
    if (/^Unable to (get live|connect to any)/.test(message)) miss()
    else if (level <= WARNING_LEVEL) lastWarning = (cause instanceof Error ? cause.message : message).split('\n')[0]
  }
  const client = (await api.Client.newHazelcastClient({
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
  })) as Client
  // This starts the timer that keeps every member connected. Each call starts another, and a shutdown ends only the last.
  await client.getConnectionManager().connectToAllClusterMembers()
  return { client, events$, missed, lastWarning: () => lastWarning }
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
