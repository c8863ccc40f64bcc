// Reads of one table through the library, HTTP and the client, for each shape of key and row.
// The readers run in the service's own process, so the figures over HTTP pay for both ends.

import { mkdtempSync, rmSync } from 'node:fs'
import { tmpdir } from 'node:os'
import { join } from 'node:path'
import { text } from 'node:stream/consumers'
import { setTimeout } from 'node:timers/promises'
import { connect } from '../../src/client/index.ts'
import { checkConfig } from '../../src/config/schema.ts'
import { Caller } from '../../src/server/caller.ts'
import type { Key } from '../../src/service/key-values.ts'
import { Service } from '../../src/service/service.ts'
import { connectorsFor } from '../../src/service/wiring.ts'
import { MemoryLog } from '../../src/testing/memory-log.ts'
import { Random } from '../random.ts'
import { type Row, SHAPES, type Shape } from '../shapes.ts'
import type { Figure } from './figure.ts'

const SHAPE_NAMES = ['orders', 'composite-key', 'sixty-columns', 'non-ascii'] as const
const TIMED_MS = 1000
const AT_ONCE = 16

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const figures: Figure[] = []
  for (const name of SHAPE_NAMES) {
    const found = await inScratch((dir) => timeReads(dir, SHAPES[name], Math.ceil(100_000 * scale)))
    figures.push(...found.map((figure) => ({ ...figure, name: `${name}, ${figure.name}` })))
  }
  return [...figures, await timeIngestion(Math.ceil(1_000_000 * scale))]
}

function inScratch<T>(work: (dir: string) => Promise<T>): Promise<T> {
  const dir = mkdtempSync(join(tmpdir(), 'upsink-bench-'))
  return work(dir).finally(() => rmSync(dir, { recursive: true }))
}

function topicOf(rows: Iterable<Row>): MemoryLog {
  const topic = new MemoryLog('orders')
  for (const data of rows) topic.send({ value: Buffer.from(JSON.stringify({ op: '+I', data })) })
  return topic
}

async function serve(dir: string, key: Shape['key'], topic: MemoryLog): Promise<Service> {
  const sinks = { orders: { source: { topics: ['orders'], format: 'changelog-json' }, key, match: 'key' } }
  const checked = checkConfig({
    state: { dir },
    kafka: { brokers: ['127.0.0.1:1'] },
    server: { port: 0 },
    log: { level: 'warn' },
    sinks,
  })
  if ('problems' in checked) throw new Error(checked.problems[0].message)
  return Service.start(checked.config, {
    connectors: async (...given) => ({ ...(await connectorsFor(...given)), source: topic.source() }),
  })
}

/** A get of a key that the open commit has changed ends that commit early, so each is for a key that changes often. */
async function timeIngestion(count: number): Promise<Figure> {
  const [random, keyCount] = [new Random(1), Math.ceil(count / 10)]
  const topic = topicOf(Array.from({ length: count }, (_, n) => ({ id: random.below(keyCount), n })))
  const rateWith = (readerCount: number): Promise<number> =>
    inScratch(async (dir) => {
      const service = await serve(dir, ['id'], topic)
      const startedMs = performance.now()
      const reader = async (): Promise<void> => {
        for (; !service.isReady; await setTimeout(1)) await service.sink('orders').get(random.below(keyCount))
      }
      await Promise.all([service.caughtUp(), ...Array.from({ length: readerCount }, reader)])
      const rate = (1000 * count) / (performance.now() - startedMs)
      await service.close()
      return rate
    })
  const [, alone, beside] = [await rateWith(0), await rateWith(0), await rateWith(AT_ONCE)]
  return {
    name: 'ingestion beside a stream of gets',
    value: beside,
    unit: 'messages/s',
    peer: { name: 'alone', value: alone },
  }
}

async function timeReads(dir: string, shape: Shape, count: number): Promise<Figure[]> {
  const random = new Random(1)
  const keys: unknown[][] = []
  function* rows(): Generator<Row> {
    for (let id = 0; id < count; id++) {
      const row = Object.fromEntries(shape.columns.map(({ name, value }) => [name, value(random, id, id)]))
      keys.push(shape.key.map((column) => row[column]))
      yield row
    }
  }
  const service = await serve(dir, shape.key, topicOf(rows()))
  await service.caughtUp()
  const [sink, url, caller] = [service.sink('orders'), service.url as string, await Caller.create({})]
  const client = await connect(url)
  const [remote, near] = [await client.map('orders'), await client.map('orders', { 'near-cache': {} })]
  const http = async (path: string): Promise<string> =>
    text(await caller.call(url, { path: `/sinks/orders/rows${path}` }))

  const gets = async (name: string, get: (key: Key) => Promise<unknown>, among = count): Promise<Figure> => {
    let done = 0
    const startedMs = performance.now()
    const reader = async (): Promise<void> => {
      for (; performance.now() - startedMs < TIMED_MS; done++)
        if (!(await get(keys[random.below(among)] as Key))) throw new Error(`${name} missed a row`)
    }
    await Promise.all(Array.from({ length: AT_ONCE }, reader))
    return { name, value: (1000 * done) / (performance.now() - startedMs), unit: 'gets/s' }
  }
  const scan = async (name: string, read: () => Promise<number>, expected = count): Promise<Figure> => {
    const startedMs = performance.now()
    if ((await read()) !== expected) throw new Error(`${name} gave a wrong count`)
    return { name, value: (1000 * count) / (performance.now() - startedMs), unit: 'rows/s' }
  }
  const counted = async (items: AsyncIterable<unknown>): Promise<number> => {
    let seen = 0
    for await (const _ of items) seen++
    return seen
  }
  const linesAt = async (path: string): Promise<number> => {
    let lines = 0
    for await (const chunk of await caller.call(url, { path: `/sinks/orders/rows${path}` }))
      for (let at = chunk.indexOf(10); at >= 0; at = chunk.indexOf(10, at + 1)) lines++
    return lines
  }
  const figures = [
    await gets('library', (key) => sink.get(key)),
    await gets('HTTP', (key) => http(`/${(key as string[]).map(encodeURIComponent).join('/')}`)),
    await gets('client', (key) => remote.get(key)),
    await gets('client with a near cache', (key) => near.get(key), Math.min(count, 1000)),
    await scan('scan, HTTP', () => linesAt('')),
    await scan('scan, library', () => counted(sink.scan())),
    await scan('scan, client', () => counted(remote.values())),
    await scan('filtered scan, HTTP', () => linesAt('?where=src=0'), 1),
  ]
  await sink.table.localShards[0].table.shard.checkpoint()
  figures.push(await scan('scan after a checkpoint, HTTP', () => linesAt('')))
  client.close()
  caller.close()
  await service.close()
  return figures
}
