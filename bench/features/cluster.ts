// What a cluster costs and how it recovers: the work and the bytes of a message, a cold restore, and a failover.

import type { ChildProcess } from 'node:child_process'
import { readdirSync, readFileSync, rmSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { createInterface } from 'node:readline'
import { Readable } from 'node:stream'
import { setTimeout as sleep } from 'node:timers/promises'
import { Cluster, ISOLATION } from '../../connectors/kafka/client/cluster.ts'
import { Access } from '../../connectors/kafka/client/link.ts'
import { kafkaConnectionSchema } from '../../connectors/kafka/config.ts'
import { scan } from '../../connectors/kafka/reading/scan.ts'
import { committedBatches } from '../../connectors/kafka/records/batch.ts'
import { BatchWriter, spanOf } from '../../connectors/kafka/records/batch-writer.ts'
import { loadCodec } from '../../connectors/kafka/records/codecs.ts'
import { sendLoads } from '../../connectors/kafka/writing/send.ts'
import { clusterSchema } from '../../src/cluster/config.ts'
import type { SinkStatus } from '../../src/index.ts'
import { freePort } from '../../test/services/process.ts'
import { checkTable, type Input } from '../input.ts'
import { parseOptions } from '../options.ts'
import { launch } from '../processes.ts'
import { Stage } from '../stage.ts'
import { BIN, kill, runUpsink, untilReady, writeConfig } from '../upsink.ts'
import type { Figure } from './figure.ts'

const MESSAGES = 2_000_000
/** Enough new keys for some to fall to each shard. */
const PROBES = 64
const FIRST_PROBE_ID = 10_000_000
const MS_A_TICK = 10
const RATE_UNIT = 'k messages/s'
/** Nothing is compacted or removed, so the logs show all that was written, and the restore has the most to read. */
const KEEP_ALL = { 'log.initial.task.delay.ms': 3_600_000, 'log.cleaner.backoff.ms': 3_600_000 }

interface Instance {
  readonly child: ChildProcess
  readonly url: string
  readonly dir: string
  readonly readyAfterMs: number
}

class Trial {
  readonly #stage: Stage
  readonly #input: Input
  readonly #output: string
  #instances = 0

  constructor(stage: Stage, input: Input, output: string) {
    this.#stage = stage
    this.#input = input
    this.#output = output
  }

  async start(): Promise<Instance> {
    const [port, name] = [await freePort(), `instance${++this.#instances}`]
    const destinations = { latest: { type: 'kafka', topic: this.#output } }
    const config = writeConfig(this.#stage, this.#input, name, port, destinations, this.#output)
    const startedMs = performance.now()
    const child = await untilReady(launch(process.execPath, [BIN, 'run', '-c', config]), port)
    const readyAfterMs = performance.now() - startedMs
    return { child, url: `http://127.0.0.1:${port}`, dir: join(this.#stage.dir, name), readyAfterMs }
  }

  async costs(instance: Instance): Promise<Figure[]> {
    await untilStatus(instance, ({ destinations }) => destinations?.latest.backlog.commits === 0)
    const [userTicks, systemTicks] = readFileSync(`/proc/${instance.child.pid}/stat`, 'utf8').split(' ').slice(13, 15)
    const cpuMs = (Number(userTicks) + Number(systemTicks)) * MS_A_TICK
    const topics = {
      source: this.#input.name,
      repartition: `${this.#output}.orders.repartition`,
      changelog: `${this.#output}.orders.changelog`,
      output: this.#output,
    }
    const { count } = this.#input
    return [
      { name: 'CPU a message', value: (1000 * cpuMs) / count, unit: 'µs' },
      ...Object.entries(topics).map(([role, topic]) => ({
        name: `${role} topic`,
        value: this.#bytesOf(topic) / count,
        unit: 'bytes a message',
      })),
    ]
  }

  #bytesOf(topic: string): number {
    const logs = this.#stage.kafka?.logDir as string
    return readdirSync(logs, { recursive: true, encoding: 'utf8' })
      .filter((path) => path.startsWith(`${topic}-`) && /\.log(\.deleted)?$/.test(path))
      .reduce((sum, path) => sum + statSync(join(logs, path)).size, 0)
  }

  async checkTable({ url }: Instance): Promise<void> {
    const { body } = await fetch(`${url}/sinks/orders/rows`)
    await checkTable('upsink', this.#stage.options.shape, this.#input, createInterface(Readable.from(body ?? [])))
  }

  /** From the kill until the output has a row of each message that was sent right after it. */
  async failoverMs(victim: Instance): Promise<number> {
    const cluster = new Cluster(new Access(kafkaConnectionSchema.parse({ brokers: this.#stage.kafka?.brokers })))
    try {
      const outputs = await cluster.partitions([this.#output])
      const starts = await cluster.offsets(outputs, 'stable')
      await kill(victim.child)
      const killedMs = performance.now()
      await this.#sendProbes(cluster)
      for (let seen = 0; seen < PROBES; await sleep(10)) {
        for (const [i, toOffset] of (await cluster.offsets(outputs, 'stable')).entries()) {
          const stretch = {
            placement: outputs[i],
            fromOffset: starts[i],
            toOffset,
            isolationLevel: ISOLATION.readCommitted,
          }
          for await (const { batches, aborted } of scan(cluster, stretch))
            for (const { count } of committedBatches(batches, aborted)) seen += count
          starts[i] = toOffset
        }
      }
      return performance.now() - killedMs
    } finally {
      cluster.close()
    }
  }

  async #sendProbes(cluster: Cluster): Promise<void> {
    const compression = { name: 'none', codec: await loadCodec('none') } as const
    const loads = (await cluster.partitions([this.#input.name])).map((placement, i, { length }) => {
      const batches = new BatchWriter(Number.POSITIVE_INFINITY, compression)
      for (let id = FIRST_PROBE_ID + i; id < FIRST_PROBE_ID + PROBES; id += length)
        batches.add(undefined, spanOf(Buffer.from(JSON.stringify({ op: 'c', before: null, after: { id } }))))
      return { placement, batches: batches.finish() }
    })
    await sendLoads(cluster, loads)
  }
}

async function untilStatus({ url }: Instance, isMet: (status: SinkStatus) => boolean | undefined): Promise<void> {
  while (!isMet(((await (await fetch(`${url}/sinks`)).json()) as SinkStatus[])[0])) await sleep(50)
}

function isSharingEvenly({ cluster }: SinkStatus): boolean {
  const shards = cluster?.shards ?? []
  const isSettled = shards.every(({ role, owner, isRestoring }) => role !== 'none' && owner !== null && !isRestoring)
  return isSettled && 2 * shards.filter(({ role }) => role === 'owner').length === shards.length
}

async function onStage<T>(job: string, scale: number, work: (stage: Stage, input: Input) => Promise<T>): Promise<T> {
  const stage = new Stage(parseOptions([job, 'cdc', '--messages', String(MESSAGES * scale)]))
  try {
    await stage.open(KEEP_ALL)
    return await work(stage, await stage.addInput('input'))
  } finally {
    await stage.close()
  }
}

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const mainRate = await onStage(
    'file',
    scale,
    async (stage, input) => input.count / (await runUpsink(stage, input)).durationMs,
  )
  return onStage('cluster', scale, async (stage, input) => {
    const trial = new Trial(stage, input, await stage.addOutput())
    const first = await trial.start()
    const costs = await trial.costs(first)
    await kill(first.child, 'SIGTERM')
    rmSync(first.dir, { recursive: true })

    const restored = await trial.start()
    await trial.checkTable(restored)
    const standby = await trial.start()
    await untilStatus(standby, isSharingEvenly)
    const failoverMs = await trial.failoverMs(restored)
    await kill(standby.child)
    const sessionMs = clusterSchema.parse({})['session-timeout']
    return [
      ...costs,
      {
        name: 'cold restore',
        value: input.count / restored.readyAfterMs,
        unit: RATE_UNIT,
        peer: { name: 'file cdc', value: mainRate },
      },
      { name: `failover, with a session of ${sessionMs} ms`, value: failoverMs, unit: 'ms' },
    ]
  })
}
