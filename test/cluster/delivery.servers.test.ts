import { expect, onTestFinished, test } from 'vitest'
import { Random } from '../../bench/random.ts'
import type { Delivery } from '../../src/index.ts'
import { eventually } from '../connectors/kafka/harness.ts'
import { startPostgres } from '../services/postgres.ts'
import { toArray } from '../support/scratch.ts'
import { Stage } from './instances.ts'

/** A destination that cannot list its rows, so that only the changes themselves can bring it level. */
function receiver() {
  const held = new Map<unknown, any>()
  const state = { isDown: false, refused: 0, rows: () => [...held.values()].sort((a, b) => a.id - b.id) }
  function write({ changes }: Delivery) {
    if (state.isDown) throw new Error(`down ${++state.refused}`)
    for (const { key, row } of changes) {
      if (row) held.set(key.id, row)
      else held.delete(key.id)
    }
  }
  return Object.assign(state, { sink: { destinations: { receiver: { type: 'function', write } } } })
}

test('a fill that was under way moves with its shard, and so do the deletes that it had taken in', async () => {
  const target = receiver()
  const stage = await Stage.create(2, { sink: target.sink })
  await stage.send(600)
  const first = await stage.start()
  await first.sink.shards.drain()
  expect(target.rows()).toEqual(stage.workload.rows)

  target.isDown = true
  await stage.send(600)
  await first.sink.caughtUp()
  await first.sink.resync('receiver')
  await eventually(() => expect(first.sink.status().destinations!.receiver.counters.fills).toBe(2))
  await stage.send(100)
  await first.sink.caughtUp()
  await first.service.close()

  target.isDown = false
  await (await stage.start()).sink.shards.drain()
  expect(target.rows()).toEqual(stage.workload.rows)
})

test("a drain ends only once other instances' shards are delivered too", async () => {
  const [here, there] = [receiver(), receiver()]
  const stage = await Stage.create(2)
  const first = await stage.start({ changes: { sink: here.sink } })
  const second = await stage.start({ changes: { sink: there.sink } })
  await stage.balanced([first, second], [1, 1])
  there.isDown = true
  await stage.send(300)
  const rowsAtEnd = first.sink.shards.drain().then(() => here.rows().length + there.rows().length)
  await first.sink.caughtUp()
  await eventually(() => expect(there.refused).toBeGreaterThan(3))
  there.isDown = false
  expect(await rowsAtEnd).toBe(stage.workload.table.size)
})

test("levelling Postgres removes strays, and leaves other shards' rows whose keys it has respelled", async () => {
  const postgres = await startPostgres()
  onTestFinished(() => postgres.close())
  await postgres.query('CREATE TABLE orders (id bigint PRIMARY KEY)')
  const destinations = { warehouse: { type: 'postgres', url: postgres.url, table: 'orders' } }
  const stage = await Stage.create(3, { sink: { destinations } })
  const ids = Array.from({ length: 30 }, (_, id) => id)
  await stage.kafka.send(
    stage.input,
    ids.map((id) => JSON.stringify({ op: '+I', data: { id: String(id) } })),
  )
  const [first, second] = [await stage.start(), await stage.start()]
  await stage.balanced([first, second], [1, 2])
  await first.sink.shards.drain()
  await postgres.query('INSERT INTO orders SELECT generate_series(100, 105); DELETE FROM orders WHERE id = 7')
  const kinds = (await toArray(first.sink.verify('warehouse'))).map(({ kind }) => kind)
  expect(kinds.sort()).toEqual([...Array(6).fill('extra'), 'missing'])
  await first.sink.resync('warehouse')
  await first.sink.delivered()
  expect((await postgres.query('SELECT id::int FROM orders ORDER BY id')).map(({ id }) => id)).toEqual(ids)
})

test('rows larger than a Kafka message are routed and restored, among more shards than partitions', async () => {
  const target = receiver()
  const stage = await Stage.create(1, { sink: target.sink, cluster: { shards: 3, compression: 'lz4' } })
  await (await stage.kafka.admin()).alterConfigs({
    validateOnly: false,
    resources: [{ type: 2, name: stage.input, configEntries: [{ name: 'max.message.bytes', value: '4000000' }] }],
  })
  const rows = [0, 1, 2, 3].map((id) => ({ id, note: new Random(id + 1).words(300_000) }))
  for (const data of rows) await eventually(() => stage.kafka.send(stage.input, [JSON.stringify({ op: '+I', data })]))
  target.isDown = true
  const first = await stage.start()
  await first.sink.caughtUp()
  await first.service.close()

  target.isDown = false
  const second = await stage.start()
  await second.sink.shards.drain()
  const isSame = (found: any[]) => JSON.stringify(found) === JSON.stringify(rows)
  expect([isSame(await toArray(second.sink.scan())), isSame(target.rows())]).toEqual([true, true])
})
