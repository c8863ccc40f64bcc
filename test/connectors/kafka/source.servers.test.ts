import { createHook } from 'node:async_hooks'
import { setTimeout as sleep } from 'node:timers/promises'
import { beforeEach, describe, expect, onTestFinished, test, vi } from 'vitest'
import { Link } from '../../../connectors/kafka/client/link.ts'
import { BatchWriter, spanOf } from '../../../connectors/kafka/records/batch-writer.ts'
import { loadCodec } from '../../../connectors/kafka/records/codecs.ts'
import { partitionOf } from '../../../connectors/kafka/records/partitioner.ts'
import { sendLoads } from '../../../connectors/kafka/writing/send.ts'
import { sharedBrokers } from '../../services/kafka.ts'
import { Driver, eventually, Outside, unique } from './harness.ts'

const brokers = sharedBrokers()
let kafka: Outside
beforeEach(() => {
  kafka = new Outside(brokers)
})

const reading = (...topics: string[]) => new Driver({ brokers, topics }).open()
const caughtUp = async (...topics: string[]) => (await reading(...topics)).catchUp()
const numbered = (count: number, stem = '') => Array.from({ length: count }, (_, i) => `${stem}${i}`)

describe('reading', () => {
  test('gives every partition of every topic in order, with keys, headers and tombstones', async () => {
    const [a, b] = [await kafka.createTopic(3), await kafka.createTopic(2)]
    for (const partition of [0, 2]) await kafka.send(a, numbered(500), partition)
    await kafka.send(
      b,
      [
        { key: 'k', value: null, headers: { h: 'é' } },
        { key: '', value: '' },
      ],
      1,
    )
    const driver = await caughtUp(a, b, a)

    for (const partition of [0, 2]) {
      const own = driver.messages.filter((one) => one.topic === a && one.partition === partition)
      expect(own.map(({ offset, value }) => [offset, value])).toEqual(numbered(500).map((value, i) => [i, value]))
    }
    expect(driver.messages.filter(({ topic }) => topic === b)).toEqual([
      { topic: b, partition: 1, offset: 0, key: 'k', value: null, headers: { h: 'é' } },
      { topic: b, partition: 1, offset: 1, key: '', value: '', headers: {} },
    ])
    expect(driver.source.lag(driver.positions)).toBe(0)
    expect(driver.source.lag({})).toBe(1002)
  })

  test('goes on from a position in the middle of a record batch', async () => {
    const topic = await kafka.createTopic()
    await kafka.send(topic, numbered(10))
    const first = await reading(topic)
    let batch = await first.step()
    while (batch.messages.length === 0) batch = await first.step()
    await first.close()

    const second = await first.successor({ positions: batch.positionsAfter(4) }).open()
    expect((await second.catchUp()).values).toEqual(numbered(10).slice(4))
  })

  test('reads what the Java client compressed, from the partitions that our partitioner would pick', async () => {
    const topic = await kafka.createTopic(7)
    const codecs = ['gzip', 'snappy', 'lz4', 'zstd']
    const records = numbered(3000).map((n) => ({ key: `ключ${n}`.slice(Number(n) % 4), value: `${n} `.repeat(100) }))
    await kafka.javaWrite(topic, records, codecs)
    const { messages } = await caughtUp(topic)

    for (const codec of codecs) {
      const own = messages.filter(({ headers }) => headers.codec === codec)
      expect(own.map(({ key, value }) => `${key} ${value}`).sort()).toEqual(
        records.map(({ key, value }) => `${key} ${value}`).sort(),
      )
    }
    const ours = messages
      .map(({ key }) => spanOf(Buffer.from(key!)))
      .map(({ view, end }) => partitionOf(view, 0, end, 7))
    expect(ours).toEqual(messages.map(({ partition }) => partition))
  })

  test('hands on a batch of 200,000 records in bounded parts', async () => {
    const topic = await kafka.createTopic()
    const writer = new BatchWriter(2 ** 30, { name: 'gzip', codec: await loadCodec('gzip') })
    for (let i = 0; i < 200_000; i++) writer.add(undefined, spanOf(Buffer.from('row')))
    const cluster = kafka.cluster()
    const [placement] = (await cluster.metadata([topic])).topics.get(topic)!.partitions
    await sendLoads(cluster, [{ placement, batches: writer.finish() }])

    const driver = await reading(topic)
    while (driver.messages.length < 200_000) expect((await driver.step()).sizeBytes).toBeLessThan(2 ** 20)
    expect(driver.messages.every(({ offset }, i) => offset === i)).toBe(true)
  })

  test('fetches only a few megabytes ahead of its reader', async () => {
    const topic = await kafka.createTopic()
    for (let i = 0; i < 30; i++) await kafka.send(topic, ['x'.repeat(700_000)])
    const requests = vi.spyOn(Link.prototype, 'request')
    onTestFinished(() => requests.mockRestore())
    const driver = await reading(topic)
    await sleep(500)
    expect(requests.mock.calls.filter(([{ apiName }]) => apiName === 'Fetch').length).toBeLessThan(4)
    expect((await driver.catchUp()).messages).toHaveLength(30)
  })

  test('fetches a damaged batch again, and stops if it stays damaged', async () => {
    const topic = await kafka.createTopic()
    await kafka.send(topic, ['row'])
    let damagesLeft = 2
    const request = Link.prototype.request
    const spy = vi.spyOn(Link.prototype, 'request').mockImplementation(async function (this: Link, own) {
      const answer: any = await request.call(this, own)
      const records = answer.fetched?.[0]?.records
      if (records?.length && damagesLeft-- > 0) records[records.length - 2] ^= 1
      return answer
    })
    onTestFinished(() => spy.mockRestore())
    const driver = await caughtUp(topic)

    damagesLeft = Number.POSITIVE_INFINITY
    await kafka.send(topic, ['row'])
    expect(await driver.failure()).toMatchObject({
      code: 'SOURCE',
      message: expect.stringContaining(':0:1 fails its checksum'),
    })
    expect(driver.values).toEqual(['row'])
  })

  test('sets next to no timers while it is idle', async () => {
    await caughtUp(await kafka.createTopic())
    await (await kafka.admin()).disconnect()
    const created: string[] = []
    const hook = createHook({ init: (_, type) => created.push(type) })
    hook.enable()
    await sleep(500)
    hook.disable()
    expect(created.filter((type) => type === 'Timeout').length).toBeLessThan(20)
  })

  test('reads from brokers that have no topic ids', async () => {
    const topic = await kafka.createTopic(2)
    await kafka.send(topic, numbered(3), 1)
    const speaks = vi
      .spyOn(Link.prototype, 'speaks')
      .mockImplementation((api, version) => version < (api === 1 ? 12 : 9))
    onTestFinished(() => speaks.mockRestore())
    const old = await caughtUp(topic)
    await old.close()
    speaks.mockRestore()

    await kafka.send(topic, ['after the upgrade'], 1)
    const upgraded = await (await old.successor().open()).catchUp()
    expect([...old.values, ...upgraded.values]).toEqual([...numbered(3), 'after the upgrade'])
  })
})

describe('transactions', () => {
  const begin = async () => (await kafka.producer({ transactionalId: unique('id') })).transaction()

  test('leaves out overlapping aborted ones, from wherever it starts, and whatever their keys', async () => {
    const topic = await kafka.createTopic()
    const [first, second, kept] = [await begin(), await begin(), await begin()]
    const send = (transaction, value) => transaction.send({ topic, messages: [{ key: Buffer.alloc(4), value }] })
    for (const round of [1, 2]) {
      await send(first, 'aborted')
      await send(second, 'aborted')
      await send(kept, `kept ${round}`)
    }
    await first.abort()
    await send(second, 'aborted')
    await kept.commit()
    await second.abort()
    await eventually(async () => expect((await (await kafka.admin()).fetchTopicOffsets(topic))[0].high).toBe('10'))

    const whole = await caughtUp(topic)
    expect(whole.values).toEqual(['kept 1', 'kept 2'])
    const name = `${topic}:0`
    expect(whole.positions[name].offset).toBe(10)
    for (let offset = 1; offset < 10; offset++) {
      const driver = await new Driver({
        brokers,
        topics: [topic],
        positions: { [name]: { ...whole.positions[name], offset } },
      }).open()
      expect((await driver.catchUp()).messages).toEqual(whole.messages.filter((one) => one.offset >= offset))
    }
  })

  test('catches up as far as an open one, and reads on once it commits', async () => {
    const topic = await kafka.createTopic()
    await kafka.send(topic, ['before'])
    const open = await begin()
    await open.send({ topic, messages: [{ value: 'inside' }] })
    await kafka.send(topic, ['behind'])
    const driver = await caughtUp(topic)
    expect(driver.values).toEqual(['before'])

    await open.commit()
    while (driver.positions[`${topic}:0`].offset < 4) await driver.step()
    expect(driver.values).toEqual(['before', 'inside', 'behind'])
    expect(driver.source.lag(driver.positions)).toBe(0)
  })
})

describe('topics that change', () => {
  test('takes up a partition that is added while it runs', async () => {
    const topic = await kafka.createTopic()
    const driver = await caughtUp(topic)
    await kafka.addPartitions(topic, 2)
    await kafka.send(topic, ['new'], 1)
    while (driver.messages.length === 0) await driver.step()
    expect(driver.messages).toMatchObject([{ partition: 1, value: 'new' }])
  })

  test('waits for a topic that does not exist, without creating it or catching up', async () => {
    const [present, absent] = [await kafka.createTopic(), unique('absent')]
    await kafka.send(present, ['here'])
    const driver = await reading(present, absent)
    const covers = await driver.source.markEnd()
    while (driver.messages.length === 0) await driver.step()
    expect(covers(driver.positions)).toBe(false)
    expect(driver.logged).toContainEqual(expect.objectContaining({ level: 40, topics: [absent] }))
    expect(driver.source.missingTopics).toEqual([absent])
    expect(await (await kafka.admin()).listTopics()).not.toContain(absent)

    await kafka.createTopic(2, {}, absent)
    while (!covers(driver.positions)) await driver.step()
    await kafka.send(absent, ['there'], 1)
    expect((await driver.catchUp()).values).toEqual(['here', 'there'])
  })

  test("starts a fresh sink at the log's start, with a warning if that has been cut", async () => {
    const topic = await kafka.createTopic()
    await kafka.send(topic, numbered(5))
    await kafka.cut(topic, 3)
    const driver = await caughtUp(topic)
    expect(driver.values).toEqual(['3', '4'])
    expect(driver.logged).toContainEqual(expect.objectContaining({ level: 40, topic }))
  })

  test.each([0, 1])('stops if partition %i lost messages that it had yet to read', async (partition) => {
    const topic = await kafka.createTopic()
    const first = await caughtUp(topic)
    await first.close()
    await kafka.addPartitions(topic, 2)
    await kafka.send(topic, numbered(5), partition)
    await kafka.cut(topic, 3, partition)

    const second = first.successor()
    const error = await second.open().then(
      () => second.failure(),
      (error) => error,
    )
    expect(error).toMatchObject({ code: 'SOURCE', message: expect.stringMatching(/out of range.*--rebuild orders/) })
    expect(second.values).toEqual([])
  })

  test('stops, and never counts as caught up, if the log is shorter than what it has read', async () => {
    const topic = await kafka.createTopic()
    await kafka.send(topic, numbered(3))
    const first = await caughtUp(topic)
    await first.close()
    const name = `${topic}:0`
    for (const epoch of [-1, first.positions[name].epoch]) {
      const second = first.successor({ positions: { [name]: { ...first.positions[name], offset: 9, epoch } } })
      await expect(second.open().then(() => second.catchUp())).rejects.toMatchObject({
        code: 'SOURCE',
        message: expect.stringMatching(/lost messages that this sink has read.*--rebuild orders/),
      })
      await second.close()
    }
  })

  test.each(['running', 'stopped'])(
    'stops at a topic that was created again and outgrew it while it was %s',
    async (when) => {
      const topic = await kafka.createTopic()
      await kafka.send(topic, numbered(3, 'old'))
      const first = await caughtUp(topic)
      if (when === 'stopped') await first.close()
      await kafka.deleteTopic(topic)
      await kafka.createTopic(1, {}, topic)
      await kafka.send(topic, numbered(10, 'new'))

      const driver = when === 'running' ? first : first.successor()
      if (driver !== first) await driver.open().catch(() => {})
      const message = expect.stringMatching(/created again.*--rebuild orders/)
      expect(await driver.failure()).toMatchObject({ code: 'SOURCE', message })
      expect(driver.values.join()).not.toContain('new')
    },
  )

  test('refuses to rebuild from a cut source unless told to', async () => {
    const topic = await kafka.createTopic(2)
    await kafka.send(topic, numbered(5), 1)
    const { source, stop } = new Driver({ brokers, topics: [topic] })
    await source.checkRebuild({ acceptCutSource: false }, stop.signal)
    await kafka.cut(topic, 2, 1)
    await expect(source.checkRebuild({ acceptCutSource: false }, stop.signal)).rejects.toMatchObject({
      code: 'SOURCE',
      message: expect.stringMatching(/:1 starts at offset 2.*--accept-cut-source/),
    })
    await source.checkRebuild({ acceptCutSource: true }, stop.signal)
  })
})

describe('the consumer group', () => {
  test('shows the positions while it runs, and the last ones after it closes', async () => {
    const topic = await kafka.createTopic(2)
    await kafka.send(topic, numbered(3), 1)
    const driver = await caughtUp(topic)
    await eventually(async () => expect(await kafka.groupOffsets(driver.options.group, topic)).toEqual([0, 3]))

    await kafka.send(topic, numbered(2), 0)
    await (await driver.catchUp()).close()
    await eventually(async () => expect(await kafka.groupOffsets(driver.options.group, topic)).toEqual([2, 3]))
    await kafka.untilEmpty(driver.options.group)
  })

  test('shows that a state was lost, unless the new one is a rebuild', async () => {
    const topic = await kafka.createTopic()
    await kafka.send(topic, ['row'])
    const first = await caughtUp(topic)
    await eventually(async () => expect(await kafka.groupOffsets(first.options.group, topic)).toEqual([1]))
    await first.close()

    const empty = first.newcomer()
    await expect(empty.open()).rejects.toMatchObject({
      code: 'STATE_LOST',
      message: expect.stringContaining('--rebuild orders'),
    })
    await empty.close()
    const rebuilt = await first.newcomer({ isRebuilt: true }).open()
    expect((await rebuilt.catchUp()).values).toEqual(['row'])
  })

  test('shows that a state is an older copy, if no mark would', async () => {
    const topic = await kafka.createTopic()
    const first = await (await new Driver({ brokers, topics: [topic], refusesOlderState: true }).open()).catchUp()
    const { positions } = first
    await kafka.send(topic, ['row'])
    await first.catchUp()
    await eventually(async () => expect(await kafka.groupOffsets(first.options.group, topic)).toEqual([1]))
    await first.close()

    await expect(first.successor({ positions }).open()).rejects.toMatchObject({
      code: 'STATE_LOST',
      message: expect.stringMatching(/older copy.*--rebuild orders/),
    })
    await (await first.successor().open()).close()
    const marked = await first.successor({ positions, refusesOlderState: false }).open()
    expect((await marked.catchUp()).values).toEqual(['row'])
  })

  test('leaves no trace before the first commit', async () => {
    const topic = await kafka.createTopic()
    const first = await reading(topic)
    await first.close()
    await expect(first.successor().open()).resolves.toBeDefined()
  })

  test('refuses other states, rebuilt or not, while the owner lives and reads on', async () => {
    const topic = await kafka.createTopic(2)
    const owner = await caughtUp(topic)
    const [fresh, rebuilt, checking] = [owner.newcomer(), owner.newcomer({ isRebuilt: true }), owner.newcomer()]
    const attempts = [
      fresh.open(),
      rebuilt.open(),
      checking.source.checkRebuild({ acceptCutSource: true }, checking.stop.signal),
    ]
    const message = expect.stringContaining(owner.options.stateId)
    await Promise.all(attempts.map((attempt) => expect(attempt).rejects.toMatchObject({ code: 'CONFLICT', message })))
    await Promise.all([fresh.close(), rebuilt.close()])

    for (const partition of [0, 1]) await kafka.send(topic, ['row'], partition)
    expect((await owner.catchUp()).values).toEqual(['row', 'row'])
  })

  test('lets a copy of the state take over, and stops the older instance', async () => {
    const topic = await kafka.createTopic()
    const older = await caughtUp(topic)
    const newer = await older.successor().open()
    expect(await older.failure()).toMatchObject({ code: 'CONFLICT' })
    await older.close()

    await kafka.send(topic, ['row'])
    await newer.catchUp()
    await eventually(async () => expect(await kafka.groupOffsets(newer.options.group, topic)).toEqual([1]))
  })

  test('passes to a rebuild once a dead owner has timed out', async () => {
    const topic = await kafka.createTopic()
    await kafka.send(topic, ['row'])
    const dead = await caughtUp(topic)
    dead.stop.abort()
    const rebuilt = dead.newcomer({ isRebuilt: true })
    await rebuilt.source.checkRebuild({ acceptCutSource: false }, rebuilt.stop.signal)
    expect((await (await rebuilt.open()).catchUp()).values).toEqual(['row'])
  })

  test('is not shared with ordinary consumers', async () => {
    const driver = new Driver({ brokers, topics: [await kafka.createTopic()] })
    const consumer = await kafka.consumer(driver.options.group)
    await consumer.subscribe({ topics: driver.options.topics })
    await consumer.run({ eachMessage: async () => {} })
    await expect(driver.open()).rejects.toMatchObject({ code: 'CONFLICT' })
  })
})
