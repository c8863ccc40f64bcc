import { readdirSync, readFileSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { inspect } from 'node:util'
import { expect, test, vi } from 'vitest'
import { loadConfigFile } from '../../src/config/config-file.ts'
import { startReceiver } from '../connectors/http/receiver.ts'
import { freePort } from '../services/process.ts'
import { change } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { ORDERS } from '../support/services.ts'
import { serving } from './serving.ts'

const SECRET = 'hunter2hunter2hunter2'
const BASE = { kafka: { brokers: ['127.0.0.1:1'] }, sinks: { orders: ORDERS } }
const sinkWith = (settings: object) => ({ sinks: { orders: { ...ORDERS, ...settings } } })
const going = (destination: object) => sinkWith({ destinations: { out: destination } })

test.each<object | string>([
  { server: { token: `${SECRET} ` } },
  { server: { token: [SECRET] } },
  { server: { tokn: SECRET } },
  { server: { tls: { 'key-password': SECRET } } },
  { kafka: { brokers: [`user:${SECRET}@127.0.0.1:1`] } },
  { kafka: { ...BASE.kafka, sasl: { mechanism: SECRET, password: SECRET } } },
  { kafka: { ...BASE.kafka, sasl: { mechanism: 'OAUTHBEARER', 'token-url': `http://user:${SECRET}@127.0.0.1:1` } } },
  going({ type: 'postgres', url: `postgress://user:${SECRET}@127.0.0.1:1/db`, table: 't' }),
  going({ type: 'postgres', url: `postgres://user:${SECRET}#/?@127.0.0.1:1/db`, table: 't' }),
  going({ type: 'http', url: `ftp://user:${SECRET}@127.0.0.1:1` }),
  going({ type: 'http', url: `http://user:${SECRET}@[` }),
  going({ type: 'http', url: 'http://127.0.0.1:1', headers: { authorization: `${SECRET}\n` } }),
  { 'wan-replication': { dr: { url: `https://user:${SECRET}@127.0.0.1:1`, token: `${SECRET} ` } } },
  { coordination: { etcd: { endpoints: [`http://user:${SECRET}@127.0.0.1:1`], password: SECRET } } },
  { hazelcast: { members: [`user:${SECRET}@127.0.0.1:1`], credentials: SECRET } },
  { cluster: { url: `http://user:${SECRET}@127.0.0.1:1` } },
  { maps: { notes: { 'map-store': { 'class-name': 'postgres', properties: { url: `user:${SECRET}@127.0.0.1:1` } } } } },
  sinkWith({
    source: { topics: ['in'], format: 'avro', registry: { url: `user:${SECRET}@127.0.0.1:1`, key: SECRET } },
  }),
  `server:\n  token: "${SECRET}\\q"`,
  `server:\n  token: ${SECRET}: ${SECRET}`,
  `server:\n  token: *${SECRET}`,
  `server:\n  token: !${SECRET} x`,
  `server:\n  token: |${SECRET}`,
  `server:\n  token: @${SECRET}`,
  `server: { token:${SECRET} }`,
])("a config's error does not repeat a secret: %j", async (wrong) => {
  const path = join(scratchDir(), 'upsink.yaml')
  writeFileSync(path, typeof wrong === 'string' ? wrong : JSON.stringify({ ...BASE, ...wrong }))
  const error = await loadConfigFile(path).catch((error) => error)
  expect(error).toMatchObject({ code: 'CONFIG', message: expect.not.stringContaining(SECRET) })
})

test('failing destinations leave no secret in a log, an answer, a command or the state', async () => {
  const closed = `127.0.0.1:${await freePort()}`
  // As careless servers do, it repeats the request in its error.
  const echo = await startReceiver((response, request) => response.writeHead(403).end(JSON.stringify(request)))
  const destinations = {
    database: { type: 'postgres', url: `postgres://user:${SECRET}@${closed}/db?password=${SECRET}`, table: 'orders' },
    silent: { type: 'http', url: `http://user:${SECRET}@${closed}/${SECRET}?key=${SECRET}` },
    echoing: {
      type: 'http',
      url: `${echo.url}/${SECRET}?key=${SECRET}`,
      headers: { authorization: `Bearer ${SECRET}` },
    },
    topic: { type: 'kafka', topic: 'out' },
  }
  const { service, logs, read, url, upsink, dir } = await serving([change('+I', { id: 1 })], {
    kafka: { brokers: [closed], sasl: { mechanism: 'PLAIN', username: 'user', password: SECRET } },
    server: { token: `${SECRET}-token` },
    sink: { destinations },
  })
  const failed = () => Object.values(service.status()[0].destinations ?? {}).filter(({ lastError }) => lastError)
  await vi.waitFor(() => expect(failed()).toHaveLength(4), 30_000)
  const paths = ['/', '/ready', '/metrics', '/sinks', '/sinks/orders/overview', `/sinks?token=${SECRET}`]
  const answers = [...paths.map(read), fetch(`${url}/sinks`, { headers: { authorization: `Bearer ${SECRET}` } })]
  const texts = await Promise.all(answers.map(async (answer) => (await answer).text()))
  const commands = await Promise.all([upsink('status'), upsink('verify', 'orders', 'database')])
  await service.close()
  const files = readdirSync(join(dir, 'data'), { recursive: true, withFileTypes: true }).filter((entry) =>
    entry.isFile(),
  )
  const stored = files.map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'latin1'))
  expect(commands[0].stdout).toContain('ECONNREFUSED')
  const everything = [...texts, ...[...logs, ...commands].map((said) => JSON.stringify(said)), ...stored]
  expect(everything.filter((said) => said.includes(SECRET))).toEqual([])
})

test('nor do a map store, another site or etcd', async () => {
  const closed = `127.0.0.1:${await freePort()}`
  const echo = await startReceiver((response, request) => response.writeHead(403).end(JSON.stringify(request)))
  const store = { 'class-name': 'postgres', properties: { url: `postgres://user:${SECRET}@${closed}/db` } }
  const { service, logs, read } = await serving([], {
    'wan-replication': { dr: { url: echo.url, token: SECRET } },
    coordination: { etcd: { endpoints: [echo.url], username: 'user', password: SECRET } },
    maps: {
      stored: { 'map-store': store },
      sent: { 'hot-restart': { enabled: true }, 'wan-replication-ref': { dr: {} } },
    },
  })
  await service.map('sent').set(1, 1)
  await vi.waitFor(
    () => expect(service.maps.get('sent')?.status().destinations['wan.dr'].lastError).toBeDefined(),
    30_000,
  )
  const refusal = await service.coordination
    .getLock('one')
    .tryLock()
    .catch((error) => error)
  const answers = await Promise.all(['/maps', '/maps/stored/rows/1'].map(async (path) => (await read(path)).text()))
  expect([refusal, answers[1]]).toEqual([expect.any(Error), expect.stringContaining('ECONNREFUSED')])
  expect(inspect([refusal, answers, logs], { depth: null, maxStringLength: null })).not.toContain(SECRET)
})
