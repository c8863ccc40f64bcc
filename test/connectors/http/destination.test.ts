import { expect, it } from 'vitest'
import { planDestinations } from '../../../connectors/destinations.ts'
import { destinationSchema, forwardingSchema } from '../../../connectors/destinations-config.ts'
import { createHttpDestination } from '../../../connectors/http/destination.ts'
import { parseValue, stringifyValue } from '../../../src/changelog/values.ts'
import { destinationConformance } from '../../../src/outbox/conformance/index.ts'
import { eventually, FakeHost, put, range, remove } from '../../outbox/fake-host.ts'
import { freePort } from '../../services/process.ts'
import { startReceiver } from './receiver.ts'

async function open() {
  const tables: Record<string, Map<string, any>> = {}
  const { url } = await startReceiver((response, { body }) => {
    if (body.includes('"bad"')) return response.writeHead(422).end()
    const { table, changes } = parseValue(Buffer.from(body)) as any
    tables[table] ??= new Map()
    for (const { key, row } of changes)
      row ? tables[table].set(stringifyValue(key), row) : tables[table].delete(stringifyValue(key))
    return response.end()
  })
  return {
    destination: createHttpDestination({ urls: [url], headers: {}, timeoutMs: 30_000 }),
    contents: (prefix: string) => [...(tables[`${prefix}conformance`]?.values() ?? [])],
  }
}

for (const { name, run } of destinationConformance({
  guarantee: 'at-least-once',
  open,
  rejectedRow: { id: 100, name: 'bad' },
})) {
  it(name, run)
}

async function running(options: object, forwarding = {}) {
  const destinations = { hook: destinationSchema.parse({ type: 'http', retry: { jitter: 0 }, ...options }) }
  const sinks = { orders: { source: {}, 'on-error': 'dead-letter' as const, destinations } }
  const host = new FakeHost()
  const outbox = await host.open(
    ...(await planDestinations({ forwarding: forwardingSchema.parse(forwarding), sinks }, 'orders')),
  )
  return { host, outbox }
}

it("posts a batch with an idempotency key, and the context's headers under its own", async () => {
  const { url, requests } = await startReceiver((response) => response.writeHead(204).end())
  const api = { type: 'http', url: `${url}/in?x=1`, headers: { Authorization: 'Bearer t', 'X-Team': 'all' } }
  const { host, outbox } = await running({ context: 'api', headers: { 'x-team': 'shop' } }, { contexts: { api } })
  await outbox.delivered(host.commit(put(1, 'a')))
  await outbox.delivered(host.commit(remove(1)))
  const { conversation } = JSON.parse(requests[0].body)
  expect(requests[1]).toMatchObject({
    path: '/in?x=1',
    headers: {
      authorization: 'Bearer t',
      'x-team': 'shop',
      'content-type': 'application/json',
      'idempotency-key': `${conversation}:2`,
    },
    body: `{"table":"orders","conversation":"${conversation}","sequence":2,"changes":[{"key":{"id":1},"previous":{"id":1,"v":"a"},"row":null}]}`,
  })
})

it('sends the same request again after each kind of outage, and honours Retry-After', async () => {
  const { url, requests } = await startReceiver((response, _, count) => {
    host.commit(put(count + 1, 'later'))
    if (count === 1) response.writeHead(429, { 'retry-after': '3' }).end()
    if (count === 2) response.writeHead(503, { 'retry-after': new Date(Date.now() + 60_000).toUTCString() }).end()
    if (count === 3) response.destroy()
    if (count === 4) response.writeHead(307, { location: '/elsewhere' }).end()
    if (count === 5) response.writeHead(401).end()
    if (count > 5) response.end()
  })
  const { host, outbox } = await running({ url })
  await outbox.delivered(host.commit(put(1, 'a')))
  await outbox.close()
  expect(new Set(requests.slice(0, 6).map((request) => JSON.stringify(request))).size).toBe(1)
  const waits = host.sleeps.filter((ms) => ms !== 1000)
  expect([waits[0], waits[1] > 10_000, waits[2]]).toEqual([3000, true, 400])
})

it('takes no answer in time for an outage', async () => {
  const { url } = await startReceiver(() => {})
  const { host, outbox } = await running({ url, timeout: '20ms' })
  host.commit(put(1, 'a'))
  await eventually(() => outbox.status().hook.counters.failures > 1)
  expect(outbox.status().hook.lastError?.message).toMatch(/no answer in 20 ms/)
})

it('at most once, keeps a batch that found nobody listening, and gives up one that may have arrived', async () => {
  const port = await freePort()
  const { host, outbox } = await running({ url: `http://127.0.0.1:${port}`, qos: 'at-most-once' })
  host.commit(put(1, 'kept'))
  await eventually(() => outbox.status().hook.counters.failures > 0)
  const { requests } = await startReceiver(
    (response, _, count) => (count === 1 ? response.end() : response.destroy()),
    port,
  )
  await outbox.settled()
  for (const v of ['on an old socket', 'on a new one']) await outbox.delivered(host.commit(put(1, v)))
  expect(requests.map(({ body }) => JSON.parse(body).sequence)).toEqual([1, 2, 3])
  expect(outbox.status().hook.counters).toMatchObject({ written: 1, abandoned: 2 })
})

it('splits a batch that is too large, and keeps secrets out of what it says of a rejected row', async () => {
  const { url } = await startReceiver((response, { body, headers, path }) => {
    if (JSON.parse(body).changes.length > 3) return response.writeHead(413).end()
    return body.includes('bad')
      ? response.writeHead(400).end(`no good: ${path} ${headers.authorization} ${headers['x-key']}`)
      : response.end()
  })
  const secretUrl = `${url.replace('//', '//user:SECRET1@')}/hooks/SECRET2?token=SECRET3`
  const { host, outbox } = await running({ url: secretUrl, headers: { 'X-Key': 'SECRET4' } })
  await outbox.delivered(host.commit(...range(20).map((id) => put(id, id === 7 ? 'bad' : 'good'))))
  expect(outbox.status().hook.counters).toMatchObject({ written: 19, rejected: 1 })
  expect(host.deadLetters[0].cause).toMatch(/answered 400: "no good/)
  expect(JSON.stringify([host.deadLetters, host.logs, outbox.status()])).not.toMatch(/SECRET|dXNlcjpTRUNSRVQx/)
})

it('spreads lanes over its endpoints', async () => {
  const { url, requests } = await startReceiver((response) => response.end())
  const { host, outbox } = await running({ url: [`${url}/a`, `${url}/b`] })
  await outbox.delivered(host.commit(...range(20).map((id) => put(id, 'a'))))
  expect(requests.map(({ path }) => path).sort()).toEqual(['/a', '/b'])
})
