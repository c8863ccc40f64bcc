import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { Link } from '../../../connectors/kafka/client/link.ts'
import { kafkaConnectionSchema, kafkaDestinationSchema } from '../../../connectors/kafka/config.ts'
import { createKafkaDestination } from '../../../connectors/kafka/destination.ts'
import { createLetterBox } from '../../../connectors/kafka/letter-box.ts'
import { heldRows } from '../../../connectors/kafka/writing/held-rows.ts'
import { OUTPUT_FORMATS } from '../../../connectors/kafka/writing/output-formats.ts'
import { destinationConformance } from '../../../src/outbox/conformance/index.ts'
import { sharedBrokers } from '../../services/kafka.ts'
import { batch, eventually, Outside, recordingLog, row, table, unique, writerOf } from './harness.ts'

const brokers = sharedBrokers()
const connection = kafkaConnectionSchema.parse({ brokers })
const { signal } = new AbortController()
let kafka: Outside
beforeEach(() => {
  kafka = new Outside(brokers)
})

const ids = (count: number) => Array.from({ length: count }, (_, id) => id)

function output(options = {}) {
  const parsed = kafkaDestinationSchema.parse({ type: 'kafka', topic: unique('out'), ...options })
  const destination = createKafkaDestination(parsed, connection, { group: 'upsink.orders' })
  return {
    destination,
    topic: parsed.topic,
    async connect(writer = {}) {
      const made = await destination.connect(writerOf(writer), signal)
      onTestFinished(() => made.close())
      return made
    },
    async rows(key = table.key) {
      const rows: string[] = []
      for await (const page of destination.rows!({ ...table, key }, '', signal))
        rows.push(...page.map(({ key, row }) => `${key} ${row}`))
      return rows.sort()
    },
  }
}

const values = async (topic: string) => (await kafka.read(topic)).map(({ value }) => value)

/** Makes the next EndTxn fail as a lost connection would, before or after the broker has taken it. */
function loseEndTxn(when: 'before' | 'after') {
  const call = Link.prototype.call
  const spy = vi.spyOn(Link.prototype, 'call').mockImplementation(async function (this: Link, ...args) {
    if (args[0] !== 'EndTxn') return call.apply(this, args)
    spy.mockRestore()
    if (when === 'after') await call.apply(this, args)
    throw new Error('connection lost')
  })
}

describe.each(['upsert-json', 'changelog-json'])('as %s, conforms:', (format) => {
  const cases = destinationConformance({
    guarantee: 'exactly-once',
    open: () => output({ format, partitions: 2 }),
    rejectedRow: { id: 100, note: 'x'.repeat(2 ** 21) },
  })
  for (const { name, run } of cases) test(name, run)
})

describe('records', () => {
  test('are read by the Java client under every codec, on the partitions that it would pick', async () => {
    const [topic, byJava] = [unique('out'), await kafka.createTopic(5)]
    const codecs = ['none', 'gzip', 'snappy', 'lz4', 'zstd']
    const note = (codec: string) => `${codec} é `.repeat(60)
    for (const compression of codecs) {
      const writer = await output({
        topic,
        compression,
        partitions: 5,
        'topic-config': { 'max.message.bytes': 40_000 },
      }).connect()
      await writer.write(batch('m', ...ids(1000).map((id): any => [id, null, note(compression)])))
    }
    const javaRecords = ids(1000).map((id) => ({ key: `{"id":${id}}`, value: '' }))
    const [records] = await Promise.all([kafka.javaRead(topic), kafka.javaWrite(byJava, javaRecords, ['none'])])

    expect(records).toHaveLength(5000)
    for (const { key, partition } of await kafka.read(byJava)) {
      const expected = codecs.map((codec) => ({ partition, key, value: row(JSON.parse(key!).id, note(codec)) }))
      expect(records.filter((record) => record.key === key)).toEqual(expected)
    }
  })

  const [a, b] = [row(1, 'a'), row(1, 'b')]
  test.each([
    ['upsert-json', 'compact', [a, b, null]],
    [
      'debezium-json',
      'delete',
      [
        `{"before":null,"after":${a},"op":"c"}`,
        `{"before":${a},"after":${b},"op":"u"}`,
        `{"before":${b},"after":null,"op":"d"}`,
      ],
    ],
    [
      'changelog-json',
      'delete',
      [`{"op":"+I","data":${a}}`, `{"op":"-U","data":${a}}`, `{"op":"+U","data":${b}}`, `{"op":"-D","data":${b}}`],
    ],
  ])('spell an insert, an update and a delete as %s', async (format, policy, expected) => {
    const out = output({ format })
    const writer = await out.connect()
    await writer.write(batch('1', [1, null, 'a']))
    await writer.write(batch('2', [1, 'a', 'b']))
    expect(await out.rows()).toEqual([`{"id":1} ${b}`])
    await writer.write(batch('3', [1, 'b', null]))

    expect(await out.rows()).toEqual([])
    expect(await kafka.read(out.topic)).toMatchObject(expected.map((value) => ({ key: '{"id":1}', value })))
    expect((await kafka.topicConfig(out.topic))['cleanup.policy']).toBe(policy)
  })

  test('go out with no transaction and no mark when exactly once is not asked for', async () => {
    const marks = unique('marks')
    const out = output({ 'marks-topic': marks })
    const writer = await out.connect({ isExactlyOnce: false })
    await writer.write(batch('1', [1, null, 'a']))
    await writer.write(batch('2'))
    await writer.write(batch('3', [1, 'a', 'b']))
    expect(await kafka.read(out.topic)).toMatchObject([
      { offset: 0, value: a },
      { offset: 1, value: b },
    ])
    expect(await (await kafka.admin()).listTopics()).not.toContain(marks)
  })

  test.each(['known', 'lowered since connecting'])(
    'past the size limit, %s, are rejected with nothing applied',
    async (limit) => {
      const out = output({ partitions: 3, 'topic-config': limit === 'known' ? { 'max.message.bytes': 2000 } : {} })
      const writer = await out.connect()
      const configEntries = [
        { name: 'max.message.bytes', value: '2000' },
        { name: 'cleanup.policy', value: 'compact' },
      ]
      await (await kafka.admin()).alterConfigs({
        validateOnly: false,
        resources: [{ type: 2, name: out.topic, configEntries }],
      })
      await eventually(() =>
        expect(
          kafka.send(out.topic, [{ key: 'k', value: null, headers: { pad: 'x'.repeat(3000) } }]),
        ).rejects.toThrow(),
      )
      const before = (await kafka.read(out.topic)).length

      const small = ids(9).map((id): any => [id, null, 'a'])
      await expect(writer.write(batch('1', ...small, [9, null, 'x'.repeat(3000)]))).rejects.toMatchObject({
        code: 'REJECTED',
      })
      expect(await values(out.topic)).toHaveLength(before)
      await writer.write(batch('2', ...small))
      expect(await values(out.topic)).toHaveLength(before + 9)
      expect((await out.connect()).mark).toBe('2')
    },
  )
})

describe('marks', () => {
  test('belong to the topic, the shard and the lane, however far back they lie', async () => {
    const [out, other] = [output(), output()]
    const writers = [{}, { lane: 1 }, { shard: 1 }, { prefix: 'eu.' }]
    for (const [i, writer] of writers.entries()) {
      const made = await out.connect(writer)
      expect(made.mark).toBeUndefined()
      await made.write(batch(`{"n":${i}}`))
    }
    await kafka.send(
      'upsink.marks',
      ids(3000).map((id) => ({ key: `other ${id}`, value: '' })),
    )
    for (const [i, writer] of writers.entries()) expect((await out.connect(writer)).mark).toBe(`{"n":${i}}`)
    expect((await other.connect()).mark).toBeUndefined()
    expect((await kafka.topicConfig('eu.upsink.marks'))['cleanup.policy']).toBe('compact')
  })

  test('fence the earlier writer', async () => {
    const out = output()
    const stale = await out.connect()
    await stale.write(batch('1', [1, null, 'a']))
    const current = await out.connect()
    await expect(stale.write(batch('2', [1, 'a', 'stale']))).rejects.not.toHaveProperty('name', 'UpsinkError')
    await current.write(batch('2', [1, 'a', 'b']))
    expect(await values(out.topic)).toEqual([row(1, 'a'), row(1, 'b')])
  })

  test.each([
    ['before', '1', ['a']],
    ['after', '2', ['a', 'b']],
  ] as const)('tell the outcome of a commit that was lost %s the broker took it', async (when, mark, notes) => {
    const out = output()
    const writer = await out.connect()
    await writer.write(batch('1', [1, null, 'a']))
    loseEndTxn(when)
    await expect(writer.write(batch('2', [1, 'a', 'b']))).rejects.toThrow('connection lost')
    await writer.close()
    expect((await out.connect()).mark).toBe(mark)
    expect(await values(out.topic)).toEqual(notes.map((note) => row(1, note)))
  })

  test("are read past another lane's open transaction", async () => {
    const out = output({ 'marks-topic': unique('marks'), 'transaction-timeout': '10m' })
    loseEndTxn('before')
    await expect((await out.connect({ lane: 1 })).write(batch('open'))).rejects.toThrow('connection lost')
    await (await out.connect()).write(batch('behind it'))
    expect((await out.connect()).mark).toBe('behind it')
  })

  test('do not outlive their topic', async () => {
    const out = output()
    const writer = await out.connect()
    await writer.write(batch('1', [1, null, 'a']))
    await kafka.deleteTopic(out.topic)
    await kafka.createTopic(2, { 'cleanup.policy': 'compact' }, out.topic)
    await expect(writer.write(batch('2', [1, 'a', 'b']))).rejects.toThrow('has been deleted')
    expect((await out.connect()).mark).toBeUndefined()
    expect(await values(out.topic)).toEqual([])
  })
})

describe('topics', () => {
  const refusal = (pattern: RegExp) => ({ code: 'DESTINATION', message: expect.stringMatching(pattern) })

  test.each([{ 'cleanup.policy': 'delete' }, { 'cleanup.policy': 'compact,delete' }])(
    'are refused with %j',
    async (config) => {
      const topic = await kafka.createTopic(1, config)
      await expect(output({ topic }).connect()).rejects.toMatchObject(refusal(/cleanup.policy=compact/))
      await expect(output({ 'marks-topic': topic }).connect()).rejects.toMatchObject(refusal(/cannot hold marks/))
    },
  )

  test.each([
    [{ 'replication-factor': 99 }, /Lower replication-factor/],
    [{ 'topic-config': { 'no.such.setting': 1 } }, /no\.such\.setting.*topic-config/],
    [{ 'transaction-timeout': '20d' }, /transaction\.max\.timeout\.ms/],
  ])('are not written with %j', async (options, pattern) => {
    await expect(output(options).connect()).rejects.toMatchObject(refusal(pattern))
  })

  test('must keep their partition count', async () => {
    const out = output({ partitions: 2 })
    const writer = await out.connect()
    await writer.write(batch('1', [1, null, 'a']))
    await kafka.addPartitions(out.topic, 3)
    await expect(writer.write(batch('2', [1, 'a', 'b']))).rejects.toMatchObject(
      refusal(/had 2 partitions and now has 3/),
    )
    await expect(out.connect()).rejects.toMatchObject(refusal(/had 2 partitions and now has 3/))
  })

  test.each([[['id']], [['note', 'id']], [['other']]])(
    'are not brought level under a key changed to %j',
    async (key) => {
      const out = output({ topic: await kafka.createTopic(1, { 'cleanup.policy': 'compact' }) })
      await kafka.send(out.topic, [{ key: row(1, 'a'), value: row(1, 'a') }])
      expect(await out.rows(['id', 'note'])).toHaveLength(1)
      await expect(out.rows(key)).rejects.toMatchObject(refusal(/keyed by \["id","note"\].*Delete the topic/))
    },
  )

  test('list their committed table, also with more keys than fit in memory', async () => {
    const out = output({ partitions: 2 })
    expect(await out.rows()).toEqual([])
    const writer = await out.connect()
    await writer.write(batch('1', ...ids(600).map((id): any => [id, null, 'a'])))
    await writer.write(batch('2', ...ids(400).map((id): any => [id, 'a', id % 2 ? 'b' : null])))
    loseEndTxn('before')
    await expect(writer.write(batch('3', [1, 'b', 'aborted'], [3, 'b', null]))).rejects.toThrow()
    await out.connect()

    const live = ids(600).filter((id) => id >= 400 || id % 2)
    const expected = live.map((id) => `{"id":${id}} ${row(id, id < 400 ? 'b' : 'a')}`).sort()
    expect(await out.rows()).toEqual(expected)
    const sliced: string[] = []
    for await (const page of heldRows(kafka.cluster(), out.topic, table.key, OUTPUT_FORMATS['upsert-json'], 3000)) {
      sliced.push(...page.map(({ key, row }) => `${key} ${row}`))
    }
    expect(sliced.sort()).toEqual(expected)
  })
})

describe('the letter box', () => {
  const box = (topic: string) => {
    const made = createLetterBox({ connection, topic, log: recordingLog().log })
    onTestFinished(() => made.close())
    return made
  }
  const cause = ['cause', Buffer.from('bad')] as const

  test('creates its topic and keeps letters as they are, also after an attempt was called off', async () => {
    const topic = unique('letters')
    const letters = [
      { key: Buffer.from('k'), value: Buffer.from('v'), headers: [cause] },
      { key: null, value: null, headers: [['empty', null] as const] },
    ]
    const made = box(topic)
    await expect(made.send(letters, AbortSignal.abort())).rejects.toThrow()
    await made.send(letters, signal)
    expect(await kafka.read(topic)).toMatchObject([
      { key: 'k', value: 'v', headers: { cause: 'bad' } },
      { key: null, value: null, headers: { empty: null } },
    ])
  })

  test('leaves out what does not fit, and says so', async () => {
    const topic = await kafka.createTopic(1, { 'max.message.bytes': '1000' })
    const large = Buffer.alloc(5000, 'x')
    const letters = [
      { key: Buffer.from('k'), value: large, headers: [cause] },
      { key: large, value: large, headers: [cause, ['large', large] as const] },
    ]
    await box(topic).send(letters, signal)
    expect((await kafka.read(topic)).map(({ key, value, headers }) => [key, value, headers])).toEqual([
      ['k', null, { cause: 'bad', 'upsink.omitted': 'value of 5000 bytes' }],
      [null, null, { cause: 'bad', 'upsink.omitted': 'value of 5000 bytes, key of 5000 bytes, 1 of its headers' }],
    ])
  })
})
