import { setMaxListeners } from 'node:events'
import type { Logger } from 'pino'
import { planDestinations } from '../../connectors/destinations.ts'
import { createFormat } from '../../connectors/formats/index.ts'
import type { ParsedConfig } from '../config/schema.ts'
import { type Batch, type Destination, Unreachable } from '../outbox/destination.ts'
import { abortable } from '../outbox/waiting.ts'
import type { Source } from '../pipeline/source.ts'
import { Service, type StartOptions } from '../service/service.ts'
import type { SinkParts } from '../service/sink-runner.ts'
import type { Clock } from '../support/clock.ts'
import type { Outside } from './outside.ts'

export interface LifeOptions extends Pick<StartOptions, 'rebuild' | 'skip'> {
  readonly config: ParsedConfig
  readonly outside: Outside
  readonly clock: Clock
  readonly logger: Logger
  /** Runs once the state is open, before the first message. */
  onOpen(service: Service): void
}

/** The service from one start to its crash or close, as a process would be, with stand-ins for its connectors. */
export class Life {
  readonly started: Promise<Service>
  /** The calls into the user's own destinations that are under way. They may wait for anything, a real timer too. */
  readonly usersCalls = new Set<Promise<unknown>>()
  readonly #options: LifeOptions
  readonly #death = new AbortController()

  constructor(options: LifeOptions) {
    const { config, clock, logger, rebuild, skip, onOpen } = options
    this.#options = options
    setMaxListeners(0, this.#death.signal)
    const connectors = (_: ParsedConfig, sink: string, log: Logger): Promise<SinkParts> => this.#parts(sink, log)
    this.started = Service.start(config, { clock, logger, rebuild, skip, connectors }).then((service) => {
      if (!this.isDead) onOpen(service)
      return service
    })
  }

  get isDead(): boolean {
    return this.#death.signal.aborted
  }

  /** From now on nothing that it does reaches the outside. */
  kill(): void {
    this.#death.abort(new Unreachable('the process has been killed'))
    this.usersCalls.clear()
  }

  async close(): Promise<void> {
    await (await this.started.catch(() => undefined))?.close()
  }

  async #parts(sink: string, log: Logger): Promise<SinkParts> {
    const { config, outside } = this.#options
    const { source } = config.sinks[sink]
    const standIn = (name: string, real: Destination): Destination => {
      const inMemory = outside.destinationsOf(sink).get(name)
      return this.#mortal(inMemory?.connector(real) ?? real, inMemory === undefined)
    }
    const plans = (await planDestinations(config, sink)).map((plan) => ({
      ...plan,
      destination: standIn(plan.name, plan.destination),
      // A stand-in holds rows, and not what another site would be sent.
      view: outside.destinationsOf(sink).has(plan.name) ? undefined : plan.view,
      redirects: new Map([...plan.redirects].map(([name, real]) => [name, standIn(name, real)])),
    }))
    return {
      source: this.#afterStart(outside.log.source({ topics: outside.hasOneTopic ? undefined : source.topics })),
      format: await createFormat(source, { log, schemas: outside.schemas }),
      plans,
      letterBox: undefined,
    }
  }

  #afterStart(source: Source): Source {
    return {
      ...source,
      open: async (start, signal) => {
        await this.started
        await source.open(start, signal)
      },
    }
  }

  #mortal(destination: Destination, isUsersOwn: boolean): Destination {
    const { signal } = this.#death
    const call = async <T>(work: () => Promise<T>): Promise<T> => {
      signal.throwIfAborted()
      const result = abortable(work(), signal)
      if (isUsersOwn) this.usersCalls.add(result)
      return result.finally(() => this.usersCalls.delete(result))
    }
    return {
      guarantee: destination.guarantee,
      endpoints: destination.endpoints,
      ignoresPreviousRows: destination.ignoresPreviousRows,
      rows: destination.rows?.bind(destination),
      isSameRow: destination.isSameRow?.bind(destination),
      identify: destination.identify?.bind(destination),
      async connect(writer, attempt) {
        const connection = await call(() => destination.connect(writer, attempt))
        const write = (batch: Batch): Promise<void> => call(() => connection.write(batch))
        return { mark: connection.mark, write, close: () => connection.close() }
      },
    }
  }
}
