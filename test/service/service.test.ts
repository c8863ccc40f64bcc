import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { describe, expect, test, vi } from 'vitest'
import { z } from 'zod'
import { ExactNumber, start } from '../../src/index.ts'
import { connectorsFor } from '../../src/service/wiring.ts'
import { event, PLACEHOLDER } from '../normalize/database.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { ORDERS, startOn } from '../support/services.ts'

const topicOf = (...rows: object[]) => new MemoryTopic().send(...rows.map((row) => change('+I', row)))

async function ordersOf(topic: MemoryTopic, sink = {}, dir = scratchDir()) {
  const service = await startOn(dir, { orders: topic }, { sinks: { orders: sink } })
  await service.caughtUp()
  return Object.assign(service.sink<any>('orders'), { service })
}

describe('reading', () => {
  test('get tells the string "1" from the number 1, and rounds no number', async () => {
    const exact = '{"op":"+I","data":{"id":9007199254740993,"price":0.10000000000000000001,"__proto__":1}}'
    const orders = await ordersOf(topicOf({ id: 1, v: 'number' }, { id: '1', v: 'string' }).send({ value: exact }))
    expect([await orders.get(1), await orders.get({ id: '1' }), await orders.get([2])]).toEqual([
      { id: 1, v: 'number' },
      { id: '1', v: 'string' },
      undefined,
    ])
    expect(Object.entries(await orders.get(9007199254740993n))).toEqual([
      ['id', 9007199254740993n],
      ['price', new ExactNumber('0.10000000000000000001')],
      ['__proto__', 1],
    ])
    await expect(orders.get([1, 2])).rejects.toMatchObject({ code: 'CONFIG' })
  })

  test('a read of the past is checked also before the key is known', async () => {
    const source = { topics: ['orders'], format: 'debezium-json' }
    const plain = await ordersOf(new MemoryTopic(), { source, key: undefined })
    await expect(plain.get(1, { asOf: 0 })).rejects.toThrow('keeps no history')
    await expect(toArray(plain.scan({ asOf: 0 }))).rejects.toThrow('keeps no history')
    await expect(toArray(plain.diff({ since: 0 }))).rejects.toThrow('keeps no history')
    const kept = await ordersOf(new MemoryTopic(), { source, key: undefined, segments: {} })
    await expect(kept.get(1, { asOf: '2999-01-01T00:00:00Z' })).rejects.toMatchObject({ code: 'CONFIG' })
    expect(await kept.get(1, { asOf: Date.now() })).toBeUndefined()
  })

  test('scan goes in the order of values, between bounds that may be prefixes', async () => {
    const keys = [
      ['a', -1.5],
      ['a', 2],
      ['a', 10],
      ['a\0', 1],
      ['ab', 1],
      ['b', 0],
    ]
    const orders = await ordersOf(topicOf(...keys.toReversed().map(([shop, n]) => ({ shop, n }))), {
      key: ['shop', 'n'],
    })
    const scanned = async (options: object) => (await toArray(orders.scan(options))).map(({ shop, n }) => [shop, n])
    expect(await scanned({})).toEqual(keys)
    expect(await scanned({ from: 'a', to: 'a' })).toEqual(keys.slice(0, 3))
    expect(await scanned({ from: ['a', 2], to: { shop: 'ab', n: 1 } })).toEqual(keys.slice(1, 5))
    expect([await scanned({ limit: 2 }), await scanned({ limit: 0 })]).toEqual([keys.slice(0, 2), []])
  })

  test('a scan under load misses no row that is there throughout', async () => {
    const topic = topicOf(...Array.from({ length: 6000 }, (_, id) => ({ id, v: 0 })))
    const orders = await ordersOf(topic, { match: 'key' })
    const ids: number[] = []
    for await (const { id } of orders.scan()) {
      if (ids.push(id) % 10 === 0) topic.send(change('+U', { id: (id * 7) % 6000, v: 'longer'.repeat(id % 50) }))
    }
    expect(ids).toEqual(Array.from({ length: 6000 }, (_, id) => id))
  })

  test('a typed decimal key is found by value', async () => {
    const source = { ...ORDERS.source, types: { id: 'decimal(6,2)' } }
    const orders = await ordersOf(topicOf({ id: '10.00' }, { id: '9.50' }), { source })
    expect([await orders.get('9.5'), await toArray(orders.scan())]).toEqual([
      { id: '9.50' },
      [{ id: '9.50' }, { id: '10.00' }],
    ])
  })

  test("rows come as a schema's output", async () => {
    const orders = await ordersOf(topicOf({ id: 1, at: '2024-01-02' }), {
      schema: z.object({ id: z.number(), at: z.coerce.date() }),
    })
    expect(await orders.get(1)).toEqual({ id: 1, at: new Date('2024-01-02') })
  })

  test('a subscriber gets net changes with their previous rows, until the service closes', async () => {
    const topic = topicOf({ id: 1, v: 'a' }, { id: 2 })
    const orders = await ordersOf(topic)
    const seen: unknown[] = []
    orders.subscribe({
      next: ({ key, row, previous }) => seen.push([key, previous, row]),
      complete: () => seen.push('end'),
    })
    topic.send(
      change('-U', { id: 1, v: 'a' }),
      change('+U', { id: 1, v: 'b' }),
      change('-D', { id: 2 }),
      change('+I', { id: 3 }),
      change('-D', { id: 3 }),
    )
    await orders.caughtUp()
    await orders.service.close()
    expect(seen).toEqual([[{ id: 1 }, { id: 1, v: 'a' }, { id: 1, v: 'b' }], [{ id: 2 }, { id: 2 }, undefined], 'end'])
    await expect(orders.get(1)).rejects.toMatchObject({ code: 'STOPPED' })
  })
})

describe('many sinks', () => {
  test('one that meets bad data stays readable, and the others go on', async () => {
    const topics = { bad: topicOf({ id: 1 }, { id: null }), good: topicOf({ id: 1 }) }
    const service = await startOn(scratchDir(), topics)
    await expect(service.caughtUp()).rejects.toMatchObject({ code: 'BAD_DATA' })
    topics.good.send(change('+I', { id: 2 }))
    await service.sink('good').caughtUp()
    expect(service.status()).toMatchObject([
      { status: 'stopped', error: { position: 'in:0:1' } },
      { status: 'running', lag: 0, counters: { rows: 2 } },
    ])
    expect([service.isReady, await service.sink('bad').get(1)]).toEqual([false, { id: 1 }])
    expect(() => service.sink('bad').skip('in:0:7')).toThrow('stopped at in:0:1')
    service.sink('bad').skip('in:0:1')
    await vi.waitFor(() => expect(service.isReady).toBe(true), 20_000)
  })

  test('one with damaged state stops alone, and a rebuild brings it back', async () => {
    const [dir, topics] = [scratchDir(), { a: topicOf({ id: 1 }), b: topicOf({ id: 2 }) }]
    await (await startOn(dir, topics)).close()
    writeFileSync(join(dir, 'a/0/shard.json'), 'rubbish')
    const service = await startOn(dir, topics)
    await service.sink('b').caughtUp()
    await expect(service.sink('a').get(1)).rejects.toMatchObject({
      code: 'STATE_DAMAGED',
      message: expect.stringContaining('--rebuild a'),
    })
    await service.close()
    const rebuilt = await startOn(dir, topics, {}, { rebuild: ['a'] })
    await rebuilt.caughtUp()
    expect(await rebuilt.sink('a').get(1)).toEqual({ id: 1 })
  })

  test('a second service on the same state is refused', async () => {
    const dir = scratchDir()
    await startOn(dir, { orders: topicOf() })
    await expect(startOn(dir, { orders: topicOf() })).rejects.toMatchObject({ code: 'CONFLICT' })
  })
})

test('a drain does not end while a create is held for the delete of its key change', async () => {
  const moved = event(
    'c',
    2,
    { id: 2, body: PLACEHOLDER },
    { partition: 1, headers: { '__debezium.oldkey': { id: 1 } } },
  )
  const topic = new MemoryTopic().send(event('c', 1, { id: 1, body: 'large' }), moved)
  const sinks = { orders: { source: { topics: ['in'], format: 'debezium-json' } } }
  const orders = (await startOn(scratchDir(), { orders: topic }, { sinks })).sink('orders')
  const draining = orders.shards.drain()
  await vi.waitFor(() => expect(orders.status().counters?.heldMessages).toBe(1), 20_000)
  topic.send(event('d', 2, { id: 1 }, { headers: { '__debezium.newkey': { id: 2 } } }))
  await draining
  expect(await toArray(orders.scan())).toEqual([{ id: 2, body: 'large' }])
})

test('skipping a message does not hide a failure that came after it', async () => {
  const orders = (await startOn(scratchDir(), { orders: topicOf({ id: null }) })).sink('orders')
  await expect(orders.caughtUp()).rejects.toMatchObject({ code: 'BAD_DATA' })
  const damage = () => orders.shards.runners[0].table.shard.access(() => expect.fail('damage'))
  expect(damage).toThrow()
  expect(() => orders.skip('in:0:0')).toThrow()
  expect(orders.status().status).toBe('stopped')
})

test('a pause of the source lasts over a restart', async () => {
  const [dir, topic] = [scratchDir(), topicOf({ id: 1 })]
  const first = await ordersOf(topic, {}, dir)
  await first.pause()
  topic.send(change('+I', { id: 2 }))
  await first.service.close()
  const served = topic.served
  const orders = (await startOn(dir, { orders: topic })).sink('orders')
  expect([await orders.get(2), orders.status(), topic.served]).toMatchObject([
    undefined,
    { status: 'paused', lag: 1 },
    served,
  ])
  await orders.resume()
  await orders.caughtUp()
  expect(await orders.get(2)).toEqual({ id: 2 })
})

test('a destination added later is filled from the table, and then follows', async () => {
  const [dir, topic, seen] = [scratchDir(), topicOf({ id: 1 }), [] as unknown[]]
  await (await ordersOf(topic, {}, dir)).service.close()
  const write = ({ changes }: any) => seen.push(...changes.map(({ row }: any) => row))
  const orders = await ordersOf(topic, { destinations: { copy: { type: 'function', write } } }, dir)
  await orders.delivered()
  topic.send(change('+I', { id: 2 }))
  await orders.caughtUp()
  await orders.delivered()
  expect(seen).toEqual([{ id: 1 }, { id: 2 }])
})

test("a message's header gives its change a time-to-live", async () => {
  const seen: unknown[] = []
  const write = ({ changes }: any) => seen.push(...changes.map(({ row }: any) => row.id))
  const topic = new MemoryTopic()
  const sinks = { orders: { 'on-error': 'dead-letter', destinations: { copy: { type: 'function', write } } } }
  const orders = (await startOn(scratchDir(), { orders: topic }, { sinks, forwarding: { 'ttl-header': 'ttl' } })).sink(
    'orders',
  )
  await orders.caughtUp()
  await orders.pause('copy')
  topic.send(
    ...['1', '3600000', 'soon'].map((ttl, id) => ({ ...change('+I', { id }), headers: { ttl } })),
    change('+I', { id: 3 }),
  )
  await orders.caughtUp()
  await new Promise((resolve) => setTimeout(resolve, 5))
  await orders.resume('copy')
  await orders.delivered()
  expect([seen, orders.status().counters?.deadLetters]).toEqual([[1, 3], 1])
})

test('dead letters reach their topic in order through an outage, and not again after a restart', async () => {
  const [dir, topic, sent] = [scratchDir(), topicOf({ id: null }, { v: 1 }), [] as any[]]
  const send = vi.fn(async (letters) => void sent.push(...letters)).mockRejectedValueOnce(new Error('no broker'))
  for (let run = 0; run < 2; run++) {
    const service = await startOn(
      dir,
      { orders: topic },
      { sinks: { orders: { 'on-error': 'dead-letter' } } },
      {
        connectors: async (...call) => ({
          ...(await connectorsFor(...call)),
          source: topic.source(),
          letterBox: { send, close: async () => undefined },
        }),
      },
    )
    await service.caughtUp()
    await service.sink('orders').delivered()
    await service.close()
  }
  expect(
    sent.map(({ value, headers }) => [JSON.parse(value).data, String(new Map(headers).get('upsink.position'))]),
  ).toEqual([
    [{ id: null }, 'in:0:0'],
    [{ v: 1 }, 'in:0:1'],
  ])
})

test('start lists every problem of a config object', async () => {
  const starting = start({ kafka: { brokers: [] }, sinks: { orders: { ...ORDERS, stratgy: 'MAP' } } } as any)
  await expect(starting).rejects.toMatchObject({
    code: 'CONFIG',
    message: expect.stringMatching(/kafka.brokers: .*\nsinks.orders.stratgy: unknown key/),
  })
})
