import { destinationsOf } from '../../connectors/destinations-settings.ts'
import { KnownSchemas } from '../../connectors/file/known-schemas.ts'
import type { RecordedSchemas } from '../../connectors/file/recording.ts'
import type { ParsedConfig } from '../config/schema.ts'
import { UpsinkError } from '../support/errors.ts'
import { MemoryDestination } from './memory-destination.ts'
import { MemoryLog } from './memory-log.ts'
import type { TestMessage } from './messages.ts'
import { chooseName } from './test-config.ts'

/** The kinds of destination that are the user's own code, and run as they are. */
const USERS_OWN: readonly string[] = ['function', 'observer', 'custom', 'map-store']

/** All that is not the service, and so outlives its crashes: the topics, the registry and the destinations. */
export class Outside {
  readonly log: MemoryLog
  readonly schemas = new KnownSchemas(async (id) => {
    const advice = 'Send messages that "upsink record" has saved, or give them schemas of their own.'
    throw new UpsinkError('CONFIG', `A test has no registry, and no message has brought the schema ${id}. ${advice}`)
  })
  /** By sink, and then by the name of the destination, or of the error handling that redirects there. */
  readonly #destinations = new Map<string, Map<string, MemoryDestination>>()
  readonly #topics: readonly string[]
  /** Of the sinks that run. */
  readonly #topicsRead: readonly string[]

  constructor(config: ParsedConfig, sinks: readonly string[], partitionCount: number | undefined) {
    const topicsOf = (names: readonly string[]): string[] => [
      ...new Set(names.flatMap((name) => config.sinks[name].source.topics)),
    ]
    this.#topics = topicsOf(Object.keys(config.sinks))
    this.#topicsRead = topicsOf(sinks)
    this.log = new MemoryLog(this.#topicsRead[0], partitionCount)
    const redirects = Object.entries(config.forwarding?.['error-handling'] ?? {}).flatMap(([name, handling]) =>
      handling['redirect-to'] ? { name, options: handling['redirect-to'] } : [],
    )
    for (const sink of sinks) {
      const stoodIn = [...redirects, ...destinationsOf(config, sink)].filter(
        ({ options }) => !USERS_OWN.includes(options.type),
      )
      this.#destinations.set(sink, new Map(stoodIn.map(({ name }) => [name, new MemoryDestination()])))
    }
  }

  destinationsOf(sink: string): ReadonlyMap<string, MemoryDestination> {
    return this.#destinations.get(sink) ?? new Map()
  }

  /** A config with one topic reads whatever is sent, so that a recording of another environment's topic fits it. */
  get hasOneTopic(): boolean {
    return this.#topics.length === 1
  }

  send(messages: readonly TestMessage[]): void {
    const schemas = new Set<RecordedSchemas>()
    for (const message of messages) {
      if (typeof message !== 'object' || message?.value === undefined)
        throw new UpsinkError(
          'CONFIG',
          'A message is { value, key, partition }, with null as the value of a tombstone.',
        )
      const { topic } = message
      if (!this.hasOneTopic) chooseName('topic', topic === undefined ? this.#topicsRead : this.#topics, topic)
      if (message.schemas) schemas.add(message.schemas)
    }
    for (const some of schemas) this.schemas.add(some)
    this.log.sendAll(messages)
  }
}
