import { rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, it, onTestFinished } from 'vitest'
import { startReceiver } from '../connectors/http/receiver.ts'
import { eventually, Outside, unique } from '../connectors/kafka/harness.ts'
import { type Cut, cuttingRelay, tableWithHistory } from '../connectors/postgres/history.ts'
import { sharedBrokers, startKafka } from '../services/kafka.ts'
import { type Postgres, startPostgres } from '../services/postgres.ts'
import { freePort } from '../services/process.ts'
import { spawnCli } from '../support/cli.ts'
import { scratchDir, seeded } from '../support/scratch.ts'
import { range } from './fake-host.ts'

let postgres: Postgres
beforeAll(async () => {
  postgres = await startPostgres()
})
afterAll(() => postgres.close())

/** A topic whose `v` rises with every change, the table that it should give, and the command line on a sink of it. */
async function job(destinations: object, forwarding: object = {}) {
  const kafka = new Outside(sharedBrokers())
  const [dir, topic, port, random] = [scratchDir(), await kafka.createTopic(), await freePort(), seeded(5)]
  const config = {
    state: { dir: join(dir, 'state') },
    kafka: { brokers: kafka.brokers, group: unique('group') },
    server: { port },
    forwarding,
    sinks: { orders: { source: { topics: [topic], format: 'changelog-json' }, key: ['id'], destinations } },
  }
  writeFileSync(join(dir, 'upsink.yaml'), JSON.stringify(config))
  const model = new Map<number, number>()
  let version = 0
  return {
    model,
    loseState: () => rmSync(config.state.dir, { recursive: true }),
    async produce(count: number) {
      const messages = range(count).flatMap(() => {
        const [id, v] = [random(1500), ++version]
        const old = model.get(id)
        const say = (op: string, v: number) => JSON.stringify({ op, data: { id, v } })
        if (old && random(4) === 0) return model.delete(id) ? [say('-D', old)] : []
        model.set(id, v)
        return old ? [say('+U', v), say('-U', old)] : [say('+I', v)]
      })
      await kafka.send(topic, messages)
    },
    upsink(...args: string[]) {
      const { child, ended } = spawnCli(args, { cwd: dir })
      const kill = () => child.kill('SIGKILL') && ended
      onTestFinished(async () => void (await kill()))
      return { ended, kill }
    },
    async status(): Promise<any> {
      return [await (await fetch(`http://127.0.0.1:${port}/sinks`)).json()].flat()[0]
    },
  }
}

/** Fails on a change that comes twice or out of order for its key, and gives the table that the changes leave. */
function replay(writes: { id: number; v: number | null }[]): Map<number, number> {
  const [table, newest] = [new Map<number, number>(), new Map<number, number>()]
  for (const { id, v } of writes) {
    if (v === null ? !table.delete(id) : v <= (newest.get(id) ?? 0))
      throw new Error(`the key ${id} got ${v} after ${newest.get(id)}`)
    if (v === null) continue
    table.set(id, v)
    newest.set(id, v)
  }
  return table
}

const tableOf = async (name: string) =>
  new Map((await postgres.query(`SELECT id::int, v::int FROM ${name}`)).map(({ id, v }) => [id, v]))

it('applies each change once and in order through kills, a stopped Postgres and cut connections', async () => {
  const random = seeded(1)
  const history = await tableWithHistory(postgres, 'mirror')
  const cuts: Cut[] = []
  let isHealed = false
  const url = await cuttingRelay(postgres, (sent) => {
    const isInBatch = sent.includes('unnest') || sent.includes('COMMIT\0')
    if (isHealed || !isInBatch || random(25) > 0) return undefined
    cuts.push((['answer', 'silence', 'request'] as const)[cuts.length % 3])
    return cuts.at(-1)
  })
  const hook = await startReceiver((response) =>
    !isHealed && random(6) === 0 ? response.destroy() : setTimeout(() => response.end(), 10),
  )
  const options = { retry: { base: '10ms', max: '100ms' }, window: { count: 100 } }
  const { model, produce, upsink, status } = await job({
    warehouse: { type: 'postgres', url, table: 'mirror', lanes: 2, quota: '100KB', ...options },
    hook: { type: 'http', url: hook.url, ...options },
  })

  for (let round = 0; round < 8; round++) {
    await produce(1500)
    const service = upsink('run')
    await eventually(async () =>
      expect((await status()).destinations.warehouse.counters.batches).toBeGreaterThan(round % 3),
    )
    if (round % 3 === 1) {
      await postgres.stop()
      await produce(1500)
      await eventually(async () => expect((await status()).destinations.warehouse.state).toBe('retrying'))
      if (round === 4) await service.kill()
      await postgres.start()
    }
    await produce(500)
    await sleep(random(300))
    await service.kill()
  }
  isHealed = true
  expect(await upsink('run', '--exit-when-caught-up').ended).toMatchObject({ code: 0 })

  expect(cuts.length).toBeGreaterThan(0)
  expect(await tableOf('mirror')).toEqual(model)
  expect(replay(await history())).toEqual(model)
  const bodies = new Map<unknown, string>()
  for (const { headers, body } of hook.requests) {
    expect(body).toBe(bodies.get(headers['idempotency-key']) ?? body)
    bodies.set(headers['idempotency-key'], body)
  }
  expect(bodies.size).toBeLessThan(hook.requests.length)
  const posted = [...bodies.values()].flatMap((body) => JSON.parse(body).changes)
  expect(replay(posted.map(({ key, row }) => ({ id: key.id, v: row?.v ?? null })))).toEqual(model)
})

it('verifies, resyncs, pauses and rebuilds from the command line', async () => {
  const { model, produce, upsink, status, loseState } = await job(
    {},
    {
      contexts: { dwh: { type: 'postgres', url: postgres.url } },
      groups: { replicas: { context: 'dwh', prefix: 'copy_', destinations: { warehouse: { type: 'postgres' } } } },
    },
  )
  const succeeds = async (...args: string[]) => expect(await upsink(...args).ended).toMatchObject({ code: 0 })
  await produce(2000)
  await succeeds('run', '--exit-when-caught-up')
  const [first, second] = model.keys()
  await postgres.query(`DELETE FROM copy_orders WHERE id = ${first}; UPDATE copy_orders SET v = 0 WHERE id = ${second};
    INSERT INTO copy_orders VALUES (-1, 0)`)
  const verified = await upsink('verify').ended
  expect([
    verified.code,
    verified
      .rows()
      .map(({ kind }) => kind)
      .sort(),
  ]).toEqual([1, ['different', 'extra', 'missing']])
  await succeeds('resync', 'orders')
  expect(await tableOf('copy_orders')).toEqual(model)

  await succeeds('pause', 'orders', 'warehouse')
  expect(await upsink('resync', 'orders').ended).toMatchObject({ code: 0, stdout: expect.stringContaining('paused') })
  await produce(2000)
  const service = upsink('run')
  await eventually(async () =>
    expect(await status()).toMatchObject({ status: 'running', destinations: { warehouse: { state: 'paused' } } }),
  )
  expect(await tableOf('copy_orders')).not.toEqual(model)
  await succeeds('resume', 'orders', 'warehouse')
  await succeeds('verify', 'orders', 'warehouse')
  await service.kill()

  loseState()
  await produce(2000)
  await succeeds('run', '--exit-when-caught-up', '--rebuild', 'orders')
  expect(await tableOf('copy_orders')).toEqual(model)
})

it("keeps another cluster in step through a context, and holds up no other destination while that one's down", async () => {
  const remote = await startKafka()
  onTestFinished(() => remote.close())
  const { model, produce, upsink, status } = await job(
    { warehouse: { type: 'postgres', url: postgres.url, table: 'beside' } },
    {
      contexts: { dr: { type: 'kafka', brokers: remote.brokers } },
      groups: {
        abroad: {
          context: 'dr',
          prefix: 'dr.',
          retry: { max: '500ms' },
          destinations: { events: { type: 'kafka', format: 'debezium-json', partitions: 2 } },
        },
      },
    },
  )
  await produce(2000)
  const service = upsink('run')
  await eventually(async () => expect((await status()).destinations.events.counters.written).toBeGreaterThan(0))
  await remote.process.stop()
  await produce(2000)
  await eventually(async () => expect(await tableOf('beside')).toEqual(model))
  await service.kill()
  await remote.process.start()
  expect(await upsink('run', '--exit-when-caught-up').ended).toMatchObject({ code: 0 })

  const events = (await new Outside(remote.brokers).javaRead('dr.orders')).flatMap(({ value }) =>
    JSON.parse(value ?? '[]'),
  )
  expect(replay(events.map(({ before, after }) => ({ id: (after ?? before).id, v: after?.v ?? null })))).toEqual(model)
  expect(await upsink('verify').ended).toMatchObject({ code: 0 })
})
