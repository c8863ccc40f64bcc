import type { Logger } from 'pino'
import { destinationsOf } from '../../connectors/destinations-settings.ts'
import type { RowObject, Value } from '../changelog/values.ts'
import { describeProblem, type ParsedConfig } from '../config/schema.ts'
import { Coordination } from '../coordination/coordination.ts'
import type { StandaloneMap } from '../map/standalone/standalone-map.ts'
import { parseBySchema, type RowSchema } from '../normalize/user-stages.ts'
import type { Calls } from '../reading/calls.ts'
import { remoteCalls } from '../reading/remote-calls.ts'
import { feedOf } from '../reading/table-feed.ts'
import type { SegmentCaches } from '../segments/index.ts'
import { Caller } from '../server/caller.ts'
import { type HttpServer, listen } from '../server/server.ts'
import { MemoryBudget } from '../state/memory-budget.ts'
import { StateFolder } from '../state/state-folder.ts'
import { type Clock, systemClock } from '../support/clock.ts'
import { UpsinkError } from '../support/errors.ts'
import { createLog } from '../support/log.ts'
import type { Key } from './key-values.ts'
import { openShards } from './open-shards.ts'
import { SharedFeatures } from './shard-features.ts'
import { Sink, type SinkStatus } from './sink.ts'
import type { SinkRunner } from './sink-runner.ts'
import { openMap, type ServedMap } from './standalone-maps.ts'
import { connectorsFor } from './wiring.ts'

export interface StartOptions {
  /** Sinks whose state is dropped, whose source is read again, and whose destinations are then brought level. */
  readonly rebuild?: readonly string[]
  /** Lets a rebuild go ahead although retention has removed the start of the source. */
  readonly acceptCutSource?: boolean
  /** Positions whose message, if it is bad, becomes a dead letter. */
  readonly skip?: readonly string[]
  /** In place of JSON lines on standard error. */
  readonly logger?: Logger
  /** Gives up the start, which waits for Kafka only in a cluster or to check a rebuild. */
  readonly signal?: AbortSignal
}

export interface ServiceOptions extends StartOptions {
  /** Opens the state but reads no source. */
  readonly isOffline?: boolean
  readonly connectors?: typeof connectorsFor
  readonly clock?: Clock
}

/** The rows of a sink with a schema have that schema's output type. */
type RowOf<SinkConfig> = SinkConfig extends { schema: RowSchema<infer Output> } ? Output : RowObject

/** The sinks of one config, running in this process. */
export class Service<Sinks = Record<string, unknown>> {
  /** Locks, semaphores and references, on the engine that the config names. */
  readonly coordination: Coordination
  /** @internal */
  readonly config: ParsedConfig
  readonly #options: ServiceOptions
  readonly #folder: StateFolder
  readonly #budget: MemoryBudget
  readonly #features: SharedFeatures
  readonly #log: Logger
  readonly #clock: Clock
  readonly #sinks = new Map<string, Sink>()
  readonly #maps = new Map<string, ServedMap>()
  #server: HttpServer | undefined
  #caller: Promise<Caller> | undefined
  #closing: Promise<void> | undefined

  private constructor(config: ParsedConfig, options: ServiceOptions, folder: StateFolder) {
    this.config = config
    this.#options = options
    this.#folder = folder
    this.#clock = options.clock ?? systemClock
    this.coordination = new Coordination(config.coordination)
    const names = Object.keys(config.sinks)
    const hasDestinations = names.some((name) => destinationsOf(config, name).length > 0)
    this.#budget = new MemoryBudget(config.state.memory, names.length + Object.keys(config.maps).length, {
      hasDestinations,
    })
    this.#features = new SharedFeatures(this.#budget, config.state['segment-caches'])
    this.#log = options.logger ?? createLog(config.log.level)
  }

  /** @internal */
  static async start<Sinks = Record<string, unknown>>(
    config: ParsedConfig,
    options: ServiceOptions,
  ): Promise<Service<Sinks>> {
    for (const name of options.rebuild ?? []) if (!Object.hasOwn(config.sinks, name)) throw noSuchSink(name, config)
    if (options.acceptCutSource && !options.rebuild?.length)
      throw new UpsinkError('CONFIG', '--accept-cut-source needs --rebuild.')
    await checkMaps(config)
    const service = new Service<Sinks>(config, options, await StateFolder.open(config.state.dir))
    try {
      await service.#start()
      return service
    } catch (error) {
      await service.close().catch(() => undefined)
      throw error
    }
  }

  async #start(): Promise<void> {
    const { rebuild = [], skip = [], isOffline = false } = this.#options
    // All that can refuse a rebuild comes before any state is dropped.
    for (const name of rebuild) await this.#checkRebuild(name)
    if (this.config.server) this.#server = await listen(this as Service, this.config.server, this.#log)
    const results = await Promise.allSettled(Object.keys(this.config.sinks).map((name) => this.#open(name)))
    for (const result of results) if (result.status === 'fulfilled') this.#sinks.set(result.value.name, result.value)
    for (const result of results) if (result.status === 'rejected') throw result.reason
    for (const sink of this.sinks) await this.#feedMap(sink)
    if (!isOffline) for (const name of Object.keys(this.config.maps)) this.#maps.set(name, await this.#openMap(name))
    for (const { shards } of this.sinks) shards.start({ isOffline, skip })
    this.#server?.open()
  }

  #connectors(name: string): ReturnType<typeof connectorsFor> {
    return (this.#options.connectors ?? connectorsFor)(this.config, name, this.#log.child({ sink: name }))
  }

  async #checkRebuild(name: string): Promise<void> {
    const { acceptCutSource = false, signal } = this.#options
    const { source } = await this.#connectors(name)
    const checked = new AbortController()
    try {
      await source.checkRebuild(
        { acceptCutSource },
        signal ? AbortSignal.any([signal, checked.signal]) : checked.signal,
      )
    } finally {
      checked.abort()
      await source.close()
    }
  }

  async #open(name: string): Promise<Sink> {
    const shards = await openShards({
      config: this.config,
      name,
      folder: this.#folder,
      budget: this.#budget,
      clock: this.#clock,
      log: this.#log.child({ sink: name }),
      features: this.#features.for(this.config.sinks[name]),
      url: this.url,
      isRebuilding: this.#options.rebuild?.includes(name) ?? false,
      coordination: this.coordination,
      // Each sink gets a signal of its own, since Node warns of many listeners on one.
      signal: this.#options.signal && AbortSignal.any([this.#options.signal]),
      rowsOf: (shard, signal) =>
        this.sink(name as keyof Sinks & string).table.dispatcher.stream('rows', [shard], {}, signal),
      connectors: () => this.#connectors(name),
    })
    const remote = (url: string): Calls => remoteCalls(() => this.#callerOfInstances(), url, name)
    return new Sink(name, shards, { schema: this.config.sinks[name].schema, remote })
  }

  #feedMap({ name, fed, table, shards }: Sink): Promise<void> {
    const { isOffline = false } = this.#options
    const { baseDir, sinks } = this.config
    const { schema } = sinks[name]
    const log = this.#log.child({ sink: name })
    const environment = { name, baseDir, clock: this.#clock, log, budget: this.#budget, isOffline }
    return fed.open(
      this.config,
      feedOf(table, shards),
      environment,
      schema && ((row) => parseBySchema(schema, row) as RowObject),
    )
  }

  #openMap(name: string): Promise<ServedMap> {
    return openMap({
      config: this.config,
      name,
      stateDir: this.#folder.path,
      budget: this.#budget,
      coordination: this.coordination,
      clock: this.#clock,
      log: this.#log.child({ map: name }),
    })
  }

  #callerOfInstances(): Promise<Caller> {
    this.#caller ??= Caller.create(this.config.server ?? {})
    return this.#caller
  }

  /** Where the HTTP server listens, if the config has one. */
  get url(): string | undefined {
    return this.#server?.url
  }

  get sinks(): Sink[] {
    return [...this.#sinks.values()]
  }

  /** @internal */
  get segmentCaches(): SegmentCaches | undefined {
    return this.#features.segmentCaches
  }

  /** @internal The shards that run in this process. */
  get runners(): readonly SinkRunner[] {
    return this.sinks.flatMap(({ shards }) => shards.runners)
  }

  sink<Name extends keyof Sinks & string>(name: Name): Sink<RowOf<Sinks[Name]>>
  sink<Row>(name: keyof Sinks & string): Sink<Row>
  sink(name: string): Sink<unknown> {
    const sink = this.#sinks.get(name)
    if (!sink) throw noSuchSink(name, this.config)
    return sink
  }

  /** Those under `maps`, by name. */
  get maps(): ReadonlyMap<string, ServedMap> {
    return this.#maps
  }

  /** A writable map. On the Hazelcast engine it has only the methods of a `WritableMap`, and `status`. */
  map<V = Value, K = Key>(name: string): StandaloneMap<V, K> {
    const map: unknown = this.#maps.get(name)
    if (map) return map as StandaloneMap<V, K>
    if (this.#sinks.has(name)) throw new UpsinkError('CONFIG', `${name} is a sink; its map is sink('${name}').map.`)
    const names = [...this.#maps.keys()].join(', ') || 'none'
    throw new UpsinkError('CONFIG', `There is no map ${name}; under maps the config has ${names}.`)
  }

  /** Whether every sink has caught up once, and no sink or map has stopped. */
  get isReady(): boolean {
    const maps = [...this.#maps.values()]
    return this.sinks.every(({ shards }) => shards.isReady) && maps.every((map) => map.status().status !== 'stopped')
  }

  /** Resolves once every table has all that its topics hold now. */
  async caughtUp(): Promise<void> {
    await Promise.all(this.sinks.map((sink) => sink.caughtUp()))
  }

  status(): SinkStatus[] {
    return this.sinks.map((sink) => sink.status())
  }

  /** Commits what was read, and lets go of the state. What destinations still lack goes out after the next start. */
  close(): Promise<void> {
    this.#closing ??= this.#close()
    return this.#closing
  }

  async #close(): Promise<void> {
    const results = await Promise.allSettled([
      this.#server?.close(),
      ...[...this.sinks, ...this.#maps.values()].map((part) => part.close()),
    ])
    await Promise.allSettled([this.coordination.close(), this.#caller?.then((caller) => caller.close())])
    await this.#folder.close()
    for (const result of results) if (result.status === 'rejected') throw result.reason
  }
}

async function checkMaps(config: ParsedConfig): Promise<void> {
  if (Object.keys(config.maps).length === 0 && Object.values(config.sinks).every(({ map }) => !map)) return
  const needs = await (await import('../map/config/needs.ts')).mapNeeds(config)
  if (needs.length > 0) throw new UpsinkError('CONFIG', needs.map(describeProblem).join('\n'))
}

function noSuchSink(name: string, config: ParsedConfig): UpsinkError {
  return new UpsinkError('CONFIG', `There is no sink ${name}; the config has ${Object.keys(config.sinks).join(', ')}.`)
}
