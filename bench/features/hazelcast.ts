import { mkdtemp, rm } from 'node:fs/promises'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { Client, HazelcastJsonValue, type IMap } from 'hazelcast-client'
import { checkConfig, describeProblem } from '../../src/config/schema.ts'
import { Service } from '../../src/service/service.ts'
import { connectorsFor } from '../../src/service/wiring.ts'
import { MemoryLog } from '../../src/testing/memory-log.ts'
import { change } from '../../src/testing/messages.ts'
import { startHazelcast } from '../../test/services/hazelcast.ts'
import type { Figure } from './figure.ts'

const ROWS = 500_000
const RUNS = 3
/** The bare loop is given the better of these. */
const SET_ALL_ROWS = [5000, 50_000]
const GET_FOR_MS = 2000
const HOT_KEYS = 1000

type Row = ReturnType<typeof rowOf>

const rowOf = (id: number) => ({
  id,
  customer: `customer-${id % 5000}`,
  status: 'paid',
  amount: id % 997,
  note: 'x'.repeat(40),
})
const median = (values: number[]): number => values.sort((a, b) => a - b)[values.length >> 1]

async function perSecond(count: number, work: () => Promise<unknown>): Promise<number> {
  const startMs = performance.now()
  await work()
  return (1000 * count) / (performance.now() - startMs)
}

/** One at a time, as a request handler makes them. */
async function getsPerSecond(get: (id: number) => Promise<unknown>): Promise<number> {
  const startMs = performance.now()
  let count = 0
  while (performance.now() - startMs < GET_FOR_MS) {
    for (let id = 0; id < HOT_KEYS; id++) if (!(await get(id))) throw new Error(`The row ${id} is missing`)
    count += HOT_KEYS
  }
  return (1000 * count) / (performance.now() - startMs)
}

async function withSink<T>(
  sink: object,
  members: string[],
  use: (service: Service, topic: MemoryLog) => Promise<T>,
): Promise<T> {
  const dir = await mkdtemp(join(tmpdir(), 'upsink-bench-'))
  const topic = new MemoryLog('in')
  const result = checkConfig({
    state: { dir },
    kafka: { brokers: ['127.0.0.1:1'] },
    hazelcast: { members },
    log: { level: 'warn' },
    sinks: { orders: { source: { topics: ['in'], format: 'changelog-json' }, key: ['id'], ...sink } },
  })
  if ('problems' in result) throw new Error(result.problems.map(describeProblem).join('\n'))
  const service = await Service.start(result.config, {
    connectors: async (...given) => ({ ...(await connectorsFor(...given)), source: topic.source() }),
  })
  try {
    return await use(service, topic)
  } finally {
    await service.close()
    await rm(dir, { recursive: true })
  }
}

async function load(service: Service, topic: MemoryLog, rows: readonly Row[]): Promise<void> {
  for (const row of rows) topic.send(change('+I', row))
  await service.caughtUp()
}

/** The table is there already, so this times the outbox and the connector, from the connection on. */
function feed(members: string[], map: string, rows: readonly Row[]): Promise<number> {
  return withSink({ destinations: { grid: { type: 'hazelcast', map } } }, members, async (service, topic) => {
    const sink = service.sink('orders')
    await sink.pause('grid')
    await load(service, topic, rows)
    return perSecond(rows.length, () => sink.resume('grid').then(() => sink.delivered()))
  })
}

/** Its keys and values are made before the clock starts. */
function setAll(map: IMap<number, HazelcastJsonValue>, rows: readonly Row[], size: number): Promise<number> {
  const pairs = rows.map((row): [number, HazelcastJsonValue] => [row.id, new HazelcastJsonValue(JSON.stringify(row))])
  return perSecond(rows.length, async () => {
    for (let start = 0; start < pairs.length; start += size) await map.setAll(pairs.slice(start, start + size))
  })
}

export async function run({ scale }: { readonly scale: number }): Promise<Figure[]> {
  const rows = Array.from({ length: Math.max(HOT_KEYS, Math.round(ROWS * scale)) }, (_, id) => rowOf(id))
  const { members, close } = await startHazelcast({ jvmOptions: ['-Xms1g', '-Xmx1g'] })
  const client = await Client.newHazelcastClient({
    network: { clusterMembers: members },
    serialization: { defaultNumberType: 'integer' },
    properties: { 'hazelcast.logging.level': 'OFF' },
  })
  let maps = 0
  const onNewMap = async (fill: (map: IMap<number, HazelcastJsonValue>) => Promise<number>): Promise<number> => {
    const map = await client.getMap<number, HazelcastJsonValue>(`map-${maps++}`)
    const rate = await fill(map)
    if ((await map.size()) !== rows.length) throw new Error(`The map ${map.getName()} lacks rows`)
    await map.destroy()
    return rate
  }
  try {
    const [ours, bare]: number[][] = [[], []]
    // The first round warms the member, and does not count.
    for (let round = 0; round <= RUNS; round++) {
      const rates = []
      for (const size of SET_ALL_ROWS) rates.push(await onNewMap((map) => setAll(map, rows, size)))
      bare.push(Math.max(...rates))
      ours.push(await onNewMap((map) => feed(members, map.getName(), rows)))
    }
    const hot = await client.getMap<number, HazelcastJsonValue>('hot')
    await setAll(hot, rows.slice(0, HOT_KEYS), HOT_KEYS)
    const remoteGets = await getsPerSecond((id) => hot.get(id))
    const embeddedGets = await withSink({ map: {} }, members, async (service, topic) => {
      await load(service, topic, rows.slice(0, HOT_KEYS))
      const { map } = service.sink('orders')
      return getsPerSecond((id) => map.get(id))
    })
    return [
      {
        name: 'feeding a Hazelcast map',
        value: median(ours.slice(1)),
        unit: 'rows/s',
        peer: { name: 'setAll loop', value: median(bare.slice(1)) },
      },
      {
        name: 'embedded get, BINARY',
        value: embeddedGets,
        unit: 'gets/s',
        peer: { name: 'Hazelcast client', value: remoteGets },
      },
    ]
  } finally {
    await client.shutdown()
    await close()
  }
}
