import { NO_TTL } from '../src/changelog/net-changes.ts'
import type { Destination } from '../src/outbox/destination.ts'
import type { BatchLimits, DestinationPlan } from '../src/outbox/plan.ts'
import { DEFAULT_RETRY } from '../src/support/backoff.ts'
import { UpsinkError } from '../src/support/errors.ts'
import type { ConnectorOptions, ForwardingRoot } from './destinations-config.ts'
import {
  clusterOf,
  contextOf,
  type DestinationSettings,
  destinationsOf,
  named,
  urlsOf,
} from './destinations-settings.ts'

import { databaseAddress, tableNameOf } from './postgres/names.ts'

const MIB = 2 ** 20
const DEFAULT_QUOTA_BYTES = 8192 * MIB
const TRANSACTION: BatchLimits = { count: 100_000, bytes: 8 * MIB }
const REQUEST: BatchLimits = { count: 1000, bytes: MIB / 2 }

type Connector = Pick<DestinationPlan, 'destination' | 'target' | 'address' | 'batch'>

/** Makes a sink's destinations, from a config that has passed `checkForwarding`. Nothing connects yet. */
export async function planDestinations(config: ForwardingRoot, sink: string): Promise<DestinationPlan[]> {
  const destinations = destinationsOf(config, sink)
  if (destinations.length === 0) return []
  // Stored changes may name an error handling that no destination names any longer.
  const redirects = new Map<string, Destination>()
  for (const [name, { 'redirect-to': options }] of Object.entries(config.forwarding?.['error-handling'] ?? {})) {
    if (options) redirects.set(name, (await makeConnector(config, sink, options)).destination)
  }
  const shared = { redirects, memoryBytes: memoryShare(config), onError: config.sinks[sink]['on-error'] ?? 'stop' }
  return Promise.all(
    destinations.map(async (settings) => {
      const connector = await makeConnector(config, sink, settings.options)
      return { ...shared, ...connector, ...forwardingOf(config, settings, connector) }
    }),
  )
}

function forwardingOf(config: ForwardingRoot, settings: DestinationSettings, { destination, batch }: Connector) {
  const { name, options, placementOverride } = settings
  const { retry, window, ttl } = options
  const baseMs = retry?.base ?? DEFAULT_RETRY.baseMs
  return {
    name,
    qos: options.qos ?? destination.guarantee,
    terms: {
      prefix: options.prefix ?? '',
      defaultTtlMs: ttl?.default ?? NO_TTL,
      overridesTtl: ttl?.override ?? false,
      onExpiry: named(config.forwarding?.['error-handling'], options['error-handling'])?.['on-expiry'] ?? 'discard',
      errorHandling: options['error-handling'],
    },
    retry: {
      baseMs,
      multiplier: retry?.multiplier ?? DEFAULT_RETRY.multiplier,
      maxMs: retry?.max ?? Math.max(baseMs, DEFAULT_RETRY.maxMs),
      jitter: retry?.jitter ?? DEFAULT_RETRY.jitter,
    },
    batch: { count: window?.count ?? batch.count, bytes: window?.bytes ?? batch.bytes },
    lingerMs: window?.linger ?? 0,
    unitOfOrder: options['unit-of-order'],
    lanes: options.lanes,
    routing: options.routing ?? 'hash',
    placement: placementOverride?.value ?? options.placement ?? 'per-member',
    placementOverride: placementOverride?.setting,
    quotaBytes: options.quota ?? DEFAULT_QUOTA_BYTES,
  } satisfies Partial<DestinationPlan>
}

/** All the destinations of a process share one allowance, which grows with the state's budget up to a point. */
function memoryShare(config: ForwardingRoot): number {
  const count = Object.keys(config.sinks).reduce((sum, sink) => sum + destinationsOf(config, sink).length, 0)
  const allowance = Math.min(48 * MIB, Math.max(8 * MIB, (config.state?.memory ?? 512 * MIB) / 8))
  return Math.max(MIB / 8, Math.floor(allowance / count))
}

async function makeConnector(config: ForwardingRoot, sink: string, options: ConnectorOptions): Promise<Connector> {
  const urls = urlsOf(config, options)
  switch (options.type) {
    case 'kafka': {
      const { createKafkaDestination } = await import('./kafka/destination.ts')
      const cluster = clusterOf(config, options)
      if (!cluster) throw new UpsinkError('CONFIG', `The Kafka destination of the sink ${sink} has no brokers.`)
      const topic = options.topic ?? sink
      const group = `${config.kafka?.group ?? 'upsink'}.${sink}`
      return {
        destination: createKafkaDestination({ ...options, topic }, cluster, { group }),
        target: `kafka ${options.format} ${topic}`,
        address: cluster.brokers.toSorted().join(),
        batch: TRANSACTION,
      }
    }
    case 'postgres': {
      const { createPostgresDestination } = await import('./postgres/destination.ts')
      const { schema, table } = tableNameOf(options, sink)
      return {
        destination: createPostgresDestination({ urls, schema, table }),
        target: `postgres ${JSON.stringify([schema, table])}`,
        address: urls.map(databaseAddress).sort().join(),
        batch: TRANSACTION,
      }
    }
    case 'http': {
      const { createHttpDestination } = await import('./http/destination.ts')
      const context = contextOf(config, options)
      const headers = { ...(context?.type === 'http' ? context.headers : {}), ...options.headers }
      const destination = createHttpDestination({ urls, headers, timeoutMs: options.timeout })
      return { destination, target: 'http', address: '', batch: REQUEST }
    }
    case 'function':
    case 'observer': {
      const { createFunctionDestination } = await import('./function/destination.ts')
      const destination = createFunctionDestination(
        options.type === 'function' ? options.write : (delivery) => options.observer.next(delivery),
      )
      return { destination, target: 'function', address: '', batch: REQUEST }
    }
    case 'custom':
      return { destination: options.destination, target: 'custom', address: '', batch: TRANSACTION }
  }
}
