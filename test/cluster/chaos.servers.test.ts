import { readFileSync, rmSync, writeFileSync } from 'node:fs'
import { join } from 'node:path'
import { setTimeout as sleep } from 'node:timers/promises'
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest'
import { Outside } from '../connectors/kafka/harness.ts'
import { startEtcd } from '../services/etcd.ts'
import { type KafkaServer, startKafka } from '../services/kafka.ts'
import { type Postgres, startPostgres } from '../services/postgres.ts'
import { freePorts, ServerProcess } from '../services/process.ts'
import { BIN } from '../support/cli.ts'
import { scratchDir } from '../support/scratch.ts'
import { tableOf, Workload } from './workload.ts'

const PARTITIONS = 3
const patiently = <T>(check: () => T | Promise<T>) => vi.waitFor(check, { timeout: 180_000, interval: 200 })

let brokers: KafkaServer[] = []
let postgres: Postgres
let etcd: Awaited<ReturnType<typeof startEtcd>>

beforeAll(async () => {
  const properties = {
    'default.replication.factor': 3,
    'min.insync.replicas': 2,
    'offsets.topic.replication.factor': 3,
    'transaction.state.log.replication.factor': 3,
    'transaction.state.log.min.isr': 2,
    'transaction.state.log.num.partitions': 3,
    'broker.session.timeout.ms': 6000,
  }
  const first = await startKafka({ properties })
  brokers = [first]
  const others = Promise.all([2, 3].map((nodeId) => startKafka({ properties, joins: first, nodeId })))
  ;[postgres, etcd] = await Promise.all([startPostgres(), startEtcd()])
  brokers.push(...(await others))
})
afterAll(() => Promise.all([...brokers, postgres, etcd].map((server) => server?.close())))

/** The command line's `run`, as one member of the cluster. */
async function startInstance(name: string, port: number) {
  const dir = scratchDir()
  const orders = {
    source: { topics: ['in'], format: 'changelog-json' },
    key: ['id'],
    match: ['src'],
    destinations: {
      latest: { type: 'kafka', topic: 'latest', partitions: 2 },
      steps: { type: 'kafka', topic: 'steps', format: 'debezium-json' },
      warehouse: { type: 'postgres', url: postgres.url, table: 'orders' },
    },
  }
  const config = {
    state: { dir: join(dir, 'state'), memory: '64MiB' },
    kafka: { brokers: brokers.flatMap((broker) => broker.brokers), group: 'chaos' },
    server: { port },
    cluster: { enabled: true, 'session-timeout': '4s' },
    coordination: { etcd: { endpoints: etcd.endpoints } },
    sinks: { orders },
  }
  writeFileSync(join(dir, 'upsink.yaml'), JSON.stringify(config))
  const args = [BIN, 'run', '-c', join(dir, 'upsink.yaml')]
  const logFile = join(dir, 'log')
  const server = await new ServerProcess({ command: process.execPath, args, logFile, port }).start()
  onTestFinished(({ task }) => {
    if (task.result?.state === 'fail') console.log(`${name}:\n${readFileSync(logFile, 'utf8')}`)
    return server.stop()
  })
  const get = (path: string) => fetch(`http://127.0.0.1:${port}${path}`)
  async function owned(): Promise<number> {
    const [{ cluster }] = (await (await get('/sinks')).json()) as any
    return cluster.shards.filter(({ role, isRestoring }: any) => role === 'owner' && !isRestoring).length
  }
  async function rows() {
    const lines = (await (await get('/sinks/orders/rows')).text()).split('\n').filter(Boolean)
    return lines.map((line) => JSON.parse(line))
  }
  return { server, get, owned, rows, wipe: () => rmSync(config.state.dir, { recursive: true }) }
}

type Instance = Awaited<ReturnType<typeof startInstance>>

function untilOwning(instances: Instance[], counts: number[]) {
  return patiently(async () =>
    expect((await Promise.all(instances.map(({ owned }) => owned()))).sort()).toEqual(counts),
  )
}

/** Sends without a break until the returned function is called. A send that is repeated changes nothing. */
function keepLoading(kafka: Outside, workload: Workload) {
  let isOver = false
  const loading = (async () => {
    for (; !isOver; await sleep(100)) {
      const messages = workload.steps(40)
      for (let partition = 0; partition < PARTITIONS; partition++) {
        const own = messages.filter((message) => message.partition === partition)
        await patiently(() => kafka.send('in', own))
      }
    }
  })()
  const stop = () => {
    isOver = true
    return loading
  }
  onTestFinished(stop)
  return stop
}

/** Has Postgres keep every mark that it accepts, in order. */
async function auditMarks() {
  await postgres.query(`
    CREATE TABLE audit (number serial, shard integer, fence bigint, mark json);
    CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS
      'BEGIN INSERT INTO audit (shard, fence, mark) VALUES (NEW.shard, NEW.fence, NEW.mark::json); RETURN NEW; END';
    CREATE TRIGGER audit AFTER UPDATE ON upsink_marks FOR EACH ROW
      WHEN (NEW.mark IS DISTINCT FROM OLD.mark) EXECUTE FUNCTION audit()`)
}

test('instances are killed, wiped, added and frozen under load while a broker restarts, and all ends as the model does', async () => {
  const kafka = new Outside(brokers.flatMap((broker) => broker.brokers))
  await patiently(async () => expect((await kafka.cluster().metadata([])).brokers).toHaveLength(3))
  await kafka.createTopic(PARTITIONS, {}, 'in')
  const workload = new Workload(2000, PARTITIONS)
  let stopLoading = keepLoading(kafka, workload)
  const ports = await freePorts(4)
  const [a, b, c] = await Promise.all(['a', 'b', 'c'].map((name, i) => startInstance(name, ports[i])))
  await untilOwning([a, b, c], [1, 1, 1])
  await patiently(() => postgres.query('SELECT FROM orders'))
  await auditMarks()

  await a.server.restart()
  await untilOwning([a, b, c], [1, 1, 1])

  const restarting = brokers[1].process.restart()
  await b.server.stop()
  b.wipe()
  await untilOwning([a, c], [1, 2])
  await Promise.all([b.server.start(), restarting])
  await untilOwning([a, b, c], [1, 1, 1])

  c.server.signal('SIGSTOP')
  const d = await startInstance('d', ports[3])
  await untilOwning([a, b, d], [1, 1, 1])
  await stopLoading()
  await patiently(async () => expect(await d.rows()).toEqual(workload.rows))
  const someRows = workload.rows.sort((one, other) => other.src - one.src).slice(0, 20)
  const askedWhileFrozen = Promise.all(someRows.map(({ id }) => c.get(`/sinks/orders/rows/${id}`)))
  await sleep(200)
  c.server.signal('SIGCONT')
  for (const [i, response] of (await askedWhileFrozen).entries())
    if (response.status !== 503) expect(await response.json()).toEqual(someRows[i])

  stopLoading = keepLoading(kafka, workload)
  await a.server.stop('SIGTERM')
  await untilOwning([b, c, d], [1, 1, 1])
  await stopLoading()

  const { rows } = workload
  for (const instance of [b, c, d]) await patiently(async () => expect(await instance.rows()).toEqual(rows))
  await patiently(async () =>
    expect(await postgres.query('SELECT id::int, src::int, note FROM orders ORDER BY id')).toEqual(rows),
  )
  await patiently(async () => expect(tableOf(await kafka.read('latest'))).toEqual(rows))
  expect(tableOf(await kafka.javaRead('latest'))).toEqual(rows)

  // A stale or repeated write would break the chain in which each change starts from the row that the last one left.
  await patiently(async () => {
    const chained = new Map<number, unknown>()
    for (const { value } of await kafka.read('steps')) {
      if (value === null) continue
      const { before, after } = JSON.parse(value)
      const { id } = after ?? before
      expect(before).toEqual(chained.get(id) ?? null)
      if (after) chained.set(id, after)
      else chained.delete(id)
    }
    expect(chained).toEqual(workload.table)
  })
  const [marks] = await postgres.query(`
    SELECT count(DISTINCT (shard, fence))::int AS writers, count(*) FILTER (WHERE fence < last_fence OR batch <= last_batch)::int AS stale
    FROM (SELECT shard, fence, lag(fence) OVER earlier AS last_fence,
            (mark->>'batch')::int AS batch, lag((mark->>'batch')::int) OVER earlier AS last_batch
          FROM audit WINDOW earlier AS (PARTITION BY shard, mark->>'lane' ORDER BY number)) AS writes`)
  expect(marks.stale).toBe(0)
  expect(marks.writers).toBeGreaterThan(PARTITIONS)
}, 900_000)
