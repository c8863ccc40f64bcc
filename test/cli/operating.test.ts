import { once } from 'node:events'
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { expect, test, vi } from 'vitest'
import { serving, TOKEN } from '../server/serving.ts'
import { freePort } from '../services/process.ts'
import { cli } from '../support/cli.ts'
import { change } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { ORDERS } from '../support/services.ts'

const WRONG = [
  change('+I', { id: 1, status: 'new', at: 1 }),
  change('-U', { id: 1, status: 'new', at: 2 }),
  change('+U', { id: 1, status: '\x1b[2Jpaid', at: 2 }),
  change('+I', { id: 2, status: 'new', at: 3 }),
]

test('a running service is inspected by tables for people and JSON for scripts', async () => {
  const { upsink } = await serving([...WRONG, { value: 'oops\x1b[2J' }], {
    server: { token: TOKEN },
    sink: { 'on-error': 'dead-letter' },
  })
  const [status, missing, filtered, letters, explained] = await Promise.all([
    upsink('status'),
    upsink('get', 'orders', '-5'),
    upsink('query', 'orders', '--from', '1', '--where', "status = 'new'", '--json'),
    upsink('dead-letters', 'orders', '--table'),
    upsink('explain', 'orders', '1'),
  ])
  expect(status.stdout).toMatch(/^SINK +STATUS +LAG .*\norders +running +0 +5 +2 +1 +1 +1\n$/)
  expect(missing).toMatchObject({ code: 1, stdout: '', stderr: 'There is no row with this key.\n' })
  expect(filtered.rows()).toEqual([{ id: 2, status: 'new', at: 3 }])
  expect(letters.stdout).toMatch(/^NUMBER .*\n +1 .* in:0:4 .* oops\\u001b\[2J\n$/)
  expect(explained.stdout).toMatch(/visible +in:0:2 .*\\u001b\[2Jpaid.*\nhidden +in:0:0 /)
  expect(explained.stdout).toContain('at is 2, not 1 as in the row of in:0:0')
})

test('with no service running, the state answers', async () => {
  const { upsink, service } = await serving(WRONG)
  await service.close()
  expect((await upsink('status', 'orders', '--json')).rows()).toMatchObject([
    { status: 'offline', counters: { rows: 2 } },
  ])
  expect((await upsink('explain', 'orders', '--json')).rows()).toMatchObject([[{ key: { id: 1 }, position: 'in:0:1' }]])
})

test("a running service is asked without its destinations' variables, which its state still needs", async () => {
  const { upsink, dir, service } = await serving(WRONG)
  const config = JSON.parse(readFileSync(join(dir, 'upsink.yaml'), 'utf8'))
  config.sinks.orders.destinations = { warehouse: { type: 'postgres', url: `\${NOT_SET}`, table: 'orders' } }
  writeFileSync(join(dir, 'upsink.yaml'), JSON.stringify(config))
  expect((await upsink('get', 'orders', '2', '--json')).rows()).toMatchObject([{ id: 2 }])
  await service.close()
  expect(await upsink('get', 'orders', '2')).toMatchObject({ code: 2, stderr: expect.stringContaining('NOT_SET') })
})

test('status says how to go on past a bad message, and explain which key columns it needs', async () => {
  const { upsink } = await serving([...WRONG, { value: 'oops' }], { sink: { key: ['id', 'status'] } })
  const [status, explained] = await Promise.all([upsink('status'), upsink('explain', 'orders', '1')])
  expect(status.stdout).toContain('upsink skip orders in:0:4\n')
  expect(explained).toMatchObject({ code: 2, stderr: expect.stringContaining('columns id, status') })
})

test("explain reads a replay's state", async () => {
  const [state, file] = [scratchDir(), join(scratchDir(), 'in.jsonl')]
  writeFileSync(file, WRONG.map(({ value }) => `${JSON.stringify(value)}\n`).join(''))
  await cli(['replay', file, '--key', 'id', '--state', state])
  expect((await cli(['explain', '--state', state, '1', '--json'])).rows()).toMatchObject([
    {
      liveRows: [{ position: `${file}:1` }, { position: `${file}:3` }],
      unmatchedRetractions: [{ position: `${file}:2`, differences: [{ column: 'at', retracted: 2, live: 1 }] }],
    },
  ])
})

test('query reads the past, and what has changed since', async () => {
  const { upsink, topic, service } = await serving(WRONG, { sink: { segments: {} } })
  const then = new Date()
  await vi.waitFor(() => expect(Date.now()).toBeGreaterThan(then.getTime()))
  topic.send(change('+U', { id: 2, status: 'paid', at: 3 }))
  await service.caughtUp()
  const [past, diff] = await Promise.all([
    upsink('query', 'orders', '--as-of', then.toISOString(), '--from', '2'),
    upsink('query', 'orders', '--since', then.toISOString()),
  ])
  expect(past.stdout).toBe('id  status  at\n 2  new      3\n')
  expect(diff.stdout).toBe('CHANGE  KEY       ROW\nupdate  {"id":2}  status: "new" -> "paid"\n')
  expect((await upsink('rewrite-segments', 'orders')).code).toBe(0)
  expect(await service.sink('orders').get(2)).toMatchObject({ status: 'paid' })
})

test('tail prints changes as they come, and waits for a service that has gone', async () => {
  const { spawnUpsink, topic, service } = await serving(WRONG)
  const { child, ended } = spawnUpsink('tail', 'orders', '--json')
  await once(child.stderr, 'data')
  topic.send(change('-D', { id: 2, status: 'new', at: 3 }))
  await once(child.stdout, 'data')
  await Promise.all([once(child.stderr, 'data'), service.close()])
  child.kill('SIGTERM')
  const { code, rows, stderr } = await ended
  expect([code, rows(), stderr]).toMatchObject([
    0,
    [{ key: { id: 2 }, row: null }],
    expect.stringContaining('Trying again'),
  ])
})

test('a running service is backed up, and once it has stopped goes on from the backup', async () => {
  const { upsink, dir, topic, service, startAgain } = await serving(WRONG)
  const config = readFileSync(join(dir, 'upsink.yaml'))
  const [saved, refused] = await Promise.all([
    upsink('backup', 'orders', 'saved', '--json'),
    upsink('backup', 'orders', 'upsink.yaml'),
  ])
  expect(saved.rows()).toMatchObject([
    { sink: 'orders', rows: 2, messages: 4, bytes: statSync(join(dir, 'saved')).size },
  ])
  expect([refused.code, readFileSync(join(dir, 'upsink.yaml'))]).toEqual([2, config])
  expect(readdirSync(dir).sort()).toEqual(['data', 'saved', 'upsink.yaml'])
  topic.send(change('+I', { id: 3 }))
  expect(await upsink('restore', 'orders', 'saved')).toMatchObject({
    code: 1,
    stderr: expect.stringContaining('Stop it first'),
  })
  await service.caughtUp()
  await service.close()
  expect((await upsink('restore', 'orders', 'saved')).stdout).toContain('with 2 rows')
  topic.served = 0
  const [{ counters }] = (await startAgain()).status()
  expect([topic.served, counters]).toMatchObject([1, { messages: 5, rows: 3, liveRows: 4 }])
})

test("a cluster's state is neither opened nor replaced by a command", async () => {
  const cwd = scratchDir()
  const config = { kafka: { brokers: ['127.0.0.1:1'] }, cluster: { enabled: true }, sinks: { orders: ORDERS } }
  writeFileSync(join(cwd, 'upsink.yaml'), JSON.stringify({ ...config, server: { port: await freePort() } }))
  expect(await Promise.all([cli(['status'], { cwd }), cli(['restore', 'orders', 'a.backup'], { cwd })])).toMatchObject([
    { code: 1, stderr: expect.stringContaining('instance to be running') },
    { code: 2, stderr: expect.stringContaining('--rebuild orders') },
  ])
  expect(readdirSync(cwd)).toEqual(['upsink.yaml'])
})

test('a standalone map is read by the same commands', async () => {
  const { upsink, service } = await serving([], { maps: { notes: {} } })
  await service.map('notes').set('a', 'first')
  const calls = [['status'], ['get', 'notes', 'a'], ['explain', 'notes', 'a']]
  expect(await Promise.all(calls.map((args) => upsink(...args)))).toMatchObject([
    { stdout: expect.stringMatching(/\nnotes +running +1 +0\n/) },
    { stdout: 'value\nfirst\n' },
    { code: 2, stderr: 'notes is a standalone map, and this is for sinks.\n' },
  ])
})
