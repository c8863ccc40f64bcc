import { expect, test } from 'vitest'
import { parseStartPoint } from '../../connectors/kafka/reading/start-point.ts'
import { checkConfig } from '../../src/config/schema.ts'
import type { Delivery } from '../../src/index.ts'
import { resetSink } from '../../src/service/replace-state.ts'
import { Space } from '../../src/state/spaces.ts'
import { eventually } from '../connectors/kafka/harness.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { recordCounts } from '../support/tables.ts'
import { Stage } from './instances.ts'
import { tableOf } from './workload.ts'

const REBUILD = { rebuild: ['orders'] }

test('every kind of rebuild deletes the rows that are gone at a destination that cannot be listed', async () => {
  const held = new Map<unknown, unknown>()
  let deleteCount = 0
  function write({ changes }: Delivery) {
    for (const { key, row } of changes) {
      if (row) held.set(key.id, row)
      else held.delete(key.id)
      if (!row) deleteCount++
    }
  }
  const sink = { destinations: { hook: { type: 'function', write } }, segments: {} }
  const stage = await Stage.create(3, { sink })
  const dir = scratchDir()
  async function run(cluster: object, options = {}) {
    await stage.send(400)
    let instance = await stage.start({ dir, changes: { cluster }, options })
    if ('shards' in cluster) {
      // The deletes must outlast a second rebuild, and reach whoever owns the shards in the end.
      await instance.service.close()
      await (await stage.start({ changes: { cluster }, options })).service.close()
      instance = await stage.start({ changes: { cluster } })
    }
    await instance.sink.shards.drain()
    expect(held).toEqual(stage.workload.table)
    for (const { table } of instance.service.runners)
      await eventually(async () => expect(await recordCounts(table)).not.toHaveProperty([Space.leftRow]))
    await instance.service.close()
  }
  await run({ enabled: false })
  await run({}, REBUILD)
  await run({ shards: 2 }, REBUILD)
  await run({ enabled: false }, REBUILD)

  // The old keys mean nothing under another key.
  deleteCount = 0
  await (await stage.start({ dir, changes: { sink: { ...sink, key: ['src'] } }, options: REBUILD })).sink.shards.drain()
  expect(deleteCount).toBe(0)
})

test('a reset has every shard read on from its own partitions, on any disk, and levels the output', async () => {
  const stage = await Stage.create(3, { cluster: { shards: 2 } })
  const rowsFrom = (first: number) => Array.from({ length: 30 }, (_, i) => ({ id: first + i }))
  const send = (rows: { id: number }[]) =>
    stage.kafka.send(
      stage.input,
      rows.map((data) => ({ partition: data.id % 3, value: JSON.stringify({ op: '+I', data }) })),
    )
  await send([...rowsFrom(0), ...rowsFrom(30)])
  const first = await stage.start()
  await first.sink.shards.drain()
  await first.service.close()

  const options = { point: parseStartPoint(['10']), acceptCutSource: false, isDryRun: false }
  await resetSink((checkConfig(stage.config(scratchDir())) as any).config, 'orders', options)
  const { sink } = await stage.start({ dir: first.dir })
  await sink.shards.drain()
  expect(await toArray(sink.scan())).toEqual(rowsFrom(30))
  expect(tableOf(await stage.kafka.read(stage.output))).toEqual(rowsFrom(30))
})
