import { rmSync } from 'node:fs'
import { readdir } from 'node:fs/promises'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { expect, test } from 'vitest'
import { MemoryBudget } from '../../src/state/memory-budget.ts'
import { Shard } from '../../src/state/shard.ts'
import { systemClock } from '../../src/support/clock.ts'
import { range } from '../outbox/fake-host.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { copyAsIfKilled, scratchDir, toArray } from '../support/scratch.ts'
import { startOn } from '../support/services.ts'

async function ordersOf(dir: string, topic: MemoryTopic, segments: object | undefined, options = {}) {
  const service = await startOn(dir, { orders: topic }, { sinks: { orders: { match: 'key', segments } } }, options)
  await service.caughtUp()
  return Object.assign(service.sink<any>('orders'), { service })
}

/** A time after all that is committed, and before all that will be. */
async function mark() {
  const time = new Date()
  await sleep(3)
  return time
}

test('history outlasts a kill, and a start that commits nothing', async () => {
  const [dir, copy, topic] = [scratchDir(), scratchDir(), new MemoryTopic()]
  const orders = await ordersOf(dir, topic.send(change('+I', { id: 1, v: 'a' }), change('+I', { id: 2, v: 'a' })), {})
  const asOf = await mark()
  topic.send(change('+U', { id: 1, v: 'b' }), change('-D', { id: 2, v: 'a' }))
  await orders.caughtUp()
  copyAsIfKilled(dir, copy)
  await orders.service.close()
  const shardDir = join(copy, 'orders', '0')
  await (
    await Shard.open({ sink: 'orders', dir: shardDir, budget: new MemoryBudget(2 ** 24, 1), clock: systemClock })
  ).close()

  const again = await ordersOf(copy, topic, {})
  expect(await again.get(2, { asOf })).toEqual({ id: 2, v: 'a' })
  expect(await toArray(again.diff({ since: asOf }))).toMatchObject([
    { key: { id: 1 }, previous: { v: 'a' }, row: { v: 'b' } },
    { key: { id: 2 }, previous: { v: 'a' }, row: undefined },
  ])
})

test('an answer outlasts a kill after which the clock is behind', async () => {
  const [dir, copy, topic] = [scratchDir(), scratchDir(), new MemoryTopic()]
  const orders = await ordersOf(dir, topic.send(change('+I', { id: 1, v: 'a' })), {})
  await mark()
  const asOf = await mark()
  expect(await orders.get(1, { asOf })).toEqual({ id: 1, v: 'a' })
  copyAsIfKilled(dir, copy)
  await orders.service.close()

  const clock = { ...systemClock, nowMs: () => asOf.getTime() - 1 }
  const again = await ordersOf(copy, topic.send(change('+U', { id: 1, v: 'b' })), {}, { clock })
  expect([(await again.get(1)).v, (await again.get(1, { asOf })).v]).toEqual(['b', 'a'])
})

test('segments that were off for a while start again from the table, and say that history was lost', async () => {
  const [dir, topic] = [scratchDir(), new MemoryTopic()]
  const times: Date[] = []
  for (const [v, segments] of [{}, undefined].entries()) {
    const orders = await ordersOf(
      dir,
      topic.send(change('+I', { id: 1, v }), change('+I', { id: `only ${v}` })),
      segments,
    )
    times.push(await mark())
    await orders.service.close()
  }
  const orders = await ordersOf(dir, topic, {})
  expect(await toArray(orders.scan())).toEqual([{ id: 1, v: 1 }, { id: 'only 0' }, { id: 'only 1' }])
  await expect(orders.get(1, { asOf: times[0] })).rejects.toMatchObject({ code: 'EXPIRED' })
})

test('a scan under load sees one moment, and one that a change sets off sees that change', async () => {
  const round = (v: number) => range(3000).map((id) => change('+I', { id, v }))
  const topic = new MemoryTopic().send(...round(0))
  const orders = await ordersOf(scratchDir(), topic, {})
  const seen = new Set()
  for await (const { id, v } of orders.scan()) {
    if (id % 1000 === 0) await (topic.send(...round(id + 1)) && orders.caughtUp())
    seen.add(v)
  }
  expect([...seen]).toEqual([0])
  const scanned = new Promise((resolve) => orders.subscribe(() => resolve(toArray(orders.scan({ from: 'new' })))))
  topic.send(change('+I', { id: 'new' }))
  expect(await scanned).toEqual([{ id: 'new' }])
})

test('a missing segment is named while the sink runs on, until the table is written again', async () => {
  const [dir, topic] = [scratchDir(), new MemoryTopic().send(change('+I', { id: 1 }))]
  await (await ordersOf(dir, topic, {})).service.close()
  const [name] = (await readdir(dir, { recursive: true })).filter((name) => name.endsWith('.segment'))
  rmSync(join(dir, name))
  const orders = await ordersOf(dir, topic.send(change('+I', { id: 2 })), {})
  await expect(toArray(orders.scan())).rejects.toMatchObject({
    code: 'STATE_DAMAGED',
    message: expect.stringContaining(name),
  })
  await orders.rewriteSegments()
  expect(await toArray(orders.scan())).toEqual([{ id: 1 }, { id: 2 }])
})
