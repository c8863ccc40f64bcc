import { once } from 'node:events'
import { request } from 'node:http'
import { text } from 'node:stream/consumers'
import { expect, test, vi } from 'vitest'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { startOn } from '../support/services.ts'
import { serving } from './serving.ts'

async function served(rows: object[], sink = {}, server = {}) {
  const topic = new MemoryTopic().send(...rows.map((row) => change('+I', row)))
  const service = await startOn(
    scratchDir(),
    { orders: topic },
    { sinks: { orders: sink }, server: { port: 0, ...server } },
  )
  await service.caughtUp().catch(() => undefined)
  const call = async (path: string, options = {}) => {
    const [response] = await once(request(service.url!, { path, ...options }).end(), 'response')
    const lines = (await text(response)).split('\n').filter(Boolean)
    return { status: response.statusCode, lines, json: lines.map((line) => JSON.parse(line)) }
  }
  return { service, topic, call }
}

test("a row is found by a segment for each key column, read as that column's type", async () => {
  const rows = [
    { shop: '7', id: 42 },
    { shop: 'a/b é', id: 1 },
    { shop: '..', id: 1 },
    { shop: 'x', id: 'text' },
  ]
  const { call } = await served(rows, { key: ['shop', 'id'] })
  const paths = ['7/42', 'a%2Fb%20%C3%A9/1', '../1.0', 'x/text']
  for (const [i, path] of paths.entries()) expect((await call(`/sinks/orders/rows/${path}`)).json).toEqual([rows[i]])
  const statuses = await Promise.all(
    ['orders/rows/7/43', 'orders/rows/7', 'orders/rows/%ff/1', 'other/rows/1'].map((path) => call(`/sinks/${path}`)),
  )
  expect(statuses.map(({ status }) => status)).toEqual([404, 400, 400, 404])
})

test('a row is served as it came, with no number rounded', async () => {
  const { call, topic, service } = await served([])
  topic.send({ value: '{"op":"+I","data":{"id":9007199254740993,"n":1.10}}' })
  await service.caughtUp()
  expect((await call('/sinks/orders/rows/9007199254740993')).lines).toEqual(['{"id":9007199254740993,"n":1.10}'])
  expect((await call('/sinks/orders/rows/9007199254740992')).status).toBe(404)
})

test('rows stream in key order, between bounds, and unknown parameters are refused', async () => {
  const { call } = await served(Array.from({ length: 5000 }, (_, i) => ({ id: 5000 - i })))
  const ids = async (query: string) => (await call(`/sinks/orders/rows?${query}`)).json.map(({ id }) => id)
  expect(await ids('')).toEqual(Array.from({ length: 5000 }, (_, i) => i + 1))
  expect([await ids('from=9&to=11'), await ids('from=4999'), await ids('limit=2'), await ids('from=9&to=8')]).toEqual([
    [9, 10, 11],
    [4999, 5000],
    [1, 2],
    [],
  ])
  for (const query of ['limit=-1', 'from=abc', 'from=1&from=2', 'colour=red'])
    expect((await call(`/sinks/orders/rows?${query}`)).status).toBe(400)
})

test('a stopped sink shows in /ready and /sinks, and goes on when told to skip', async () => {
  const { call } = await served([{ id: null }, { id: 2 }])
  expect([(await call('/health')).status, await call('/ready')]).toMatchObject([
    200,
    { status: 503, json: [{ sinks: { orders: 'stopped' } }] },
  ])
  expect((await call('/sinks')).json).toMatchObject([[{ name: 'orders', lag: 2, error: { position: 'in:0:0' } }]])
  expect((await call('/sinks/orders/skip?position=in:0:0')).status).toBe(405)
  await call('/sinks/orders/skip?position=in:0:0', { method: 'POST' })
  await vi.waitFor(async () => expect((await call('/ready')).status).toBe(200), 20_000)
  expect((await call('/sinks/orders/dead-letters')).json).toMatchObject([{ number: 1, position: 'in:0:0' }])
  await call('/sinks/orders/dead-letters?up-to=1', { method: 'DELETE' })
  expect((await call('/sinks/orders/dead-letters')).json).toEqual([])
})

test('a web page from elsewhere can neither read nor change anything', async () => {
  const { call, service } = await served([{ id: 1 }])
  expect((await call('/sinks/orders/rows', { headers: { host: 'rebound.example:7878' } })).status).toBe(403)
  expect(
    (await call('/sinks/orders/pause', { method: 'POST', headers: { origin: 'https://elsewhere.example' } })).status,
  ).toBe(403)
  expect(service.status()[0].status).toBe('running')
})

test('with a token, only the probes answer without it', async () => {
  const token = 'sixteen-characters'
  const { call } = await served([{ id: 1 }], {}, { token })
  const status = async (path: string, given?: string) =>
    (await call(path, { headers: given ? { authorization: `Bearer ${given}` } : {} })).status
  expect([
    await status('/ready'),
    await status('/sinks'),
    await status('/sinks', 'wrong'),
    await status('/sinks', token),
  ]).toEqual([200, 401, 401, 200])
})

test('a key or a parameter is read as it was meant, or refused', async () => {
  const [numbers, strings] = [
    await serving([1, 7, 8].map((id) => change('+I', { id }))),
    await serving([change('+I', { id: 'a' })]),
  ]
  const answer = async (path: string) => (await numbers.read(`/sinks/orders/rows${path}`)).json()
  expect([await answer('/007'), await answer('?from=007&to=07.5')]).toEqual([{ id: 7 }, { id: 7 }])
  expect(await answer('?from=1e99999999999')).toMatchObject({ code: 'CONFIG' })
  expect(await answer('?where=id>1&where=id<8')).toEqual({ error: 'The parameter where can be given only once.' })
  expect((await strings.read('/sinks/orders/rows/"a"')).status).toBe(404)
  expect((await fetch(`${numbers.url}/health`, { method: 'POST' })).headers.get('allow')).toBe('GET')
})
