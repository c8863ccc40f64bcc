import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { type RegistryServer, startRegistry } from '../test/connectors/formats/registry-server.ts'
import { type KafkaOptions, type KafkaServer, startKafka } from '../test/services/kafka.ts'
import { type Postgres, startPostgres } from '../test/services/postgres.ts'
import { JAVA_LAUNCHER } from '../test/services/process.ts'
import { checkTable, type Input, writeInput } from './input.ts'
import { type Options, parseOptions } from './options.ts'
import { linesOf, measure } from './processes.ts'

/** The launcher takes a folder's path from its own. */
export const javaPeer = (name: 'flink' | 'streams' | 'topics'): string => `../../bench/${name}`

/** The folder, the servers, the inputs and the outputs of one benchmark. */
export class Stage {
  readonly options: Options
  readonly dir = mkdtempSync(join(tmpdir(), 'upsink-bench-'))
  kafka: KafkaServer | undefined
  postgres: Postgres | undefined
  registry: RegistryServer | undefined
  #outputs = 0

  constructor(options: Options) {
    this.options = options
  }

  /** For a feature, which names its stage as the command line would. */
  static async with<T>(args: string, work: (stage: Stage) => Promise<T>): Promise<T> {
    const stage = new Stage(parseOptions(args.split(' ')))
    try {
      await stage.open()
      return await work(stage)
    } finally {
      await stage.close()
    }
  }

  get brokers(): string {
    return this.kafka?.brokers.join(',') ?? ''
  }

  async open(properties: KafkaOptions['properties'] = {}): Promise<void> {
    const { job } = this.options
    if (job !== 'file') this.kafka = await startKafka({ jvmOptions: ['-Xmx1g'], properties })
    if (job === 'postgres') this.postgres = await startPostgres()
  }

  async addInput(name: string, differences: Partial<Options> = {}): Promise<Input> {
    const input = writeInput(this.dir, name, { ...this.options, ...differences })
    if (input.schemas) {
      this.registry = await startRegistry()
      for (const schema of input.schemas) this.registry.add(schema)
    }
    if (this.kafka) await measure(JAVA_LAUNCHER, this.#topics('load', name, input.file))
    return input
  }

  /** Makes an empty table or topic, where the job has one, and gives a name that no other run has. */
  async addOutput(): Promise<string> {
    const name = `latest${++this.#outputs}`
    const { key, columns } = this.options.shape
    const declared = columns.map((column) => `${column.name} ${column.kind === 'long' ? 'bigint' : 'text'}`)
    if (this.postgres) await this.postgres.query(`CREATE TABLE ${name} (${declared}, PRIMARY KEY (${key}))`)
    else if (this.kafka) await measure(JAVA_LAUNCHER, this.#topics('create', name))
    return name
  }

  async checkOutput(who: string, name: string, input: Input): Promise<void> {
    const rows = await this.postgres?.query(`SELECT row_to_json(t)::text AS json FROM ${name} t`)
    const lines = rows?.map(({ json }) => json) ?? linesOf(JAVA_LAUNCHER, this.#topics('table', name))
    await checkTable(who, this.options.shape, input, lines)
  }

  async close(): Promise<void> {
    await Promise.all([this.kafka?.close(), this.postgres?.close(), this.registry?.close()])
    rmSync(this.dir, { recursive: true, force: true, maxRetries: 10 })
  }

  #topics(...args: string[]): string[] {
    return [javaPeer('topics'), 'Topics', this.brokers, ...args]
  }
}
