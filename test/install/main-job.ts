// Compiled and run inside a project that has installed the package, so it sees only what users do.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'
import { connect } from 'upsink/client'

const require = createRequire(import.meta.url)
const heavy = Object.keys(require.cache).filter((path) => /classic-level|kafkajs/.test(path))
assert.deepEqual(heavy, [], 'upsink/client loads neither LevelDB nor Kafka')
assert.ok(require('upsink/schema.json').properties.sinks)

const { start, UpsinkError } = await import('upsink')
const { change, replay } = await import('upsink/testing')
const conformance = await import('upsink/conformance')
assert.equal(UpsinkError, (await import('upsink/client')).UpsinkError)
assert.ok(Object.keys(conformance).length > 0)

const [brokers, topic, run] = process.argv.slice(2)
const orders = { source: { topics: [topic], format: 'debezium-json' }, map: {}, segments: {} }
const service = await start({
  state: { dir: `data-${run}` },
  kafka: { brokers: brokers.split(','), group: run },
  server: { port: 0 },
  log: { level: 'warn' },
  sinks: { orders: { ...orders, destinations: { latest: { type: 'kafka', topic: run, compression: 'zstd' } } } },
})
try {
  await service.caughtUp()
  await service.sink('orders').delivered()
  assert.equal((await service.sink('orders').get(1))?.status, 'paid')
  // @ts-expect-error The config has no such sink.
  assert.throws(() => service.sink('nothing'))

  const client = await connect(service.url as string)
  const map = await client.map<{ status: string }>('orders')
  assert.equal((await map.get(3))?.status, 'new')
  client.close()
  for (const path of ['/', '/dashboard/main.js', '/metrics']) assert.ok((await fetch(service.url + path)).ok, path)
} finally {
  await service.close()
}

const config = { sinks: { t: { source: { topics: ['t'], format: 'changelog-json' }, key: ['id'] } } }
const { table } = await replay<{ id: number }>(config, [change('+I', { id: 7 })])
assert.equal(table[0].id + 1, 8)
// @ts-expect-error There is no such operation.
change('+X', {})
