import { expect, test, vi } from 'vitest'
import { parseRow } from '../../src/changelog/json-reader.ts'
import { Space } from '../../src/state/spaces.ts'
import { STRATEGY_NAMES } from '../../strategies/index.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir } from '../support/scratch.ts'
import { feed, manualClock, openTable, pipelineOf, recordCounts, rowsOf } from '../support/tables.ts'

const rows = (count: number, from = 0) => Array.from({ length: count }, (_, i) => ({ id: 1, src: from + i }))
const adds = (count: number, from = 0) => rows(count, from).map((row) => change('+I', row))
const AS_LIST = { [Space.history]: 1 }
const asMap = (count: number) => ({ [Space.history]: 1, [Space.mapRow]: count - 1, [Space.mapIndex]: count - 1 })

test.each([
  ['LEGACY', AS_LIST],
  ['VALUE', AS_LIST],
  ['MAP', asMap(4)],
] as const)('%s lays four rows out in its own way', async (strategy, records) => {
  const table = await openTable(scratchDir(), { strategy })
  await feed(table, new MemoryTopic().send(...adds(4)))
  expect(await recordCounts(table)).toEqual(records)
  await table.shard.close()
})

test('ADAPTIVE moves a key to MAP at high, and back only at low', async () => {
  const [table, topic] = [await openTable(scratchDir()), new MemoryTopic()]
  const recordsAfter = async (...messages: any[]) => {
    await feed(table, topic.send(...messages))
    return recordCounts(table)
  }
  expect(await recordsAfter(...adds(4))).toEqual(AS_LIST)
  expect(await recordsAfter(...adds(1, 4))).toEqual(asMap(5))
  expect(await recordsAfter(change('-D', { id: 1, src: 2 }))).toEqual(asMap(4))
  expect(await recordsAfter(change('-D', { id: 1, src: 0 }))).toEqual(AS_LIST)
  expect(table.counters.value.layoutSwitches).toBe(2)
  await table.shard.close()
})

test.each(['MAP', 'ADAPTIVE'] as const)('%s changes a long history without loading it', async (strategy) => {
  const [dir, topic] = [scratchDir(), new MemoryTopic().send(...adds(5000))]
  const first = await openTable(dir, { strategy })
  await feed(first, topic)
  await first.shard.close()
  const table = await openTable(dir, { strategy })
  await feed(table, topic.send(change('-D', { id: 1, src: 2500 }), change('-D', { id: 1, src: 4999 })))
  expect(table.shard.sizeBytes).toBeLessThan(10_000)
  expect(await rowsOf(table)).toEqual([{ id: 1, src: 4998 }])
  await table.shard.close()
})

test.each(STRATEGY_NAMES)('%s expires the hidden rows of a key that no longer changes', async (strategy) => {
  const clock = manualClock()
  const table = await openTable(scratchDir(), { strategy, ttlMs: 1000, clock })
  const pipeline = await pipelineOf(table, new MemoryTopic().send(...adds(6)), undefined, false)
  const running = pipeline.run()
  await pipeline.caughtUp()
  clock.timeMs += 1000
  await vi.waitFor(() => expect(table.counters.value).toMatchObject({ expiredRows: 5, liveRows: 1 }), 20_000)
  expect(await rowsOf(table)).toEqual([{ id: 1, src: 5 }])
  pipeline.stop()
  await running
  await table.shard.close()
})

test.each(STRATEGY_NAMES)('%s tells apart two rows whose hashes collide', async (strategy) => {
  // Their digits differ by a multiple of 2^32 when read in base 11, as the hash reads them.
  const [a, b] = [1, 1904440555]
  const table = await openTable(scratchDir(), { strategy })
  const topic = new MemoryTopic().send(
    change('+I', { id: 1, n: a }),
    change('+I', { id: 1, n: b }),
    change('-D', { id: 1, n: b }),
  )
  await feed(table, topic)
  const hashes = topic.messages.map(
    ({ bytes }) => parseRow(Buffer.from(JSON.stringify(JSON.parse(bytes.toString()).data))).hash,
  )
  expect(hashes[0]).toBe(hashes[1])
  expect(await rowsOf(table)).toEqual([{ id: 1, n: a }])
  await table.shard.close()
})
