import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { mkdtempSync, rmSync, statSync, truncateSync, writeFileSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { fileURLToPath } from 'node:url'
import fc from 'fast-check'
import { expect, onTestFinished, test } from 'vitest'
import { sharedBrokers, startKafka } from '../../services/kafka.ts'
import { freePort } from '../../services/process.ts'
import { eventually, Outside, unique } from './harness.ts'

const CLI = fileURLToPath(new URL('../../../dist/src/cli/main.js', import.meta.url))
const PARTITIONS = 4
const MARKER_BYTES = 78

/** One instance's config and state folder, and the processes that run on them. */
class Instance {
  readonly #dir = mkdtempSync(join(tmpdir(), 'upsink-service-'))
  readonly #config = join(this.#dir, 'upsink.yaml')
  #port = 0

  static async of(job: Job) {
    const instance = new Instance()
    instance.#port = await freePort()
    const destinations = { latest: { type: 'kafka', topic: job.output, partitions: 3 } }
    const config = {
      state: { dir: join(instance.#dir, 'state') },
      kafka: { brokers: job.kafka.brokers, group: job.group },
      server: { port: instance.#port },
      sinks: { orders: { source: { topics: [job.input], format: 'changelog-json' }, key: ['id'], destinations } },
    }
    writeFileSync(instance.#config, JSON.stringify(config))
    onTestFinished(() => rmSync(instance.#dir, { recursive: true, force: true }))
    return instance
  }

  run(...args: string[]) {
    const child = spawn(process.execPath, [CLI, 'run', '-c', this.#config, ...args], {
      stdio: ['ignore', 'ignore', 'pipe'],
    })
    let log = ''
    child.stderr.on('data', (chunk) => (log += chunk))
    const ended = once(child, 'close').then(([code]) => ({ code, log }))
    const kill = (signal: NodeJS.Signals) => {
      child.kill(signal)
      return ended
    }
    onTestFinished(async () => void (await kill('SIGKILL')))
    return { ended, kill }
  }

  async drain(...args: string[]) {
    expect(await this.run('--exit-when-caught-up', ...args).ended).toMatchObject({ code: 0 })
  }

  loseState() {
    rmSync(join(this.#dir, 'state'), { recursive: true })
  }

  get(path: string) {
    return fetch(`http://127.0.0.1:${this.#port}${path}`)
  }

  ready() {
    return eventually(async () => expect((await this.get('/ready')).status).toBe(200))
  }

  async table() {
    return (await (await this.get('/sinks/orders/rows')).text()).split('\n').filter(Boolean).sort()
  }
}

/**
 * A changelog keyed by its upstream key `src`, whose every change moves a sink key `id` to a new `src` and so to any
 * partition: the retraction of a key's old row may be read long after the add of its new one, or the other way round.
 */
class Job {
  readonly kafka: Outside
  readonly group = unique('group')
  readonly input = unique('input')
  readonly output = unique('output')
  readonly #live = new Map<number, { id: number; src: number }>()
  #changes = 0

  static async on(brokers: string[]) {
    const job = new Job(brokers)
    await job.kafka.createTopic(PARTITIONS, {}, job.input)
    return job
  }

  constructor(brokers: string[]) {
    this.kafka = new Outside(brokers)
  }

  get table() {
    return Array.from(this.#live.values(), (row) => JSON.stringify(row)).sort()
  }

  async produce(count: number) {
    const step = fc.tuple(fc.nat(499), fc.nat(PARTITIONS - 1), fc.nat(4))
    const partitions = Array.from({ length: PARTITIONS }, (): object[] => [])
    const emit = (op: string, data) =>
      partitions[data.src % PARTITIONS].push({ key: `${data.src}`, value: JSON.stringify({ op, data }) })
    for (const [id, partition, luck] of fc.sample(fc.noBias(step), { seed: this.#changes, numRuns: count })) {
      const [old, src] = [this.#live.get(id), PARTITIONS * ++this.#changes + partition]
      if (old) emit(luck === 0 ? '-D' : '-U', old)
      this.#live.delete(id)
      if (luck === 0) continue
      this.#live.set(id, { id, src })
      emit(old ? '+U' : '+I', { id, src })
    }
    for (const [partition, messages] of partitions.entries()) await this.kafka.send(this.input, messages, partition)
  }

  /** Each key's committed values, as the Java client reads them, after checking that they end in the right table. */
  async outputByKey() {
    const byKey = new Map<string, (string | null)[]>()
    for (const { key, value } of await this.kafka.javaRead(this.output))
      byKey.set(key, [...(byKey.get(key) ?? []), value])
    expect(
      [...byKey.values()]
        .map((values) => values.at(-1))
        .filter(Boolean)
        .sort(),
    ).toEqual(this.table)
    return byKey
  }

  /**
   * A row can rightly show again, once a newer one that hid it is retracted. But no value follows itself, and rows of
   * one partition are live one at a time and in order, so a key never goes back to an older row of the same partition.
   */
  async expectEachChangeOnce() {
    for (const [key, values] of await this.outputByKey()) {
      const newest = Array(PARTITIONS).fill(0)
      for (const [i, value] of values.entries()) {
        expect(value, key).not.toBe(values[i - 1] ?? null)
        if (value === null) continue
        const { id, src } = JSON.parse(value)
        expect(key).toBe(`{"id":${id}}`)
        expect(src, key).toBeGreaterThanOrEqual(newest[src % PARTITIONS])
        newest[src % PARTITIONS] = src
      }
    }
  }
}

test('an out-of-order changelog gives the right table and output through one SIGKILL after another', async () => {
  const job = await Job.on(sharedBrokers())
  const instance = await Instance.of(job)
  await job.produce(5000)
  for (const delayMs of [0, 15, 30, 60, 90, 120, 45, 200]) {
    const running = instance.run()
    await eventually(() => instance.get('/health'))
    if (delayMs % 2 === 0 && delayMs > 0) await instance.ready()
    await Promise.all([job.produce(1500), sleep(delayMs).then(() => running.kill('SIGKILL'))])
    expect((await running.ended).log).not.toContain('"level":"error"')
  }

  const last = instance.run()
  await instance.ready()
  expect(await instance.table()).toEqual(job.table)
  expect(await last.kill('SIGTERM')).toMatchObject({ code: 0 })
  await instance.drain()
  await job.expectEachChangeOnce()
  const ends = (await (await job.kafka.admin()).fetchTopicOffsets(job.input)).toSorted(
    (a, b) => a.partition - b.partition,
  )
  expect(await job.kafka.groupOffsets(`${job.group}.orders`, job.input)).toEqual(ends.map(({ high }) => Number(high)))
})

test('the service rides out a broker that is killed under it, and SIGTERM ends it well in an outage', async () => {
  const server = await startKafka()
  onTestFinished(() => server.close())
  const job = await Job.on(server.brokers)
  const instance = await Instance.of(job)
  const running = instance.run()
  await job.produce(2000)
  await instance.ready()
  await job.produce(3000)
  await server.process.restart()

  await job.produce(2000)
  await eventually(async () => expect(await instance.table()).toEqual(job.table))
  await eventually(async () => {
    const last = new Map((await job.kafka.read(job.output)).map(({ key, value }) => [key, value]))
    expect([...last.values()].filter(Boolean).sort()).toEqual(job.table)
  })
  await job.expectEachChangeOnce()
  await server.process.stop()
  expect(await running.kill('SIGTERM')).toMatchObject({ code: 0, log: expect.not.stringContaining('"level":"error"') })
})

test('a transaction that the broker ended without its markers is ended again, with each change once', async () => {
  const server = await startKafka()
  onTestFinished(() => server.close())
  const jobs = [await Job.on(server.brokers), await Job.on(server.brokers)]
  const instances = await Promise.all(jobs.map(Instance.of))
  for (const [i, job] of jobs.entries()) {
    await job.produce(1000)
    await instances[i].drain()
  }

  // The first job loses its output's markers, and the second its mark's too.
  await server.process.stop()
  for (const folder of [...jobs.flatMap(({ output }) => [0, 1, 2].map((i) => `${output}-${i}`)), 'upsink.marks-0']) {
    const log = join(server.logDir, folder, '00000000000000000000.log')
    truncateSync(log, statSync(log).size - MARKER_BYTES)
  }
  await server.process.start()

  for (const [i, job] of jobs.entries()) {
    await eventually(async () => {
      const cluster = job.kafka.cluster()
      const partitions = await cluster.partitions([job.output])
      expect(await cluster.offsets(partitions, 'stable')).not.toEqual(await cluster.offsets(partitions, 'end'))
    })
    await instances[i].drain()
    await job.expectEachChangeOnce()
  }
})

test('a second instance is refused, also with --rebuild, and the first goes on undisturbed', async () => {
  const job = await Job.on(sharedBrokers())
  const [first, ...others] = [await Instance.of(job), await Instance.of(job), await Instance.of(job)]
  await job.produce(1000)
  const running = first.run()
  await first.ready()

  const refused = { code: 1, log: expect.stringContaining('in use by another running instance') }
  expect(await Promise.all([others[0].run().ended, others[1].run('--rebuild', 'orders').ended])).toEqual([
    refused,
    refused,
  ])
  await job.produce(1000)
  await eventually(async () => expect(await first.table()).toEqual(job.table))
  expect(await running.kill('SIGTERM')).toEqual({ code: 0, log: expect.not.stringContaining('"level":"error"') })
  await first.drain()
  await job.expectEachChangeOnce()
})

test('lost state stops the sink, and --rebuild brings the output level, deletes included', async () => {
  const job = await Job.on(sharedBrokers())
  const instance = await Instance.of(job)
  await job.produce(1000)
  await instance.drain()
  const before = await job.kafka.read(job.output)
  instance.loseState()
  await job.produce(300)

  for (let attempt = 0; attempt < 2; attempt++) {
    expect(await instance.run().ended).toEqual({ code: 1, log: expect.stringContaining('--rebuild orders') })
  }
  expect(await job.kafka.read(job.output)).toEqual(before)
  await instance.drain('--rebuild', 'orders')
  const tombstones = (records) => records.filter(({ value }) => value === null).length
  expect(tombstones(await job.kafka.read(job.output))).toBeGreaterThan(tombstones(before))
  await job.produce(300)
  await instance.drain()
  await job.outputByKey()

  await job.kafka.cut(job.input, 1)
  const cut = await instance.run('--rebuild', 'orders').ended
  expect(cut).toEqual({ code: 1, log: expect.stringContaining('--accept-cut-source') })
  await instance.drain()
})

test('an output topic that was deleted is filled again', async () => {
  const job = await Job.on(sharedBrokers())
  const instance = await Instance.of(job)
  await job.produce(1000)
  await instance.drain()
  await job.kafka.deleteTopic(job.output)
  await instance.drain()
  await job.outputByKey()
})
