import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, onTestFinished } from 'vitest'
import { fingerprint, SHAPES } from '../../bench/shapes.ts'
import { Changelog, WORKLOADS } from '../../bench/workloads.ts'
import { eventually, Outside, unique } from '../connectors/kafka/harness.ts'
import type { Postgres } from '../services/postgres.ts'
import { BIN, cli } from '../support/cli.ts'
import { scratchDir } from '../support/scratch.ts'

const PARTITIONS = 4
const SHAPE = SHAPES.orders

/** One sink with segments, a map and two destinations, as a process on real servers, and the model of its table. */
export class Rig {
  readonly stateDir: string
  readonly #config = join(scratchDir(), 'upsink.yaml')
  readonly #kafka: Outside
  readonly #postgres: Postgres
  readonly #names = { input: unique('input'), output: unique('output'), table: unique('orders').replace('-', '_') }
  readonly #changelog: Changelog
  #producer: ReturnType<Outside['producer']> | undefined

  constructor(brokers: string[], postgres: Postgres, seed: number, stateDir = scratchDir()) {
    this.stateDir = stateDir
    this.#kafka = new Outside(brokers)
    this.#postgres = postgres
    this.#changelog = new Changelog({ ...WORKLOADS.cdc, keys: 5000, depth: 3 }, SHAPE, seed)
    const { input, output, table } = this.#names
    const destinations = {
      topic: { type: 'kafka', topic: output, partitions: 2 },
      table: { type: 'postgres', url: postgres.url, table },
    }
    const source = { topics: [input], format: 'debezium-json' }
    const orders = { source, key: ['id'], map: { indexes: { status: {} } }, segments: {}, destinations }
    // So small a budget keeps LevelDB busy too.
    const state = { dir: stateDir, memory: '2MiB' }
    const config = { state, kafka: { brokers, group: unique('soak') }, server: { port: 0 }, sinks: { orders } }
    writeFileSync(this.#config, JSON.stringify(config))
  }

  async createTopic() {
    await this.#kafka.createTopic(PARTITIONS, {}, this.#names.input)
    return this
  }

  /** Call it only while the broker is up: a send that was retried could add its messages twice. */
  async produce(count: number) {
    const events = [...this.#changelog.events(count)]
    this.#producer ??= this.#kafka.producer({ idempotent: true })
    for (let partition = 0; partition < PARTITIONS; partition++) {
      const messages = events
        .filter(({ id }) => id % PARTITIONS === partition)
        .map(({ id, ...event }) => ({ partition, value: JSON.stringify(event) }))
      if (messages.length > 0) await (await this.#producer).send({ topic: this.#names.input, messages })
    }
  }

  /** `mostFileBlocks` makes every write fail that would take a file past that many blocks of 512 bytes. */
  start(args: string[] = [], mostFileBlocks: number | 'unlimited' = 'unlimited') {
    const command = [process.execPath, BIN, 'run', '-c', this.#config, ...args]
    const child = spawn('sh', ['-c', `ulimit -f ${mostFileBlocks}; exec "$@"`, 'sh', ...command], {
      stdio: ['ignore', 'ignore', 'pipe'],
    })
    let log = ''
    child.stderr.on('data', (chunk) => (log += chunk))
    const ended = once(child, 'close').then(([code]) => ({ code, log }))
    const untilLogged = (words: string) => eventually(() => expect(log).toContain(words))
    const kill = () => {
      child.kill('SIGKILL')
      return ended
    }
    onTestFinished(async () => void (await kill()))
    return { ended, kill, untilLogged }
  }

  drain(...args: string[]) {
    return this.start(['--exit-when-caught-up', ...args]).ended
  }

  command(...args: string[]) {
    return cli([...args, '-c', this.#config])
  }

  /** The sink's own table, as `upsink query` gave it, and both destinations must equal the model. */
  async expectRight(queried: object[]) {
    const prints = (rows: Iterable<any>) => Array.from(rows, (row) => fingerprint(SHAPE, row)).sort()
    const model = prints(this.#changelog.table())
    expect(prints(queried)).toEqual(model)
    const rows = await this.#postgres.query(`SELECT row_to_json(t) AS row FROM ${this.#names.table} t`)
    expect(prints(rows.map(({ row }) => row))).toEqual(model)
    // A transaction's markers may reach the partitions a moment after its commit.
    await eventually(async () => {
      const latest = new Map((await this.#kafka.read(this.#names.output)).map(({ key, value }) => [key, value]))
      expect(prints([...latest.values()].flatMap((value) => (value === null ? [] : JSON.parse(value))))).toEqual(model)
    })
  }

  /** Gives what it took to come to the right table: nothing, or what the refusal advised. */
  async mend(): Promise<'nothing' | 'rebuild' | 'rewrite-segments'> {
    const attempt = async (...args: string[]) => {
      const drained = await this.drain(...args)
      if (drained.code !== 0) return { code: drained.code, refusal: drained.log }
      const { code, stderr, rows } = await this.command('query', 'orders', '--json')
      if (code === 0) await this.expectRight(rows())
      return { code, refusal: stderr }
    }
    const { code, refusal } = await attempt()
    if (code === 0) return 'nothing'
    expect({ code, refusal }).toEqual({
      code: 1,
      refusal: expect.stringMatching(/(--rebuild|rewrite-segments) orders/),
    })
    const advice = refusal.includes('--rebuild orders') ? 'rebuild' : 'rewrite-segments'
    if (advice !== 'rebuild') expect(await this.command(advice, 'orders')).toMatchObject({ code: 0 })
    expect(await attempt(...(advice === 'rebuild' ? ['--rebuild', 'orders'] : []))).toMatchObject({ code: 0 })
    return advice
  }
}
