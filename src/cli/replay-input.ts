// Where `replay`, `record` and `init` read from. Kafka, zod and YAML are loaded only by a call that needs them.

import { dirname, resolve } from 'node:path'
import type { Logger } from 'pino'
import type { ZodType } from 'zod'
import { KnownSchemas } from '../../connectors/file/known-schemas.ts'
import { createFileSource } from '../../connectors/file/source.ts'
import type { RegistryOptions, SchemaSource } from '../../connectors/formats/options.ts'
import type { KafkaConnection } from '../../connectors/kafka/config.ts'
import type { TopicRange } from '../../connectors/kafka/reading/range.ts'
import type { Connections } from '../config/replay-view.ts'
import type { ParsedConfig } from '../config/schema.ts'
import type { Source } from '../pipeline/source.ts'
import { UpsinkError } from '../support/errors.ts'

export interface InputFlags extends Omit<TopicRange, 'topics'> {
  readonly topic?: string[] | undefined
  /** Reads the topics that the config's sink reads. */
  readonly live?: boolean | undefined
  readonly brokers?: string[] | undefined
  readonly registry?: string | undefined
  readonly config?: string | undefined
  readonly sink?: string | undefined
}

export interface Input {
  readonly source: Source
  readonly schemas: KnownSchemas
  /** Undefined for files. */
  readonly topics: readonly string[] | undefined
}

export const DEFAULT_BROKERS = ['localhost:9092']

export async function openInput(paths: readonly string[], flags: InputFlags, log: Logger): Promise<Input> {
  const schemas = new KnownSchemas((id) => findRegistry(flags, id, log))
  const isLive = flags.topic !== undefined || flags.live === true
  if (isLive === paths.length > 0) {
    const cause = isLive ? 'Name files or a topic, not both' : 'Name the files to read, or a topic with --topic'
    throw new UpsinkError('CONFIG', `${cause}.`)
  }
  if (!isLive) {
    const stray = (['brokers', 'partitions', 'from', 'until'] as const).find((flag) => flags[flag] !== undefined)
    if (stray) throw new UpsinkError('CONFIG', `--${stray} applies to a topic, and not to files.`)
    const source = createFileSource({ paths, log, onSchemas: (recorded) => schemas.add(recorded) })
    return { source, schemas, topics: undefined }
  }
  const { partitions, from, until } = flags
  if (from instanceof Date === until instanceof Date && Number(from) > Number(until))
    throw new UpsinkError('CONFIG', '--from is past --until.')
  const { connection, topics } = await kafkaOf(flags)
  const { createRangeSource } = await import('../../connectors/kafka/range-source.ts')
  return { source: createRangeSource({ connection, topics, partitions, from, until, log }), schemas, topics }
}

export async function loadReplayConfig(path: string, connections?: Connections): Promise<ParsedConfig> {
  const [{ loadConfigFile }, { replayView }] = await Promise.all([
    import('../config/config-file.ts'),
    import('../config/replay-view.ts'),
  ])
  return loadConfigFile(path, process.env, replayView(connections))
}

/** The one that the flags name, or that reads their topic, or the only one. */
export function chooseSink({ sinks }: ParsedConfig, { sink, topic }: InputFlags): string {
  const all = Object.keys(sinks)
  const readers = all.filter((name) => sinks[name].source.topics.some((one) => topic?.includes(one)))
  const name = sink ?? [readers, all].find((names) => names.length === 1)?.[0]
  if (name === undefined || !all.includes(name))
    throw new UpsinkError('CONFIG', `--sink must name one of ${all.join(', ')}.`)
  return name
}

async function kafkaOf(flags: InputFlags): Promise<{ connection: KafkaConnection; topics: readonly string[] }> {
  const { kafkaConnectionSchema, topicName } = await import('../../connectors/kafka/config.ts')
  for (const topic of flags.topic ?? []) checked(topicName, topic, `--topic ${topic}`)
  if (flags.config === undefined) {
    if (!flags.topic) throw new UpsinkError('CONFIG', "A sink's topics are in its config: give -c, or --topic.")
    const connection = checked(kafkaConnectionSchema, { brokers: flags.brokers ?? DEFAULT_BROKERS }, '--brokers')
    return { connection, topics: flags.topic }
  }
  const config = await loadReplayConfig(flags.config, { kafka: flags.topic ? 'connection' : true })
  const topics = flags.topic ?? config.sinks[chooseSink(config, flags)].source.topics
  return { connection: withFilesFrom(dirname(flags.config), config.kafka), topics }
}

/** A config's paths start at its folder, and those on the command line at the current one. */
function withFilesFrom(dir: string, connection: KafkaConnection): KafkaConnection {
  if (typeof connection.tls !== 'object') return connection
  const settings = Object.entries(connection.tls).map(([name, value]) => [
    name,
    name.endsWith('-file') && value ? resolve(dir, value) : value,
  ])
  return { ...connection, tls: Object.fromEntries(settings) }
}

function checked<T>(schema: ZodType<T>, given: unknown, flag: string): T {
  const result = schema.safeParse(given)
  if (result.success) return result.data
  throw new UpsinkError('CONFIG', `${flag}: ${result.error.issues[0].message}.`)
}

async function findRegistry(flags: InputFlags, id: number, log: Logger): Promise<SchemaSource> {
  const options = await registryOptions(flags)
  if (!options) {
    const advice = 'Give --registry, or -c with a config whose sink has one.'
    throw new UpsinkError('CONFIG', `The messages need the Avro schema ${id}, and no registry is known. ${advice}`)
  }
  const { Registry } = await import('../../connectors/formats/avro/registry.ts')
  return new Registry(options, { log })
}

async function registryOptions(flags: InputFlags): Promise<RegistryOptions | undefined> {
  if (flags.registry !== undefined) return { url: flags.registry }
  if (flags.config === undefined) return undefined
  const config = await loadReplayConfig(flags.config, { registry: true, kafka: flags.topic && 'connection' })
  return config.sinks[chooseSink(config, flags)].source.registry
}
