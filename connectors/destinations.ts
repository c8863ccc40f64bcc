import { NO_TTL } from '../src/changelog/net-changes.ts'
import type { Sieve } from '../src/map/standalone/wan/filters.ts'
import type { Destination } from '../src/outbox/destination.ts'
import type { BatchLimits, Connector, DestinationPlan } from '../src/outbox/plan.ts'
import type { ChangeView } from '../src/outbox/view.ts'
import { DEFAULT_RETRY } from '../src/support/backoff.ts'
import { UpsinkError } from '../src/support/errors.ts'
import type { AnyConnectorOptions, ForwardingRoot } from './destinations-config.ts'
import { destinationsOfMap } from './destinations-of-maps.ts'
import {
  clusterOf,
  contextOf,
  type DestinationSettings,
  destinationsOf,
  hazelcastOf,
  named,
  urlsOf,
} from './destinations-settings.ts'

import { databaseAddress, tableNameOf } from './postgres/names.ts'

const MIB = 2 ** 20
const DEFAULT_QUOTA_BYTES = 8192 * MIB
export const TRANSACTION: BatchLimits = { count: 100_000, bytes: 8 * MIB }
const REQUEST: BatchLimits = { count: 1000, bytes: MIB / 2 }

/** Makes a sink's destinations, from a config that has passed `checkForwarding`. Nothing connects yet. */
export async function planDestinations(config: ForwardingRoot, sink: string): Promise<DestinationPlan[]> {
  const destinations = destinationsOf(config, sink)
  if (destinations.length === 0) return []
  // Stored changes may name an error handling that no destination names any longer.
  const redirects = new Map<string, Destination>()
  for (const [name, { 'redirect-to': options }] of Object.entries(config.forwarding?.['error-handling'] ?? {})) {
    if (options) redirects.set(name, (await makeConnector(config, sink, options)).destination)
  }
  const shared = { redirects, onError: config.sinks[sink]['on-error'] ?? 'stop' }
  return Promise.all(
    destinations.map(async (settings) =>
      planOf(config, settings, await makeConnector(config, sink, settings.options), shared),
    ),
  )
}

/** Settles the options that every destination has. */
export function planOf(
  config: ForwardingRoot,
  settings: Pick<DestinationSettings, 'name' | 'options' | 'tuning'> & Partial<DestinationSettings>,
  connector: Connector,
  shared: Pick<DestinationPlan, 'redirects' | 'onError'>,
): DestinationPlan {
  const { name, options, tuning, placementOverride } = settings
  const { destination, batch } = connector
  const { retry, window, ttl } = options
  const baseMs = retry?.base ?? DEFAULT_RETRY.baseMs
  return {
    ...connector,
    name,
    redirects: shared.redirects,
    onError: tuning?.onError ?? shared.onError,
    memoryBytes: memoryShare(config),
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
    batch: {
      count: window?.count ?? batch.count,
      bytes: window?.bytes ?? batch.bytes,
      keepsRepeats: tuning?.keepsRepeats,
    },
    delayMs: tuning?.delayMs,
    lingerMs: window?.linger ?? 0,
    unitOfOrder: options['unit-of-order'],
    lanes: options.lanes,
    routing: options.routing ?? 'hash',
    placement: placementOverride?.value ?? options.placement ?? 'per-member',
    placementOverride: placementOverride?.setting,
    quotaBytes: options.quota ?? DEFAULT_QUOTA_BYTES,
  }
}

/** All the destinations of a process share one allowance, which grows with the state's budget up to a point. */
function memoryShare(config: ForwardingRoot): number {
  const count = [
    ...Object.keys(config.sinks).map((sink) => destinationsOf(config, sink)),
    ...Object.values(config.maps ?? {}).map((map) => destinationsOfMap(map, config['wan-replication'])),
  ].flat().length
  const allowance = Math.min(48 * MIB, Math.max(8 * MIB, (config.state?.memory ?? 512 * MIB) / 8))
  return Math.max(MIB / 8, Math.floor(allowance / Math.max(1, count)))
}

async function makeConnector(config: ForwardingRoot, sink: string, options: AnyConnectorOptions): Promise<Connector> {
  const urls = urlsOf(config, options)
  const baseDir = config.baseDir ?? '.'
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
    case 'hazelcast': {
      const { createHazelcastDestination } = await import('./hazelcast/destination.ts')
      const cluster = hazelcastOf(config, options)
      if (!cluster) throw new UpsinkError('CONFIG', `The Hazelcast map of the sink ${sink} has no cluster.`)
      const { map = sink, evicts } = options
      return {
        destination: createHazelcastDestination({ cluster, map, evicts }),
        target: `hazelcast ${map}`,
        address: cluster.members.toSorted().join(),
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
    case 'map-store': {
      const { lendSinkStore } = await import('../src/map/standalone/store/open.ts')
      const { createStoreDestination } = await import('../src/map/standalone/store/destination.ts')
      const destination = createStoreDestination(await lendSinkStore(options.store, { map: sink, baseDir }))
      return { destination, target: 'map-store', address: '', batch: TRANSACTION }
    }
    case 'upsink': {
      const { sinkView, wanConnector } = await import('./upsink/connector.ts')
      const { senderOf } = await import('../src/map/standalone/wan/version.ts')
      const service = options.target['sender-name'] ?? [config.kafka?.brokers.toSorted(), config.kafka?.group]
      const sender = senderOf(JSON.stringify([service, sink]))
      const view = (sieve: Sieve): ChangeView => sinkView(sender, sieve)
      return wanConnector(options.reference, options.target, { map: sink, sender, baseDir, view })
    }
    case 'custom':
      return { destination: options.destination, target: 'custom', address: '', batch: TRANSACTION }
  }
}
