import { afterAll, beforeAll, beforeEach, expect, onTestFinished, test, vi } from 'vitest'
import { Link } from '../../../connectors/kafka/client/link.ts'
import { kafkaConnectionSchema, kafkaDestinationSchema } from '../../../connectors/kafka/config.ts'
import { createKafkaDestination } from '../../../connectors/kafka/destination.ts'
import { type KafkaServer, startKafka } from '../../services/kafka.ts'
import { batch, Driver, eventually, Outside, row, unique, writerOf } from './harness.ts'

let first: KafkaServer
let second: KafkaServer
let kafka: Outside

beforeAll(async () => {
  const properties = { 'log.cleaner.backoff.ms': 100, 'group.initial.rebalance.delay.ms': 500 }
  first = await startKafka({ properties })
  second = await startKafka({ properties, joins: first })
})
afterAll(() => Promise.all([first?.close(), second?.close()]))
beforeEach(() => {
  kafka = new Outside(first.brokers)
})

async function move(topic: string, partition: number, node: 1 | 2) {
  const partitionAssignment = [{ partition, replicas: [node] }]
  await (await kafka.admin()).alterPartitionReassignments({ topics: [{ topic, partitionAssignment }] })
  const cluster = kafka.cluster()
  await eventually(async () => {
    const placement = (await cluster.metadata([topic])).topics.get(topic)!.partitions[partition]
    expect(placement.leader?.port).toBe([first, second][node - 1].ports.PLAINTEXT)
    await cluster.offsets([placement], 'end')
  })
}

test('a source follows leaders from broker to broker, and a destination spans them, with each record once', async () => {
  const topic = await kafka.createTopic(2, { 'cleanup.policy': 'compact' })
  await Promise.all([move(topic, 0, 1), move(topic, 1, 2)])
  const options = kafkaDestinationSchema.parse({ type: 'kafka', topic })
  const brokers = [...first.brokers, ...second.brokers]
  const destination = createKafkaDestination(options, kafkaConnectionSchema.parse({ brokers }), {
    group: unique('group'),
  })
  const driver = await new Driver({ brokers, topics: [topic] }).open()
  const writer = await destination.connect(writerOf(), driver.stop.signal)
  onTestFinished(() => writer.close())
  const ids = Array.from({ length: 20 }, (_, id) => id)
  const write = (note: string) => writer.write(batch(note, ...ids.map((id): any => [id, null, note])))

  await write('apart')
  await move(topic, 0, 2)
  await write('together')
  await Promise.all([move(topic, 0, 1), move(topic, 1, 1)])
  await write('moved')
  while (driver.messages.length < 60) await driver.step()
  await driver.catchUp()
  for (const id of ids) {
    const own = driver.messages.filter(({ key }) => key === `{"id":${id}}`).map(({ value }) => value)
    expect(own).toEqual(['apart', 'together', 'moved'].map((note) => row(id, note)))
  }
})

test("a group's last owner starts without the brokers' wait for more members, and still leaves its offsets", async () => {
  const topic = await kafka.createTopic()
  const before = await (await new Driver({ brokers: first.brokers, topics: [topic] }).open()).catchUp()
  await eventually(async () => expect(await kafka.groupOffsets(before.options.group, topic)).toEqual([0]))
  await before.close()
  await kafka.send(topic, ['row'])

  const calls = vi.spyOn(Link.prototype, 'call')
  onTestFinished(() => calls.mockRestore())
  const after = await before.successor().open()
  const { group } = after.options
  expect(calls.mock.calls.map(([name]) => name)).not.toContain('SyncGroup')
  await (await after.catchUp()).close()
  expect(await kafka.groupOffsets(group, topic)).toEqual([1])
  await kafka.untilEmpty(group)
})

test('compaction, down to empty batches, neither stalls a source nor counts as a cut', async () => {
  const config = { 'cleanup.policy': 'compact', 'segment.ms': '1', 'min.cleanable.dirty.ratio': '0.01' }
  const topic = await kafka.createTopic(1, config)
  // The cleaner keeps the last batch of an idempotent producer, even with no record left in it.
  const idempotent = await kafka.producer({ idempotent: true })
  for (let i = 0; i < 3; i++) await idempotent.send({ topic, messages: [{ key: 'k', value: 'old' }] })
  await kafka.send(topic, [{ key: 'k', value: 'new' }])
  await eventually(async () => {
    await kafka.send(topic, [{ key: 'filler', value: '' }])
    expect((await kafka.read(topic))[0]).toMatchObject({ offset: 3 })
  })

  const driver = new Driver({ brokers: first.brokers, topics: [topic] })
  await driver.source.checkRebuild({ acceptCutSource: false }, driver.stop.signal)
  expect((await (await driver.open()).catchUp()).values.filter(Boolean)).toEqual(['new'])
})

test('a source reads on from one broker while the other is down, and closes without waiting for it', async () => {
  const topic = await kafka.createTopic(2)
  await Promise.all([move(topic, 0, 1), move(topic, 1, 2)])
  await kafka.send(topic, ['before'], 1)
  const driver = await (
    await new Driver({ brokers: [...second.brokers, ...first.brokers], topics: [topic] }).open()
  ).catchUp()
  await second.process.stop()

  await kafka.send(topic, ['during'], 0)
  while (driver.messages.length < 2) await driver.step()
  expect(driver.values).toEqual(['before', 'during'])
  await eventually(() => expect(driver.logged).toContainEqual(expect.objectContaining({ level: 40 })))
  const waiting = expect(driver.source.markEnd()).rejects.toThrow()
  await driver.close()
  await waiting
})
