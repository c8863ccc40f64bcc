import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { eventually } from '../connectors/kafka/harness.ts'
import { toArray } from '../support/scratch.ts'
import { Stage } from './instances.ts'
import { tableOf } from './workload.ts'

/** A sink of one format with no destinations, whose source is the stage's topic. */
function sinkOf({ input }: Stage, format: string, key: string[]) {
  return { sink: { source: { topics: [input], format }, key, destinations: {} } }
}

test("catching up waits for routed rows that lie behind another shard's open transaction", async () => {
  const stage = await Stage.create(2)
  await stage.send(10)
  const { sink } = await stage.start()
  await sink.caughtUp()
  const open = await (await stage.kafka.producer({ transactionalId: stage.group, idempotent: true })).transaction()
  await open.send({ topic: stage.repartition, messages: [0, 1].map((partition) => ({ partition, value: '' })) })
  await stage.send(100)
  const rows = sink.caughtUp().then(() => toArray(sink.scan()))
  await Promise.race([rows, sleep(1500)])
  await open.abort()
  expect(await rows).toEqual(stage.workload.rows)
})

test("a key change in one of Canal's messages finds its old row on another partition", async () => {
  const stage = await Stage.create(2)
  const { sink } = await stage.start({ changes: sinkOf(stage, 'canal-json', ['tenant', 'id']) })
  const message = (type: string, id: string, old?: unknown) =>
    JSON.stringify({ database: 'shop', table: 't', pkNames: ['id'], type, data: [{ tenant: 'a', id }], old })
  await stage.kafka.send(stage.input, [message('INSERT', '1')], 0)
  await sink.caughtUp()
  await stage.kafka.send(stage.input, [message('UPDATE', '2', [{ id: '1' }])], 1)
  await sink.caughtUp()
  expect(await toArray(sink.scan())).toEqual([{ tenant: 'a', id: '2' }])
})

test('added partitions stop a sink only if they part source keys from the rows that their shards keep', async () => {
  const stage = await Stage.create(2)
  const upsert = (id: number, email?: string) => ({
    key: JSON.stringify({ id }),
    value: email ? JSON.stringify({ id, email }) : null,
  })
  const changes = sinkOf(stage, 'upsert-json', ['email'])
  const { sink, service, dir } = await stage.start({ changes })
  await stage.kafka.send(stage.input, [upsert(1, 'a'), upsert(2, 'b')], 0)
  await sink.caughtUp()
  await stage.kafka.addPartitions(stage.input, 4)
  await stage.kafka.send(stage.input, [upsert(1)], 2)
  await sink.caughtUp()
  expect(await toArray(sink.scan())).toEqual([{ id: 2, email: 'b' }])

  await stage.kafka.addPartitions(stage.input, 5)
  const refusal = /had 4 partitions and now has 5.*cluster.shards to 1.*--rebuild orders/
  await expect(sink.caughtUp()).rejects.toThrow(refusal)
  await service.close()
  await expect((await stage.start({ changes, dir })).sink.caughtUp()).rejects.toThrow(refusal)
})

test('a sink of whole rows reads on into any number of partitions', async () => {
  const stage = await Stage.create(2)
  const instance = await stage.start()
  await stage.send(50)
  await instance.sink.caughtUp()
  await stage.kafka.addPartitions(stage.input, 3)
  await stage.kafka.send(stage.input, [{ ...stage.workload.step(1000)[0], partition: 2 }])
  await stage.expectTable(instance)
})

test("a changelog that is not the one of the group's offsets, as after half a rebuild, is refused", async () => {
  const stage = await Stage.create(1)
  await stage.send(10)
  const first = await stage.start()
  await first.sink.caughtUp()
  await eventually(async () =>
    expect(await stage.kafka.groupOffsets(`${stage.group}.orders`, stage.input)).not.toEqual([-1]),
  )
  await first.service.close()
  await stage.kafka.deleteTopic(stage.changelog)
  await stage.kafka.createTopic(1, { 'cleanup.policy': 'compact' }, stage.changelog)
  const { error } = (await stage.start()).sink.status()
  expect(error).toMatchObject({ code: 'STATE_LOST', message: expect.stringContaining('--rebuild orders') })
})

test('instances without a server share the work, and say why they cannot read all of it', async () => {
  const stage = await Stage.create(2, { server: undefined })
  await stage.send(100)
  const [first, second] = [await stage.start(), await stage.start()]
  await stage.balanced([first, second], [1, 1])
  await stage.send(100)
  await second.sink.shards.drain()
  expect(tableOf(await stage.kafka.read(stage.output))).toEqual(stage.workload.rows)
  await expect(toArray(first.sink.scan())).rejects.toThrow('which has no server')
})

test('a topic that does not exist is named in the status', async () => {
  const stage = await Stage.create(1, { cluster: { shards: 2 } })
  await stage.kafka.deleteTopic(stage.input)
  const { sink } = await stage.start()
  await eventually(() => expect(sink.status().missingTopics).toEqual([stage.input]))
})
