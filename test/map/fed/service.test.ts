import { expect, it } from 'vitest'
import { z } from 'zod'
import { change, MemoryTopic } from '../../support/memory-source.ts'
import { scratchDir, seeded, toArray } from '../../support/scratch.ts'
import { startOn } from '../../support/services.ts'

it("equals its sink's table through evictions, restarts and reads that race the commits", async () => {
  const [dir, topic, random] = [scratchDir({ inMemory: true }), new MemoryTopic(), seeded(6)]
  const map = { indexes: { n: { ordered: true } }, 'eviction-policy': 'LRU', 'max-size': 20 }
  const model = new Map<number, any>()
  const send = (count: number) => {
    for (let i = 0; i < count; i++) {
      const id = random(300)
      if (model.has(id)) topic.send(change('-D', model.get(id)))
      if (random(5) === 0) model.delete(id)
      else topic.send(change('+I', model.set(id, { id, n: random(50) }).get(id)))
    }
  }
  for (let life = 0; life < 3; life++) {
    send(400)
    const service = await startOn(dir, { orders: topic }, { sinks: { orders: { map } } })
    const sink = service.sink('orders')
    for (let round = 0; round < 4; round++) {
      send(50)
      await Promise.all([sink.caughtUp(), sink.map.getAll([...model.keys()]), toArray(sink.map.keys('n = 1'))])
      const rows = [...model.values()].sort((a, b) => a.id - b.id)
      expect(await toArray(sink.map.values('n < 9'))).toEqual(rows.filter(({ n }) => n < 9))
      expect(await sink.map.getAll(Array(300).keys())).toEqual(rows.map((row) => [row.id, row]))
      expect([await sink.map.size(), sink.map.stats().entries <= 20]).toEqual([rows.length, true])
    }
    await service.close()
  }
})

it.each([1, 3, Number.POSITIVE_INFINITY])(
  'indexes all of a backlog, with a query after %d commits',
  async (commits) => {
    const [topic, random, model] = [new MemoryTopic(), seeded(7), new Map<number, any>()]
    for (let step = 0; step < 6000; step++) {
      const row = { id: random(2000), n: random(9), text: 'x'.repeat(1000) }
      if (model.has(row.id)) topic.send(change('-D', model.get(row.id)))
      topic.send(change('+I', model.set(row.id, row).get(row.id)))
    }
    const settings = { sinks: { orders: { map: { indexes: { n: {} } } } }, state: { memory: '16MiB' } }
    const sink = (await startOn(scratchDir({ inMemory: true }), { orders: topic }, settings)).sink('orders')
    let seen = 0
    const queries: Promise<unknown>[] = []
    sink.table.localShards[0].table.shard.log.commits$.subscribe(() => {
      if (++seen === commits) queries.push(toArray(sink.map.keys('n = 0')))
    })
    await sink.caughtUp()
    await Promise.all(queries)
    const ids = [...model.values()].filter(({ n }) => n === 1).map(({ id }) => id)
    expect(await toArray(sink.map.keys('n = 1'))).toEqual(ids.sort((a, b) => a - b))
    expect(sink.map.stats().indexedQueries).toBe(1 + queries.length)
  },
)

it("has composite keys, pages, events and the sink's schema, and refuses writes", async () => {
  const topic = new MemoryTopic()
  const schema = z.object({ region: z.string(), id: z.number(), n: z.number() })
  const orders = { key: ['region', 'id'], schema, map: { 'in-memory-format': 'OBJECT' } }
  const sink = (await startOn(scratchDir(), { orders: topic }, { sinks: { orders } })).sink('orders')
  const { map } = sink
  const heard: unknown[] = []
  expect([await map.get(['eu', 1]), await toArray(map.keys('n > 0')), await map.isEmpty()]).toEqual([
    undefined,
    [],
    true,
  ])
  await map.addEntryListener({ added: ({ key }) => heard.push(key) }, { key: ['us', 1] })
  for (const region of ['eu', 'us']) for (const id of [1, 2, 3]) topic.send(change('+I', { region, id, n: -id }))
  await sink.caughtUp()
  expect([await map.get({ id: 2, region: 'us' }), heard]).toEqual([
    { region: 'us', id: 2, n: -2 },
    [{ region: 'us', id: 1 }],
  ])
  const first = await map.page({ size: 2, where: "region = 'eu'" })
  const second = await map.page({ size: 2, where: "region = 'eu'", after: first.next })
  expect([first.entries.length, second]).toEqual([
    2,
    {
      entries: [
        [
          { region: 'eu', id: 3 },
          { region: 'eu', id: 3, n: -3 },
        ],
      ],
    },
  ])
  await expect(map.page({ size: 2, orderBy: 'n', after: first.next })).rejects.toMatchObject({ code: 'CONFIG' })
  await expect(map.get('eu')).rejects.toMatchObject({ code: 'CONFIG' })
  await expect((map as any).put(['eu', 1], {})).rejects.toThrow('is read-only')
})
