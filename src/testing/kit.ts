import { join } from 'node:path'
import { type Logger, pino } from 'pino'
import type { RowObject } from '../changelog/values.ts'
import { EXPECTED_DURATION, parseMilliseconds } from '../config/quantities.ts'
import type { ParsedConfig } from '../config/schema.ts'
import type { Service, StartOptions } from '../service/service.ts'
import type { Sink } from '../service/sink.ts'
import { UpsinkError } from '../support/errors.ts'
import { Emitted, type EmittedChange } from './emitted.ts'
import { readableLetter, type TestLetter } from './letters.ts'
import { Life } from './life.ts'
import type { MemoryDestination } from './memory-destination.ts'
import { Outside } from './outside.ts'
import { untilQuiet, watchRequests } from './quiet.ts'
import { messagesOf, type TestInput } from './recordings.ts'
import { copyAsIfKilled, makeScratchFolder, removeScratchFolder } from './state-copies.ts'
import { chooseName } from './test-config.ts'
import { throwIfStopped, unfinishedWork } from './unfinished.ts'
import { VirtualClock } from './virtual-clock.ts'

export interface TestOptions {
  /** Runs only this sink of the config. */
  readonly sink?: string | undefined
  /** How many partitions the messages that have a key, and name no partition, are spread over; 1 by default. */
  readonly partitions?: number | undefined
  /** The most messages that a sink reads at once; 100 by default. */
  readonly batchSize?: number | undefined
  /** What the clock shows at first; the start of 2030 by default. */
  readonly startTime?: Date | undefined
  /** Variables for a config file, beside the process's own. */
  readonly env?: Readonly<Record<string, string>> | undefined
}

export type RestartOptions = Pick<StartOptions, 'rebuild' | 'skip'>
export type LogLine = { readonly level: string; readonly msg: string } & Readonly<Record<string, unknown>>

const DEFAULT_START_MS = Date.UTC(2030, 0)
/** A service wakes every second, so a long wait goes in strides, and what is due within one happens at its end. */
const MOST_STRIDES = 200
/** Longer than any retry or linger may be. */
const LONGEST_DRAIN_MS = 48 * 3_600_000

/** The real service on topics in memory, with stand-ins for its destinations and a clock that the test moves. */
export class TestKit {
  /** What the service has logged, from `info` up. */
  readonly logs: LogLine[] = []
  readonly #config: ParsedConfig
  readonly #outside: Outside
  readonly #clock: VirtualClock
  readonly #emitted: ReadonlyMap<string, Emitted>
  readonly #folder = makeScratchFolder()
  readonly #endWatch = watchRequests()
  #crashes = 0
  #life: Life | undefined
  #service: Service | undefined
  /** Resolves once the lives that crashed have let go of their files. */
  #buried: Promise<unknown> = Promise.resolve()
  #closing: Promise<void> | undefined

  private constructor(config: ParsedConfig, sinks: readonly string[], options: TestOptions) {
    this.#config = { ...config, sinks: Object.fromEntries(sinks.map((name) => [name, config.sinks[name]])) }
    this.#outside = new Outside(config, sinks, options.partitions)
    this.#outside.log.batchSize = options.batchSize ?? this.#outside.log.batchSize
    this.#clock = new VirtualClock(options.startTime?.getTime() ?? DEFAULT_START_MS)
    this.#emitted = new Map(sinks.map((name) => [name, new Emitted()]))
  }

  /** @internal Nothing runs until `restart`. */
  static create(config: ParsedConfig, options: TestOptions): TestKit {
    for (const name of ['partitions', 'batchSize'] as const) {
      const count = options[name] ?? 1
      if (!Number.isInteger(count) || count < 1) throw new UpsinkError('CONFIG', `${name} is a whole number from 1.`)
    }
    const all = Object.keys(config.sinks)
    return new TestKit(config, options.sink === undefined ? all : [chooseName('sink', all, options.sink)], options)
  }

  /** Appends to the topics, and waits for all that needs no time to pass. Rejects if a sink has stopped. */
  async send(...inputs: readonly TestInput[]): Promise<void> {
    this.#outside.send(await messagesOf(inputs))
    await this.#settle()
    if (this.#service) throwIfStopped(this.#service)
  }

  /** Moves the clock, by milliseconds or by a duration such as `10m`, and waits for what that sets off. */
  async advance(duration: number | string): Promise<void> {
    const durationMs = typeof duration === 'number' ? duration : parseMilliseconds(duration)
    if (durationMs === undefined || !Number.isFinite(durationMs) || durationMs < 0)
      throw new UpsinkError('CONFIG', `advance: ${EXPECTED_DURATION}.`)
    const endMs = this.#clock.nowMs() + durationMs
    await this.#settle()
    while (this.#clock.nowMs() < endMs) await this.#stride(Math.floor(durationMs / MOST_STRIDES), endMs)
  }

  /**
   * Moves the clock until nothing waits: each message is in the table or a dead letter, and each change in every
   * destination that is up and not paused. Rejects if a sink or a destination has stopped.
   */
  async drain(): Promise<void> {
    const startMs = this.#clock.nowMs()
    for (await this.#settle(); ; ) {
      const [work] = unfinishedWork(this.service, this.#outside)
      if (work === undefined) return
      const passedMs = this.#clock.nowMs() - startMs
      if (passedMs >= LONGEST_DRAIN_MS) throw new UpsinkError('STOPPED', `After two days on the test's clock, ${work}.`)
      await this.#stride(Math.floor(passedMs / 10), startMs + LONGEST_DRAIN_MS)
    }
  }

  async #stride(leastMs: number, endMs: number): Promise<void> {
    const clock = this.#clock
    clock.moveTo(Math.min(endMs, Math.max(clock.nextDueMs, clock.nowMs() + leastMs)))
    await this.#settle()
  }

  async #settle(): Promise<void> {
    if (this.#closing) throw new UpsinkError('STOPPED', 'The test kit is closed.')
    for (await untilQuiet(); this.#life?.usersCalls.size; await untilQuiet())
      await Promise.allSettled(this.#life.usersCalls)
  }

  get now(): Date {
    return new Date(this.#clock.nowMs())
  }

  /** The library's service, until the next crash or restart. */
  get service(): Service {
    if (this.#service) return this.#service
    throw new UpsinkError('STOPPED', 'The service is not running: call restart() first.')
  }

  /** Wherever a sink can be named, it need not be if only one runs. */
  sink<Row = RowObject>(name?: string): Sink<Row> {
    return this.service.sink<Row>(this.#sinkName(name))
  }

  /** The rows in key order. */
  async table<Row = RowObject>(sink?: string): Promise<Row[]> {
    const rows: Row[] = []
    for await (const row of this.sink<Row>(sink).scan()) rows.push(row)
    return rows
  }

  /** All that the materializer has emitted, before any netting: for each key the same, whatever the batches and crashes. */
  changes(sink?: string): EmittedChange[] {
    return (this.#emitted.get(this.#sinkName(sink)) as Emitted).list()
  }

  async deadLetters(sink?: string): Promise<TestLetter[]> {
    const letters: TestLetter[] = []
    for await (const letter of this.sink(sink).deadLetters()) letters.push(readableLetter(letter))
    return letters
  }

  /** The stand-in for a destination, or for the `redirect-to` of an error handling, by its name in the config. */
  destination(name?: string, sink?: string): MemoryDestination {
    const all = this.destinations(sink)
    return all.get(chooseName('destination', [...all.keys()], name)) as MemoryDestination
  }

  destinations(sink?: string): ReadonlyMap<string, MemoryDestination> {
    return this.#outside.destinationsOf(this.#sinkName(sink))
  }

  #sinkName(name: string | undefined): string {
    return chooseName('sink', Object.keys(this.#config.sinks), name)
  }

  /** Where the state is. Each crash leaves it in another folder. */
  get stateDir(): string {
    return join(this.#folder, String(this.#crashes))
  }

  /** Kills the service at this very moment: all that is only in its memory is lost, and nothing is closed or saved. */
  crash(): void {
    const [life, dir] = [this.#life, this.stateDir]
    if (!life) return
    this.#life = undefined
    this.#service = undefined
    this.#crashes++
    life.kill()
    // It cannot really be ended within this process. So it is left to the old folder, and the next one gets a copy.
    copyAsIfKilled(dir, this.stateDir)
    const buried = life.close().catch(() => undefined)
    this.#buried = Promise.all([this.#buried, buried.then(() => removeScratchFolder(dir))])
  }

  /** Starts the service on the state that it has left, after a clean stop if it is running. */
  async restart({ rebuild, skip }: RestartOptions = {}): Promise<void> {
    await this.#stop()
    await this.#settle()
    const life: Life = new Life({
      config: { ...this.#config, state: { ...this.#config.state, dir: this.stateDir } },
      outside: this.#outside,
      clock: this.#clock,
      logger: this.#logger(() => life.isDead),
      rebuild,
      skip,
      onOpen: (service) => {
        this.#service = service
        for (const { table } of service.runners) this.#emitted.get(table.name)?.follow(table)
      },
    })
    this.#life = life
    await life.started.catch((error: unknown) => life.isDead || Promise.reject(error))
    await this.#settle()
  }

  #logger(isMuted: () => boolean): Logger {
    const timestamp = (): string => `,"time":"${this.now.toISOString()}"`
    const formatters = { level: (level: string) => ({ level }) }
    const write = (line: string): unknown => isMuted() || this.logs.push(JSON.parse(line))
    return pino({ base: null, timestamp, formatters }, { write })
  }

  async #stop(): Promise<void> {
    const life = this.#life
    this.#service = undefined
    await life?.close().catch((error: unknown) => life.isDead || Promise.reject(error))
    this.#life = undefined
    await this.#buried
  }

  /** Stops the service and removes its state. The destinations, the changes and the logs can still be read. */
  close(): Promise<void> {
    this.#closing ??= this.#stop().finally(() => {
      this.#endWatch()
      removeScratchFolder(this.#folder)
    })
    return this.#closing
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close()
  }
}
