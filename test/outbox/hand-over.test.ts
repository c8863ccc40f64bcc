import { writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test } from 'vitest'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { startOn } from '../support/services.ts'
import { logInto } from '../support/tables.ts'

const topicOf = (...ids: number[]) => new MemoryTopic().send(...ids.map((id) => change('+I', { id, other: -id })))

/** A sink whose function holds the rows 1 to 3, and has yet to be told that 3 is deleted. */
async function behind() {
  const dir = scratchDir({ inMemory: true })
  const held = new Set<number>()
  const write = ({ changes }: any) => {
    for (const { key, row } of changes) held[row ? 'add' : 'delete'](key.id)
  }
  const start = (orders: MemoryTopic, sink = {}, options = {}) =>
    startOn(
      dir,
      { orders },
      { sinks: { orders: { ...sink, destinations: { f: { type: 'function', write } } } } },
      options,
    )
  const rebuild = async (orders: MemoryTopic, { sink = {}, logs = [] as any[], delivers = true } = {}) => {
    const service = await start(orders, sink, { rebuild: ['orders'], logger: logInto(logs) })
    if (delivers) await service.caughtUp().then(() => service.sink('orders').resume('f'))
    if (delivers) await service.sink('orders').delivered()
    await service.close()
    return [...held].sort()
  }
  const orders = topicOf(1, 2, 3)
  const service = await start(orders)
  await service.caughtUp()
  await service.sink('orders').delivered()
  await service.sink('orders').pause('f')
  orders.send(change('-D', { id: 3, other: -3 }))
  await service.caughtUp()
  await service.close()
  return { dir, rebuild }
}

test('a rebuild deletes the rows that are gone at a destination that cannot be listed, also under new settings', async () => {
  const { rebuild } = await behind()
  expect(await rebuild(topicOf(2, 4), { sink: { match: 'key', columns: { drop: ['other'] } } })).toEqual([2, 4])
})

test('so does one that follows an unfinished rebuild', async () => {
  const { rebuild } = await behind()
  await rebuild(topicOf(), { delivers: false })
  expect(await rebuild(topicOf(5))).toEqual([5])
})

test('under another key it deletes nothing', async () => {
  const { rebuild } = await behind()
  expect(await rebuild(topicOf(4), { sink: { key: ['id', 'other'] } })).toEqual([1, 2, 3, 4])
})

test('after damage it goes ahead without the deletes, and says so', async () => {
  const { dir, rebuild } = await behind()
  writeFileSync(join(dir, 'orders/0/shard.json'), 'torn')
  const logs: any[] = []
  expect(await rebuild(topicOf(4), { logs })).toEqual([1, 2, 3, 4])
  expect(logs).toContainEqual(expect.objectContaining({ code: 'STATE_DAMAGED', destinations: ['f'] }))
})
