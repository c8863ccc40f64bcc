import { execFile } from 'node:child_process'
import { randomUUID } from 'node:crypto'
import { once } from 'node:events'
import { createServer } from 'node:http'
import { text } from 'node:stream/consumers'
import { promisify } from 'node:util'
import { type Admin, Kafka, logLevel, Partitioners, type Producer, type ProducerConfig } from 'kafkajs'
import { pino } from 'pino'
import { expect, onTestFinished, vi } from 'vitest'
import { Cluster, ISOLATION } from '../../../connectors/kafka/client/cluster.ts'
import { Access } from '../../../connectors/kafka/client/link.ts'
import { kafkaConnectionSchema } from '../../../connectors/kafka/config.ts'
import { scan } from '../../../connectors/kafka/reading/scan.ts'
import { committedBatches } from '../../../connectors/kafka/records/batch.ts'
import { readMessages } from '../../../connectors/kafka/records/record-reader.ts'
import { createKafkaSource } from '../../../connectors/kafka/source.ts'
import { NO_TYPES } from '../../../src/changelog/columns.ts'
import { encodeKeyPart } from '../../../src/changelog/key.ts'
import type { Message } from '../../../src/changelog/message.ts'
import { keyOf, payloadOf } from '../../../src/changelog/message.ts'
import { readNetChanges, writeNetChange } from '../../../src/changelog/net-changes.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'
import { QUICK_JVM } from '../../services/kafka.ts'
import { JAVA_LAUNCHER } from '../../services/process.ts'

export const unique = (stem: string) => `${stem}-${randomUUID().slice(0, 8)}`

export const eventually = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 60_000, interval: 25 })

export function recordingLog() {
  const lines: any[] = []
  return { lines, log: pino({ level: 'info' }, { write: (line) => void lines.push(JSON.parse(line)) }) }
}

export function plain(message: Message) {
  return {
    ...message.origin,
    offset: message.offset,
    key: keyOf(message)?.toString() ?? null,
    value: payloadOf(message)?.toString() ?? null,
    headers: Object.fromEntries(message.headers().map(([name, value]) => [name, value?.toString() ?? null])),
  }
}

/** A cluster as other programs see it: kafkajs's public clients and the Java client. All is closed when the test ends. */
export class Outside {
  readonly brokers: string[]
  readonly #kafka: Kafka
  #admin: Promise<Admin> | undefined
  #producer: Promise<Producer> | undefined

  constructor(brokers: string[]) {
    this.brokers = brokers
    const retry = { initialRetryTime: 30, maxRetryTime: 1000, retries: 30 }
    this.#kafka = new Kafka({ brokers, logLevel: logLevel.NOTHING, retry })
  }

  admin() {
    this.#admin ??= connected(this.#kafka.admin())
    return this.#admin
  }

  producer(config: ProducerConfig = {}) {
    const settings = { allowAutoTopicCreation: false, createPartitioner: Partitioners.DefaultPartitioner }
    return connected(this.#kafka.producer({ ...settings, ...config }))
  }

  consumer(groupId: string) {
    return connected(this.#kafka.consumer({ groupId, maxWaitTimeInMs: 50 }))
  }

  cluster() {
    const cluster = new Cluster(new Access(kafkaConnectionSchema.parse({ brokers: this.brokers })))
    onTestFinished(() => cluster.close())
    return cluster
  }

  async createTopic(numPartitions = 1, config: Record<string, string> = {}, topic = unique('topic')) {
    const configEntries = Object.entries(config).map(([name, value]) => ({ name, value }))
    await (await this.admin()).createTopics({
      topics: [{ topic, numPartitions, configEntries }],
      waitForLeaders: false,
    })
    await this.#untilLed(topic, numPartitions)
    return topic
  }

  async addPartitions(topic: string, count: number) {
    await (await this.admin()).createPartitions({ topicPartitions: [{ topic, count }] })
    await this.#untilLed(topic, count)
    this.#producer = undefined
  }

  async deleteTopic(topic: string) {
    await (await this.admin()).deleteTopics({ topics: [topic] })
    const cluster = this.cluster()
    await eventually(async () => {
      if ((await cluster.metadata([topic])).topics.size > 0) throw new Error('still there')
    })
    this.#producer = undefined
  }

  async send(topic: string, messages: (string | any)[], partition = 0) {
    this.#producer ??= this.producer()
    const records = messages.map((message) => ({
      partition,
      ...(typeof message === 'string' ? { value: message } : message),
    }))
    await (await this.#producer).send({ topic, messages: records })
  }

  async cut(topic: string, offset: number, partition = 0) {
    // kafkajs finds the leader only of a topic whose offsets it has listed.
    await (await this.admin()).fetchTopicOffsets(topic)
    await (await this.admin()).deleteTopicRecords({ topic, partitions: [{ partition, offset: String(offset) }] })
  }

  async groupOffsets(groupId: string, topic: string) {
    const [{ partitions }] = await (await this.admin()).fetchOffsets({ groupId, topics: [topic] })
    return partitions.toSorted((a, b) => a.partition - b.partition).map(({ offset }) => Number(offset))
  }

  /** Gives up before a session would have run out, so the members must have left. */
  async untilEmpty(groupId: string) {
    const members = async () => (await (await this.admin()).describeGroups([groupId])).groups[0].members
    await vi.waitFor(async () => expect(await members()).toEqual([]), 8000)
  }

  async topicConfig(name: string) {
    const { resources } = await (await this.admin()).describeConfigs({
      includeSynonyms: false,
      resources: [{ type: 2, name }],
    })
    return Object.fromEntries(resources[0].configEntries.map((entry) => [entry.configName, entry.configValue]))
  }

  /** The committed records, by our own reader, which is quick; `javaRead` is the independent one. */
  async read(topic: string) {
    const cluster = this.cluster()
    const records = []
    for (const placement of (await cluster.metadata([topic])).topics.get(topic)!.partitions) {
      const [[fromOffset], [toOffset]] = [
        await cluster.offsets([placement], 'start'),
        await cluster.offsets([placement], 'stable'),
      ]
      const origin = { topic, partition: placement.partition }
      for await (const page of scan(cluster, {
        placement,
        fromOffset,
        toOffset,
        isolationLevel: ISOLATION.readCommitted,
      })) {
        for (const batch of committedBatches(page.batches, page.aborted)) {
          records.push((await readMessages(batch, origin, page.fromOffset)).map(plain))
        }
      }
    }
    return records.flat()
  }

  async javaRead(topic: string) {
    const lines = (await this.#java(['read', topic], '')).split('\n').filter(Boolean)
    return lines.map((line) => {
      const [partition, key, value] = line.split('\t')
      return { partition: Number(partition), key, value: value === 'null' ? null : value }
    })
  }

  async javaWrite(topic: string, records: { key: string; value: string }[], codecs: string[]) {
    await this.#java(['write', topic, ...codecs], records.map(({ key, value }) => `${key}\t${value}\n`).join(''))
  }

  async #java(args: string[], input: string) {
    const command = ['kafka', ...QUICK_JVM, 'JavaClient', this.brokers.join(','), ...args]
    const running = promisify(execFile)(JAVA_LAUNCHER, command, { maxBuffer: 2 ** 28 })
    running.child.stdin!.end(input)
    return (await running).stdout
  }

  async #untilLed(topic: string, count: number) {
    const cluster = this.cluster()
    await eventually(async () => {
      const { partitions } = (await cluster.metadata([topic])).topics.get(topic)!
      if ((await cluster.offsets(partitions, 'end')).length < count) throw new Error('too few partitions')
    })
  }
}

async function connected<Client extends { connect(): Promise<void>; disconnect(): Promise<void> }>(client: Client) {
  onTestFinished(() => client.disconnect())
  await client.connect()
  return client
}

export interface DriverOptions {
  brokers: string[]
  topics: string[]
  group?: string
  stateId?: string
  positions?: Record<string, unknown>
  isRebuilt?: boolean
  refusesOlderState?: boolean
  connection?: object
}

/** Drives a source as the pipeline does, with its state in memory. */
export class Driver {
  readonly options: DriverOptions & { group: string; stateId: string }
  readonly source
  readonly logged
  readonly messages: ReturnType<typeof plain>[] = []
  readonly stop = new AbortController()
  positions: Record<string, any>

  constructor(options: DriverOptions) {
    this.options = { group: unique('group'), stateId: randomUUID(), ...options }
    const { brokers, topics, group, connection, refusesOlderState } = this.options
    const { log, lines } = recordingLog()
    this.logged = lines
    this.positions = { ...options.positions }
    const parsed = kafkaConnectionSchema.parse({ brokers, ...connection })
    this.source = createKafkaSource({ connection: parsed, group, sink: 'orders', topics, refusesOlderState, log })
    onTestFinished(() => this.close())
  }

  get values() {
    return this.messages.map(({ value }) => value)
  }

  async open() {
    const { stateId, isRebuilt = false } = this.options
    await this.source.open({ stateId, positions: this.positions, isRebuilt }, this.stop.signal)
    return this
  }

  async step() {
    const batch = (await this.source.next())!
    for (const message of batch.messages) this.messages.push(plain(message))
    this.positions = JSON.parse(JSON.stringify({ ...this.positions, ...batch.positionsAfter(batch.messages.length) }))
    this.source.committed(this.positions)
    return batch
  }

  async catchUp() {
    const covers = await this.source.markEnd()
    while (!covers(this.positions)) await this.step()
    return this
  }

  /** Reads until the source fails. */
  async failure(): Promise<any> {
    try {
      for (;;) await this.step()
    } catch (error) {
      return error
    }
  }

  /** Another instance on the same group and, unless told otherwise, the same state. */
  successor(changes: Partial<DriverOptions> = {}) {
    return new Driver({ ...this.options, positions: this.positions, ...changes })
  }

  newcomer(changes: Partial<DriverOptions> = {}) {
    return this.successor({ stateId: randomUUID(), positions: {}, ...changes })
  }

  async close() {
    this.stop.abort()
    await this.source.close()
  }
}

export const table = { key: ['id'], types: NO_TYPES }
export const row = (id: number, note: string) => JSON.stringify({ id, note })

/** Each change is an id, its previous note and its new one. */
export function batch(mark: string, ...changes: [number, string | null, string | null][]) {
  const out = new ByteWriter()
  for (const [id, ...notes] of changes) {
    const [previous, next] = notes.map((note) => (note === null ? undefined : Buffer.from(row(id, note))))
    writeNetChange(out, encodeKeyPart(String(id), false), previous, next)
  }
  return { changes: readNetChanges(out.written()), table, mark, conversation: 'c', sequence: 1 }
}

export function writerOf(changes = {}) {
  const place = { sink: 'orders', destination: 'latest', shard: 0, lane: 0, epoch: 1, prefix: '', endpoint: undefined }
  return { ...place, isExactlyOnce: true, log: recordingLog().log, ...changes }
}

/** An OAuth token endpoint that gives each request the status and body that `answer` returns. */
export async function tokenEndpoint(answer: () => [number, object]) {
  const requests: { authorization: string | undefined; body: string }[] = []
  const server = createServer(async (request, response) => {
    requests.push({ authorization: request.headers.authorization, body: await text(request) })
    const [status, body] = answer()
    response.writeHead(status, { connection: 'close' }).end(JSON.stringify(body))
  }).listen(0, '127.0.0.1')
  await once(server, 'listening')
  onTestFinished(() => void server.close())
  const url = `http://127.0.0.1:${(server.address() as any).port}/token`
  return { requests, settings: { 'token-url': url, 'client-id': 'upsink', 'client-secret': 'hunter:2' } }
}
