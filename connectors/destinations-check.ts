import type { AnyConnectorOptions, ForwardingRoot } from './destinations-config.ts'
import { storeOf } from './destinations-of-maps.ts'
import {
  type ConfigPath,
  clusterOf,
  contextOf,
  type DestinationSettings,
  destinationsOf,
  guaranteeOf,
  hazelcastOf,
  named,
  urlsOf,
} from './destinations-settings.ts'
import { topicName } from './kafka/config.ts'
import { isPostgresStore, postgresStoreSchema } from './postgres/config.ts'
import { databaseAddress, nameProblem, type TableName, tableNameOf } from './postgres/names.ts'

export interface ForwardingProblem {
  readonly path: ConfigPath
  readonly message: string
}

/** One use of a connector by one sink: as a destination, or as the place for its expired changes. */
interface Use {
  readonly sink: string
  readonly options: AnyConnectorOptions
  readonly prefix: string
  readonly path: ConfigPath
  readonly contextPath: ConfigPath
}

/** All that is wrong between the parts of a config whose parts are each well-formed. */
export function checkForwarding(config: ForwardingRoot): ForwardingProblem[] {
  const problems = [...checkGroups(config), ...checkPostgresStores(config)]
  const writers = new Map<string, Use>()
  for (const sink of Object.keys(config.sinks)) {
    const destinations = destinationsOf(config, sink)
    for (const settings of destinations) {
      problems.push(...checkOptions(config, sink, settings))
      if (destinations.find(({ name }) => name === settings.name) !== settings) {
        problems.push({ path: settings.path, message: `the sink ${sink} has another destination of this name` })
      }
    }
    // Stored changes may name an error handling that no destination does.
    for (const [, use] of redirectsOf(config, sink)) problems.push(...checkAddress(config, use))
    for (const use of usesOf(config, sink, destinations)) {
      problems.push(...checkAddress(config, use), ...checkName(config, use))
      const targets = targetsOf(config, use)
      const other = targets.map((target) => writers.get(target)).find(Boolean)
      if (other) {
        const message = `the sink ${other.sink} already writes there, through ${other.path.join('.')}`
        problems.push({ path: use.path, message: `${message}; a topic or table takes one writer` })
      }
      for (const target of targets) writers.set(target, use)
    }
  }
  // A group's fault is found once for each of its sinks.
  return [...new Map(problems.map((problem) => [JSON.stringify(problem), problem])).values()]
}

function* checkGroups(config: ForwardingRoot): Iterable<ForwardingProblem> {
  for (const [group, { sinks = [] }] of Object.entries(config.forwarding?.groups ?? {})) {
    for (const [index, sink] of sinks.entries()) {
      if (named(config.sinks, sink)) continue
      yield { path: ['forwarding', 'groups', group, 'sinks', index], message: unknown('sink', sink, config.sinks) }
    }
  }
}

function* checkPostgresStores(config: ForwardingRoot): Iterable<ForwardingProblem> {
  const maps = [
    ...Object.entries(config.sinks).map(([name, { map }]) => ({ name, map, at: ['sinks', name, 'map'] })),
    ...Object.entries(config.maps ?? {}).map(([name, map]) => ({ name, map, at: ['maps', name] })),
  ]
  for (const { name, map, at } of maps) {
    const store = storeOf(map)
    if (!store || !isPostgresStore(store)) continue
    const path = [...at, 'map-store', 'properties']
    const { data, error } = postgresStoreSchema.safeParse(store.properties)
    for (const issue of error?.issues ?? [])
      yield { path: [...path, ...(issue.path as ConfigPath)], message: issue.message }
    if (data?.key && at[0] === 'sinks') yield { path: [...path, 'key'], message: "a sink's table has the sink's key" }
    if (!data || at[0] === 'sinks') continue
    if (data.url.length > 1) yield { path: [...path, 'url'], message: "a standalone map's store takes one URL" }
    yield* checkTableName(data, name, '', path)
  }
}

function* checkTableName(
  given: Partial<TableName>,
  owner: string,
  prefix: string,
  path: ConfigPath,
): Iterable<ForwardingProblem> {
  const { schema, table } = tableNameOf(given, owner)
  for (const name of [schema, prefix + table]) {
    const message = name === undefined ? undefined : nameProblem(name)
    if (message) yield { path, message }
  }
}

function* checkOptions(
  config: ForwardingRoot,
  sink: string,
  settings: DestinationSettings,
): Iterable<ForwardingProblem> {
  const { options, pathOf } = settings
  const handlings = config.forwarding?.['error-handling']
  const handling = options['error-handling']
  if (handling !== undefined && !named(handlings, handling)) {
    yield { path: pathOf('error-handling'), message: unknown('error handling', handling, handlings) }
  }
  if (options.qos === 'exactly-once' && guaranteeOf(options) !== 'exactly-once') {
    const message = `the ${options.type} destination ${settings.name} can give at-least-once at best`
    yield { path: pathOf('qos'), message }
  }
  const { key } = config.sinks[sink]
  for (const [index, column] of (options['unit-of-order'] ?? []).entries()) {
    if (!key || key.includes(column)) continue
    const message = `${JSON.stringify(column)} is not a key column of the sink ${sink}`
    yield { path: [...pathOf('unit-of-order'), index], message }
  }
}

function* usesOf(config: ForwardingRoot, sink: string, destinations: DestinationSettings[]): Iterable<Use> {
  for (const { options, path, pathOf } of destinations) {
    yield { sink, options, prefix: options.prefix ?? '', path, contextPath: pathOf('context') }
  }
  for (const [name, use] of redirectsOf(config, sink)) {
    if (destinations.some(({ options }) => options['error-handling'] === name)) yield use
  }
}

function* redirectsOf(config: ForwardingRoot, sink: string): Iterable<[string, Use]> {
  for (const [name, { 'redirect-to': options }] of Object.entries(config.forwarding?.['error-handling'] ?? {})) {
    const path = ['forwarding', 'error-handling', name, 'redirect-to']
    if (options) yield [name, { sink, options, prefix: '', path, contextPath: [...path, 'context'] }]
  }
}

function* checkAddress(config: ForwardingRoot, { options, path, contextPath }: Use): Iterable<ForwardingProblem> {
  const context = contextOf(config, options)
  if (options.context !== undefined && !context) {
    yield { path: contextPath, message: unknown('context', options.context, config.forwarding?.contexts) }
  } else if (context && context.type !== options.type) {
    yield { path: contextPath, message: `a ${options.type} destination cannot use a ${context.type} context` }
  } else if (context && 'url' in options && options.url) {
    yield { path: [...path, 'url'], message: 'give url or context, not both' }
  } else if ((options.type === 'postgres' || options.type === 'http') && urlsOf(config, options).length === 0) {
    yield { path, message: 'give url, or a context that has one' }
  } else if (options.type === 'hazelcast' && !hazelcastOf(config, options)) {
    yield { path, message: 'Hazelcast needs the top-level hazelcast settings, such as { members: [localhost:5701] }' }
  } else if (options.type === 'kafka' && !clusterOf(config, options)) {
    yield { path, message: 'a Kafka destination needs the kafka settings, or a context' }
  }
}

function* checkName(config: ForwardingRoot, { sink, options, prefix, path }: Use): Iterable<ForwardingProblem> {
  if (options.type === 'postgres') yield* checkTableName(options, sink, prefix, path)
  if (options.type !== 'kafka') return
  const topic = prefix + (options.topic ?? sink)
  const isOnSourceCluster = clusterOf(config, options)?.brokers.some((broker) => config.kafka?.brokers.includes(broker))
  if (!topicName.safeParse(topic).success) {
    yield { path, message: `with its prefix, ${JSON.stringify(topic)} is not a name that a topic can have` }
  } else if (isOnSourceCluster && config.sinks[sink].source.topics?.includes(topic)) {
    yield { path, message: `the topic ${topic} is the source of the sink ${sink}, which would read its own output` }
  } else if (topic === options['marks-topic']) {
    yield { path, message: `the topic ${topic} is also the marks topic` }
  }
}

/** The topic or table, once for each address that it can be reached at. */
function targetsOf(config: ForwardingRoot, { sink, options, prefix }: Use): string[] {
  if (options.type === 'kafka') {
    return (clusterOf(config, options)?.brokers ?? []).map((broker) => `${broker} ${prefix}${options.topic ?? sink}`)
  }
  if (options.type === 'hazelcast') {
    const members = hazelcastOf(config, options)?.members ?? []
    return members.map((member) => `hazelcast ${member} ${prefix}${options.map ?? sink}`)
  }
  if (options.type !== 'postgres') return []
  const { schema = 'public', table } = tableNameOf(options, sink)
  return urlsOf(config, options).map((url) => JSON.stringify([databaseAddress(url), schema, prefix + table]))
}

function unknown(kind: string, name: string, known: object = {}): string {
  const names = Object.keys(known)
  return `there is no ${kind} named ${name}${names.length > 0 ? `; the config has ${names.join(', ')}` : ''}`
}
