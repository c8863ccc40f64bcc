// `upsink run` as a process on a real broker, for the benchmarks that watch it from outside.

import type { ChildProcess } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import { Kafka, logLevel, Partitioners, type Producer } from 'kafkajs'
import { type KafkaServer, startKafka } from '../../test/services/kafka.ts'
import { freePort } from '../../test/services/process.ts'
import { launch } from '../processes.ts'

export const BIN = fileURLToPath(new URL('../../dist/src/cli/main.js', import.meta.url))
export const PARTITIONS = 4
const CLOCK_TICK_MS = 10

export function median(values: readonly number[]): number {
  return percentile(values, 0.5)
}

export function percentile(values: readonly number[], share: number): number {
  return Float64Array.from(values).sort()[Math.floor(share * values.length)]
}

/** A broker with some topics, and a folder. */
export class Bed {
  readonly dir = mkdtempSync(join(tmpdir(), 'upsink-bench-'))
  readonly producer: Producer
  readonly #kafka: KafkaServer

  private constructor(kafka: KafkaServer, producer: Producer) {
    this.#kafka = kafka
    this.producer = producer
  }

  static async with<T>(topics: readonly string[], work: (bed: Bed) => Promise<T>): Promise<T> {
    const kafka = await startKafka({ jvmOptions: ['-Xmx1g'] })
    const client = new Kafka({ brokers: kafka.brokers, logLevel: logLevel.NOTHING, retry: { retries: 20 } })
    const bed = new Bed(kafka, client.producer({ createPartitioner: Partitioners.DefaultPartitioner }))
    try {
      const admin = client.admin()
      const numPartitions = topics.length > 1 ? 1 : PARTITIONS
      await admin.createTopics({ topics: topics.map((topic) => ({ topic, numPartitions })), waitForLeaders: false })
      await Promise.all([admin.disconnect(), bed.producer.connect(), sleep(2000)])
      return await work(bed)
    } finally {
      await bed.producer.disconnect()
      await kafka.close()
      rmSync(bed.dir, { recursive: true, force: true })
    }
  }

  /** Resolves once the service is ready. Its state and its group go by `name`. */
  async start(name: string, sinks: object): Promise<RunningService> {
    const [port, path, dir] = [await freePort(), join(this.dir, `${name}.yaml`), join(this.dir, name)]
    const kafka = { brokers: this.#kafka.brokers, group: name }
    writeFileSync(path, JSON.stringify({ state: { dir }, kafka, server: { port }, log: { level: 'warn' }, sinks }))
    const startedMs = performance.now()
    const child = launch(process.execPath, [BIN, 'run', '-c', path])
    const url = `http://127.0.0.1:${port}`
    while (!(await fetch(`${url}/ready`, { method: 'HEAD' }).catch(() => undefined))?.ok) {
      if (child.exitCode !== null) throw new Error('upsink ended before it was ready')
      await sleep(20)
    }
    return new RunningService(child, url, dir, performance.now() - startedMs)
  }

  /** Sends what `values` gives every 10 ms, to each partition in turn. */
  async produceSteadily(
    topic: string,
    perSecond: number,
    seconds: number,
    values: (count: number) => string[],
  ): Promise<void> {
    const startedMs = performance.now()
    const sending = new Set<Promise<unknown>>()
    for (let tick = 0; tick < 100 * seconds; tick++) {
      await sleep(Math.max(0, startedMs + 10 * tick - performance.now()))
      const messages = values(perSecond / 100).map((value) => ({ partition: tick % PARTITIONS, value }))
      const sent: Promise<unknown> = this.producer.send({ topic, messages }).then(() => sending.delete(sent))
      sending.add(sent)
    }
    await Promise.all(sending)
  }
}

export class RunningService {
  readonly url: string
  readonly readyAfterMs: number
  readonly #child: ChildProcess
  readonly #dir: string

  constructor(child: ChildProcess, url: string, dir: string, readyAfterMs: number) {
    this.#child = child
    this.url = url
    this.#dir = dir
    this.readyAfterMs = readyAfterMs
  }

  /** Of all its threads. */
  get cpuMs(): number {
    const fields = readFileSync(`/proc/${this.#child.pid}/stat`, 'utf8').split(') ')[1].split(' ')
    return CLOCK_TICK_MS * (Number(fields[11]) + Number(fields[12]))
  }

  get residentMiB(): number {
    return Number(/VmRSS:\s+(\d+)/.exec(readFileSync(`/proc/${this.#child.pid}/status`, 'utf8'))?.[1]) / 1024
  }

  get diskMiB(): number {
    const paths = readdirSync(this.#dir, { recursive: true, encoding: 'utf8' }).map((name) => join(this.#dir, name))
    return paths.reduce((sum, path) => sum + (statSync(path, { throwIfNoEntry: false })?.size ?? 0), 0) / 2 ** 20
  }

  async stop(): Promise<void> {
    this.#child.kill('SIGTERM')
    await once(this.#child, 'exit')
  }
}
