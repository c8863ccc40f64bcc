import { expect, onTestFinished } from 'vitest'
import { start } from '../../src/index.ts'
import { eventually, Outside, recordingLog, unique } from '../connectors/kafka/harness.ts'
import { sharedBrokers } from '../services/kafka.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { repeatsIn, tableOf, Workload } from './workload.ts'

export type Instance = Awaited<ReturnType<Stage['start']>>

/** One sink's topics and group on the shared broker, and the instances that a test starts for it in this process. */
export class Stage {
  readonly kafka = new Outside(sharedBrokers())
  readonly group = unique('group')
  readonly input = unique('in')
  readonly output = unique('out')
  readonly changelog = `${this.group}.orders.changelog`
  readonly repartition = `${this.group}.orders.repartition`
  readonly workload: Workload
  readonly #given: any

  private constructor(partitions: number, given: any) {
    this.workload = new Workload(300, partitions)
    this.#given = given
  }

  /** `given` is the top of the config, with `sink` for the sink's own part. */
  static async create(partitions: number, given: any = {}) {
    const stage = new Stage(partitions, given)
    await stage.kafka.createTopic(partitions, {}, stage.input)
    return stage
  }

  config(dir: string, changes: any = {}) {
    const { sink, cluster, ...top } = { ...this.#given, ...changes }
    const orders = {
      source: { topics: [this.input], format: 'changelog-json' },
      key: ['id'],
      destinations: { latest: { type: 'kafka', topic: this.output } },
      ...sink,
    }
    return {
      state: { dir },
      kafka: { brokers: this.kafka.brokers, group: this.group },
      server: { port: 0 },
      cluster: { enabled: true, ...cluster },
      sinks: { orders },
      ...top,
    }
  }

  async start({ dir = scratchDir(), changes = {}, options = {} } = {}) {
    const { log, lines } = recordingLog()
    const service = await start(this.config(dir, changes), { logger: log, ...options })
    onTestFinished(({ task }) => {
      if (task.result?.state === 'fail') console.log(lines.map((line) => JSON.stringify(line)).join('\n'))
      return service.close()
    })
    const sink = service.sink<any>('orders')
    const having = (role: string) =>
      sink.status().cluster!.shards.flatMap((shard, i) => (shard.role === role && !shard.isRestoring ? i : []))
    const logged = (message: string) => lines.filter(({ msg }) => msg.includes(message))
    return { service, sink, dir, logged, owned: () => having('owner'), following: () => having('standby') }
  }

  send(steps: number) {
    return this.kafka.send(this.input, this.workload.steps(steps))
  }

  /** Waits until the instances own these numbers of shards, in any order. */
  async balanced(instances: Instance[], counts: number[]) {
    await eventually(() => expect(instances.map(({ owned }) => owned().length).sort()).toEqual(counts))
  }

  async expectTable({ sink }: Instance) {
    await sink.caughtUp()
    expect(await toArray(sink.scan())).toEqual(this.workload.rows)
  }

  async expectOutput({ sink }: Instance) {
    await sink.caughtUp()
    await sink.delivered()
    const records = await this.kafka.read(this.output)
    expect(tableOf(records)).toEqual(this.workload.rows)
    expect(repeatsIn(records)).toEqual([])
  }
}
