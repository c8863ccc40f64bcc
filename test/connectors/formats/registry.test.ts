import { expect, onTestFinished, test, vi } from 'vitest'
import { Registry } from '../../../connectors/formats/avro/registry.ts'
import { SchemaCache } from '../../../connectors/formats/avro/schema-cache.ts'
import { message, openFormat } from './harness.ts'
import { startRegistry } from './registry-server.ts'

const ROW = { type: 'record', name: 'Row', fields: [{ name: 'id', type: 'int' }] }
const QUICK = { baseMs: 1, multiplier: 1, maxMs: 1, jitter: 0 }
const NEVER = new AbortController().signal
const framed = (id: number, ...body: number[]) => Buffer.from([0, 0, 0, 0, id, ...body])

async function serve(authorization?: string) {
  const server = await startRegistry(authorization)
  onTestFinished(() => server.close())
  const log = { warn: vi.fn(), info: vi.fn() }
  return { server, log, client: (options = {}) => new Registry({ url: server.url, ...options }, { log }, QUICK) }
}

test('sends basic or bearer credentials, and shows them nowhere', async () => {
  const basic = await serve(`Basic ${btoa('key:se:cret')}`)
  const bearer = await serve('Bearer secret')
  for (const { server } of [basic, bearer]) server.add(ROW)
  const inUrl = (password: string) => ({ url: basic.server.url.replace('//', `//key:${password}@`) })
  for (const client of [
    basic.client({ username: 'key', password: 'se:cret' }),
    basic.client(inUrl('se%3Acret')),
    bearer.client({ token: 'secret' }),
  ]) {
    expect(await client.schemaTexts(1, NEVER)).toEqual([JSON.stringify(ROW)])
  }
  const refusal = await basic
    .client(inUrl('wrong'))
    .schemaTexts(1, NEVER)
    .catch((error) => error)
  expect(refusal).toMatchObject({ code: 'SOURCE', message: expect.stringMatching(/401/) })
  expect(refusal.message).not.toContain('wrong')
})

test('follows references, each once', async () => {
  const { server } = await serve()
  const refer = (subject: string) => ({ name: subject, subject, version: 1 })
  server.add({ type: 'enum', name: 'farm.Size', symbols: ['S', 'L'] }, { subject: 'a/size' })
  server.add(
    { type: 'record', name: 'Pen', namespace: 'farm', fields: [{ name: 'size', type: 'Size' }] },
    { subject: 'pen', references: [refer('a/size')] },
  )
  const fields = [
    { name: 'pen', type: 'farm.Pen' },
    { name: 'size', type: 'farm.Size' },
  ]
  const id = server.add({ ...ROW, fields }, { references: [refer('pen'), refer('a/size')] })
  const { fetchAndDecode } = await openFormat('upsert-avro', { registry: { url: `${server.url}/` } })
  for (const _ of [1, 2])
    expect((await fetchAndDecode(framed(id, 2, 0)))[0].row).toEqual({ pen: { size: 'L' }, size: 'S' })
  expect(server.requests).toHaveLength(3)
})

test('retries through an outage, and gives up only when told to', async () => {
  const { server, client, log } = await serve()
  server.add(ROW)
  server.faults.push(
    (response) => response.writeHead(503).end('<html>'),
    (response) => response.destroy(),
    (response) => response.writeHead(200, { 'content-length': 99 }).write('{"sch', () => response.destroy()),
    (response) => response.writeHead(429).end(),
  )
  expect(await client().schemaTexts(1, NEVER)).toHaveLength(1)
  expect([server.requests.length, log.warn.mock.calls.length]).toEqual([5, 3])

  const stopping = new AbortController()
  server.faults.push(() => stopping.abort())
  await expect(client().schemaTexts(1, stopping.signal)).rejects.toMatchObject({ name: 'AbortError' })
})

test("blames a message only on the registry's own word", async () => {
  const { server } = await serve()
  const { fetchAndDecode } = await openFormat('upsert-avro', { registry: { url: server.url } })
  const failure = (id: number) =>
    fetchAndDecode(framed(id, 2)).then(undefined, ({ code, message }) => `${code} ${message}`)
  expect(await failure(1)).toMatch(/^BAD_DATA schema 1: .* has no/)
  server.add(ROW)
  expect(await failure(1)).toMatchObject([{ row: { id: 1 } }])
  expect(await failure(server.add('syntax = "proto3";', { schemaType: 'PROTOBUF' }))).toMatch(/^BAD_DATA .*PROTOBUF/)
  expect(await failure(server.add({ type: 'Unknown' }))).toMatch(/^BAD_DATA .*not defined/)
  for (const status of [404, 302, 200]) {
    server.faults.push((response) =>
      response.writeHead(status, { location: `${server.url}/schemas/ids/1` }).end('<html>'),
    )
    expect(await failure(9)).toMatch(/^SOURCE .*url/)
  }
})

test('the cache is bounded, but keeps all that recent batches need', async () => {
  const schemaTexts = vi.fn(async () => ['"int"'])
  const cache = new SchemaCache({ schemaTexts }, 2)
  const prepare = (...ids: number[]) =>
    cache.prepare(
      ids.map((id) => message(framed(id))),
      NEVER,
    )
  await prepare(1, 2, 3, 4)
  for (const id of [1, 2, 3, 4]) expect(cache.at(framed(id), 0, 5).type).toBe('int')
  for (let batch = 0; batch < 20; batch++) await prepare(1)
  expect(schemaTexts).toHaveBeenCalledTimes(4)
  await prepare(2, 3)
  expect(schemaTexts).toHaveBeenCalledTimes(6)
})
