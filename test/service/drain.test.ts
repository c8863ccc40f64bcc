import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test, vi } from 'vitest'
import { connectorsFor } from '../../src/service/wiring.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { startOn } from '../support/services.ts'
import { logInto } from '../support/tables.ts'

const picky = { type: 'function', write: () => Promise.reject(new UpsinkError('REJECTED', 'no good')) }
const oneRow = () => new MemoryTopic().send(change('+I', { id: 1 }))

async function ordersOf(topic: MemoryTopic, orders: object, options = {}, dir = scratchDir()) {
  const service = await startOn(dir, { orders: topic }, { sinks: { orders } }, options)
  return Object.assign(service.sink('orders'), { service })
}

test('a destination that stops does not cut the others short', async () => {
  const write = () => sleep(200)
  const orders = await ordersOf(oneRow(), { destinations: { picky, slow: { type: 'function', write } } })
  await expect(orders.shards.drain()).rejects.toMatchObject({ code: 'REJECTED' })
  expect(orders.status().destinations?.slow.counters.written).toBe(1)
})

test('it ends when the backlog of a stopped destination holds the source', async () => {
  const [dir, topic, sink] = [scratchDir(), oneRow(), { destinations: { picky: { ...picky, quota: '1B' } } }]
  const first = await ordersOf(topic, sink, {}, dir)
  await vi.waitFor(() => expect(first.status().destinations?.picky.counters.merges).toBeGreaterThan(0), 20_000)
  await first.service.close()
  const orders = await ordersOf(topic.send(change('+I', { id: 2 })), sink, {}, dir)
  await expect(orders.shards.drain()).rejects.toMatchObject({ code: 'REJECTED' })
})

test('it waits for a paused destination, and says so', async () => {
  const [dir, topic, logs] = [scratchDir(), new MemoryTopic(), [] as unknown[]]
  const sink = { destinations: { copy: { type: 'function', write: () => {} } } }
  const first = await ordersOf(topic, sink, {}, dir)
  await first.pause('copy')
  await first.service.close()
  const orders = await ordersOf(topic.send(change('+I', { id: 1 })), sink, { logger: logInto(logs) }, dir)
  const draining = orders.shards.drain()
  await vi.waitFor(() => expect(JSON.stringify(logs)).toContain('upsink resume orders copy'), 20_000)
  await orders.resume('copy')
  await draining
  expect(orders.status().destinations?.copy.counters.written).toBe(1)
})

test('it waits until rejected rows are in the topic of the dead letters', async () => {
  const [topic, sent] = [oneRow(), [] as unknown[]]
  const letterBox = { send: (letters) => sleep(100).then(() => void sent.push(...letters)), close: async () => {} }
  const connectors = async (...call: Parameters<typeof connectorsFor>) => ({
    ...(await connectorsFor(...call)),
    source: topic.source(),
    letterBox,
  })
  const orders = await ordersOf(topic, { 'on-error': 'dead-letter', destinations: { picky } }, { connectors })
  await orders.shards.drain()
  expect(sent).toHaveLength(1)
})
