import { once } from 'node:events'
import { createServer as createHttpServer } from 'node:http'
import { createConnection, createServer, type Socket } from 'node:net'
import { expect, onTestFinished, test, vi } from 'vitest'
import { connect, Predicates, UpsinkError } from '../../src/client/index.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { startOn } from '../support/services.ts'
import { logInto } from '../support/tables.ts'

const eventually = (check: () => unknown) => vi.waitFor(check, 20_000)

/** A relay that can be cut, and can hold back the answers to reads. */
async function relayTo(url: string) {
  const sockets = new Set<Socket>()
  const relay = { url: '', isCut: false, held: undefined as (() => void)[] | undefined }
  const server = createServer((near) => {
    if (relay.isCut) return near.destroy()
    const far = createConnection(Number(new URL(url).port), '127.0.0.1')
    let isRead = false
    near.on('data', (bytes) => (isRead = bytes.includes('POST'))).pipe(far)
    far.on('data', (bytes) => (isRead && relay.held ? relay.held.push(() => near.write(bytes)) : near.write(bytes)))
    for (const socket of [near, far]) sockets.add(socket.on('error', () => undefined).on('close', () => near.destroy()))
  })
  await once(server.listen(0, '127.0.0.1'), 'listening')
  relay.url = `http://127.0.0.1:${(server.address() as any).port}`
  const cut = () => {
    relay.isCut = true
    for (const socket of sockets) socket.destroy()
  }
  onTestFinished(() => void server.close(() => undefined) ?? cut())
  return Object.assign(relay, { cut })
}

async function served(rows: object[], sink = {}, config = {}) {
  const topic = new MemoryTopic().send(...rows.map((row) => change('+I', row)))
  const sinks = { orders: { match: 'key', ...sink } }
  const service = await startOn(scratchDir(), { orders: topic }, { server: { port: 0 }, sinks, ...config })
  await service.caughtUp()
  const relay = await relayTo(service.url!)
  const client = await connect(relay.url, { logger: logInto() })
  onTestFinished(() => client.close())
  const write = async (op: any, row: object) => {
    topic.send(change(op, row))
    await service.caughtUp()
  }
  return { service, client, relay, write }
}

const ROWS = Array.from({ length: 3000 }, (_, id) => ({ id, amount: id % 10, note: `é\n${id}` }))
const DOUBLED = { attributes: { doubled: { extractor: (row: any) => 2 * row.amount } } }

test.each([{}, { map: { indexes: { amount: { ordered: true } } } }])(
  'it has the reads of a map, with %j',
  async (sink) => {
    const huge = { id: 2n ** 63n, amount: -1 }
    const { client } = await served([...ROWS, huge], sink)
    const orders = await client.map('orders')
    expect(await orders.get(2n ** 63n)).toEqual(huge)
    expect([await orders.get('1'), await orders.containsKey({ id: 1 }), await orders.size()]).toEqual([
      undefined,
      true,
      3001,
    ])
    expect((await orders.getAll([...ROWS.keys(), -1])).map(([, row]) => row)).toEqual(ROWS)
    expect(await toArray(orders.keys('amount = 3 AND id < 30'))).toEqual([3, 13, 23])
    expect(await toArray(orders.values(Predicates.between('amount', 0, 9)))).toEqual(ROWS)
    const first = await orders.page({ size: 2, orderBy: 'amount', descending: true })
    const second = await orders.page({ size: 2, orderBy: 'amount', descending: true, after: first.next })
    expect([...first.entries, ...second.entries].map(([key]) => key)).toEqual([2999, 2989, 2979, 2969])
    expect(await orders.getEntryView(5)).toMatchObject({ key: 5, value: ROWS[5] })
    const [refused, found] = await Promise.allSettled([orders.get([1, 2]), orders.get(1)])
    expect([refused, found]).toMatchObject([{ reason: { code: 'CONFIG' } }, { value: ROWS[1] }])
    await expect(client.map('orders', { nearCache: {} } as any)).rejects.toThrow('no option nearCache')
    await expect(client.map('other')).rejects.toThrow('no sink or map other')
  },
)

test("filters use the service's extractors, and a listener's must be given", async () => {
  const { client, write } = await served(ROWS.slice(0, 5), { map: DOUBLED })
  const orders = await client.map('orders', { extractors: { doubled: DOUBLED.attributes.doubled.extractor } })
  expect(await toArray(orders.keys('doubled = 8'))).toEqual([4])
  const [events, errors]: any[][] = [[], []]
  ;(await client.map('orders')).events({ where: 'doubled = 2' }).subscribe({ error: (error) => errors.push(error) })
  await orders.addEntryListener((event) => events.push(event), { where: 'doubled = 2' })
  await write('+I', { id: 7, amount: 2 })
  await write('+I', { id: 8, amount: 1 })
  await eventually(() => expect([events, errors]).toMatchObject([[{ type: 'added', key: 8 }], [{ code: 'CONFIG' }]]))
})

test('a listener misses nothing over a lost connection', async () => {
  const { client, relay, write } = await served([])
  const events: any[] = []
  await (await client.map('orders')).addEntryListener((event) => events.push(event))
  await write('+I', { id: 1, v: 1 })
  await eventually(() => expect(events).toHaveLength(1))
  relay.cut()
  await write('+U', { id: 1, v: 2 })
  await write('-D', { id: 1, v: 2 })
  relay.isCut = false
  await eventually(() => expect(events.map(({ type }) => type)).toEqual(['added', 'updated', 'removed']))
  expect(events[1]).toMatchObject({ key: 1, value: { v: 2 }, oldValue: { v: 1 } })
})

test.each(['BINARY', 'OBJECT', 'NATIVE'])("the service's %s near cache answers until a change", async (format) => {
  const { client, write } = await served([{ id: 1, v: 1 }], { map: { 'near-cache': { 'in-memory-format': format } } })
  const orders = await client.map('orders')
  for (let i = 0; i < 3; i++) expect(await orders.get(1)).toEqual({ id: 1, v: 1 })
  expect(orders.stats()).toMatchObject({ hits: 2, misses: 1, entries: 1 })
  await write('-D', { id: 1, v: 1 })
  await eventually(async () => expect(await orders.get(1)).toBeUndefined())
  expect(orders.stats().nearCache?.invalidations).toBe(1)
})

test('a near cache is not stale after a lost connection', async () => {
  const { client, relay, write } = await served([{ id: 1, v: 1 }])
  const orders = await client.map('orders', { 'near-cache': {} })
  await orders.get(1)
  relay.cut()
  await write('+U', { id: 1, v: 2 })
  await eventually(() => expect(orders.get(1)).rejects.toMatchObject({ code: 'UNAVAILABLE' }))
  relay.isCut = false
  await eventually(() => expect(orders.stats().nearCache?.isInUse).toBe(true))
  expect([await orders.get(1), await orders.get(1)]).toMatchObject([{ v: 2 }, { v: 2 }])
  expect(orders.stats().hits).toBeGreaterThan(0)
})

test('a fetch that raced an invalidation is not kept', async () => {
  const { client, relay, write } = await served([1, 2].map((id) => ({ id, v: 1 })))
  const orders = await client.map('orders', { 'near-cache': {} })
  await orders.get(2)
  const held: (() => void)[] = []
  relay.held = held
  const racing = orders.get(1)
  await eventually(() => expect(held).not.toEqual([]))
  await write('+U', { id: 1, v: 2 })
  await write('+U', { id: 2, v: 2 })
  await eventually(() => expect(orders.stats().entries).toBe(0))
  relay.held = undefined
  for (const release of held) release()
  expect([await racing, await orders.get(1)]).toMatchObject([{ v: 1 }, { v: 2 }])
})

test('a near cache keeps to its size, by a comparator too, and without invalidation keeps old values', async () => {
  const { client, write } = await served(ROWS.slice(0, 10))
  const eviction = { size: 2, 'comparator-class-name': (a: any, b: any) => b.key - a.key }
  const orders = await client.map('orders', { 'near-cache': { eviction, 'invalidate-on-change': false } })
  for (const id of [0, 1, 2, 3]) await orders.get(id)
  for (const id of [0, 1]) await write('+U', { id })
  expect(orders.stats().entries).toBe(2)
  expect([await orders.get(0), await orders.get(1)]).toEqual([ROWS[0], { id: 1 }])
})

test('it reads a standalone map, whose writes and clearing reach the near cache', async () => {
  const { service, client } = await served(
    [],
    {},
    { maps: { rates: { 'near-cache': { 'cache-local-entries': true } } } },
  )
  const [local, remote] = [service.map<any, any>('rates'), await client.map<any, any>('rates')]
  for (const rate of [1, 2]) {
    await local.set({ from: 'a' }, rate)
    expect([await local.get({ from: 'a' }), await local.get({ from: 'a' })]).toEqual([rate, rate])
    await eventually(async () => expect(await remote.get({ from: 'a' })).toBe(rate))
  }
  expect((local.stats() as any).nearCache.hits).toBeGreaterThan(1)
  expect(await toArray(remote.entries())).toEqual([[{ from: 'a' }, 2]])
  await local.clear()
  expect(await local.get({ from: 'a' })).toBeUndefined()
  await eventually(async () => expect(await remote.get({ from: 'a' })).toBeUndefined())
})

test('it sends the token, and goes on to the next instance', async () => {
  const token = 'a-token-of-enough-length'
  const { service, relay } = await served(ROWS.slice(0, 1), {}, { server: { port: 0, token } })
  relay.cut()
  const [right, wrong] = [await connect([relay.url, service.url!], { token }), await connect(service.url!)]
  onTestFinished(() => void right.close() ?? wrong.close())
  expect(await (await right.map('orders')).get(0)).toEqual(ROWS[0])
  await expect(wrong.map('orders')).rejects.toMatchObject({ code: 'CONFIG' })
  await expect(connect('localhost:7878')).rejects.toMatchObject({ code: 'CONFIG' })
})

test('it passes over an instance that cannot answer, and says why an answer broke off', async () => {
  const { service } = await served(ROWS.slice(0, 1))
  const starting = createHttpServer((_, response) =>
    response.writeHead(503).end('{"error":"It is opening its state."}'),
  )
  await once(starting.listen(0, '127.0.0.1'), 'listening')
  const client = await connect([`http://127.0.0.1:${(starting.address() as any).port}`, service.url!])
  onTestFinished(() => void starting.close() ?? client.close())
  const orders = await client.map('orders')
  expect(await orders.get(0)).toEqual(ROWS[0])

  vi.spyOn(service.sink('orders').table, 'pages').mockImplementation(async function* () {
    yield []
    throw new UpsinkError('STATE_DAMAGED', 'A file fails its checksum.')
  })
  await expect(toArray(orders.values())).rejects.toMatchObject({ code: 'STATE_DAMAGED' })
})
