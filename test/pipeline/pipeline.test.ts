import { describe, expect, onTestFinished, test, vi } from 'vitest'
import { createFormat } from '../../connectors/formats/index.ts'
import { readNetChanges } from '../../src/changelog/net-changes.ts'
import { Pipeline } from '../../src/pipeline/pipeline.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { scratchDir, toArray } from '../support/scratch.ts'
import { feed, manualClock, openTable, pipelineOf, rowsOf, type TableOptions } from '../support/tables.ts'

/** A running pipeline, and what destinations would see of it: each net change's row, or null. */
async function running(dir: string, topic: MemoryTopic, options: TableOptions = {}) {
  const table = await openTable(dir, options)
  const pipeline = await pipelineOf(table, topic, undefined, false)
  const seen: unknown[] = []
  table.recordNetChanges()
  table.shard.log.commits$.subscribe(({ changes }) =>
    seen.push(...readNetChanges(changes).map(({ row }) => JSON.parse(row?.toString() ?? 'null'))),
  )
  const run = pipeline.run()
  const close = async () => {
    pipeline.stop()
    await run.finally(() => table.shard.close())
  }
  onTestFinished(close)
  const read = () => vi.waitFor(() => expect(pipeline.lag).toBe(0), { timeout: 20_000, interval: 2 })
  return { table, pipeline, seen, close, read }
}

describe('an update whose halves come apart', () => {
  const [a, b] = [
    { id: 1, v: 'a' },
    { id: 1, v: 'b' },
  ]

  test('shows no delete, through other partitions and a restart', async () => {
    const [dir, topic, clock] = [scratchDir(), new MemoryTopic(), manualClock()]
    topic.send(change('+I', a), change('-U', a), change('+I', { id: 2 }, 1)).batchSize = 1
    const first = await running(dir, topic, { clock })
    await first.read()
    await first.close()
    const second = await running(dir, topic.send(change('+U', b)), { clock })
    await second.read()
    expect([...first.seen, ...second.seen]).toEqual([a, { id: 2 }, b])
  })

  test('shows no delete when memory runs out between them', async () => {
    const topic = new MemoryTopic().send(change('+I', a), change('-U', a), change('+U', b))
    const { seen, read } = await running(scratchDir(), topic, { memoryBytes: 1, clock: manualClock() })
    await read()
    expect(seen).toEqual([a, b])
  })

  test('deletes once the wait is over', async () => {
    const [topic, clock] = [new MemoryTopic().send(change('+I', a), change('-U', a)), manualClock()]
    const { seen, read, pipeline } = await running(scratchDir(), topic, { clock })
    await read()
    expect(seen).toEqual([a])
    clock.timeMs += 1000
    await pipeline.caughtUp()
    expect(seen).toEqual([a, null])
  })

  test("keeps a key's order when another partition changes it meanwhile", async () => {
    const topic = new MemoryTopic().send(change('+I', a), change('-U', a), change('+U', b, 1))
    const { table, pipeline } = await running(scratchDir(), topic, { match: 'key' })
    await pipeline.caughtUp()
    expect(await rowsOf(table)).toEqual([b])
  })
})

describe('bad messages', () => {
  const messages = () =>
    new MemoryTopic().send(
      change('+I', { id: 1 }),
      { value: '{"op":', key: 'k', headers: { h: 'x' } },
      change('+I', { id: 2 }),
    )

  test('stop the sink with all before them committed, until their position is skipped', async () => {
    const { table, pipeline } = await running(scratchDir(), messages())
    await expect(pipeline.caughtUp()).rejects.toMatchObject({
      code: 'BAD_DATA',
      position: 'in:0:1',
      message: expect.stringContaining('--skip in:0:1'),
    })
    expect([await rowsOf(table), pipeline.lag]).toEqual([[{ id: 1 }], 2])
    pipeline.skip('in:0:1')
    await pipeline.caughtUp()
    expect([await rowsOf(table), table.counters.value.deadLetters]).toEqual([[{ id: 1 }, { id: 2 }], 1])
  })

  test('are kept over a restart with position, bytes and cause, until cleared', async () => {
    const dir = scratchDir()
    const first = await openTable(dir, { onError: 'dead-letter' })
    await feed(first, messages()).finally(() => first.shard.close())
    const { deadLetters, shard } = await openTable(dir)
    expect(await toArray(deadLetters.list())).toMatchObject([
      {
        number: 1,
        position: 'in:0:1',
        key: btoa('k'),
        value: btoa('{"op":'),
        headers: [['h', btoa('x')]],
        cause: expect.stringContaining('byte 7'),
      },
    ])
    await deadLetters.clear(1)
    expect(await toArray(deadLetters.list())).toEqual([])
    await shard.close()
  })

  test.each([
    [20, false],
    [3, true],
  ])('one in %i is a flood: %s', async (every, isFlood) => {
    const topic = new MemoryTopic()
    for (let id = 0; id < 600; id++) topic.send(change('+I', { id: id % every === 0 ? null : id }))
    const table = await openTable(scratchDir(), { onError: 'dead-letter', floodCount: 10 })
    const outcome = await feed(table, topic).then(
      () => 'went on',
      ({ message }) => message,
    )
    expect(outcome).toMatch(isFlood ? /key column "id" is null; and there is a flood/ : /^went on$/)
    await table.shard.close()
  })
})

test('an unmatched retraction is counted, and logged a few times with the columns that differ', async () => {
  const logs: any[] = []
  const table = await openTable(scratchDir(), { logs, match: 'row', clock: manualClock() })
  const misses = Array.from({ length: 50 }, () => change('-D', { id: 1, v: 'a', at: 2 }))
  await feed(
    table,
    new MemoryTopic().send(change('+I', { id: 1, v: 'a', at: 1 }), change('+I', { id: 1, v: 'b', at: 3 }), ...misses),
  )
  expect(table.counters.value.unmatchedRetractions).toBe(50)
  expect(logs).toHaveLength(10)
  expect(logs[0]).toMatchObject({ key: '{"id":1}', position: 'in:0:2', differingColumns: ['at'] })
  await table.shard.close()
})

test('a typed decimal is retracted by any spelling of its value', async () => {
  const table = await openTable(scratchDir())
  const prices = ['10.50', '1.05', '0.1050e2']
  const topic = new MemoryTopic().send(
    ...prices.map((price, i) => change(i < 2 ? '+I' : '-D', { id: 1, price })),
    change('-D', { id: 1, price: 1.05 }),
  )
  const format = await createFormat({ format: 'changelog-json', types: { price: 'decimal' } }, { log: table.log })
  await new Pipeline(table, topic.source({ isFinite: true }), format).run()
  expect(table.counters.value).toMatchObject({ liveRows: 0, unmatchedRetractions: 0 })
  await table.shard.close()
})

test('a sink that is behind delivers a busy key once for many batches, and one that keeps up commits each', async () => {
  const topic = new MemoryTopic()
  for (let v = 0; v < 1000; v++) topic.send(change('+U', { id: 1, v }))
  topic.batchSize = 10
  const { seen, pipeline } = await running(scratchDir(), topic, { match: 'key', clock: manualClock() })
  await pipeline.caughtUp()
  const whileBehind = seen.length
  for (const v of ['a', 'b']) {
    topic.send(change('+U', { id: 1, v }))
    await pipeline.caughtUp()
  }
  expect(whileBehind).toBeLessThan(50)
  expect(seen.slice(whileBehind - 1)).toEqual([999, 'a', 'b'].map((v) => ({ id: 1, v })))
})

test('the source is not read far ahead of a table that is held up', async () => {
  const topic = new MemoryTopic()
  const { pipeline, table } = await running(scratchDir(), topic, { memoryBytes: 2 ** 20 })
  await pipeline.caughtUp()
  await pipeline.whileStill(async () => {
    for (let id = 0; id < 20_000; id++) topic.send(change('+I', { id, text: 'x'.repeat(100) }))
    for (let turn = 0; turn < 300; turn++) await new Promise(setImmediate)
    expect(topic.served).toBeLessThan(500)
  })
  await pipeline.caughtUp()
  expect(table.counters.value.rows).toBe(20_000)
  expect(table.shard.sizeBytes).toBeLessThan(2 ** 20)
})

describe('changed settings', () => {
  test.each([[{ key: ['v'] }], [{ match: 'key' }], [{ columns: { drop: ['v'] } }]])(
    '%j is refused, with the way to rebuild',
    async (changed) => {
      const dir = scratchDir()
      const table = await openTable(dir)
      await feed(table, new MemoryTopic().send(change('+I', { id: 1, v: 1 }))).finally(() => table.shard.close())
      await expect(openTable(dir, changed as TableOptions)).rejects.toMatchObject({
        code: 'CONFIG',
        message: expect.stringContaining('--rebuild orders'),
      })
      await (await openTable(dir, { match: 'row' })).shard.close()
    },
  )

  test('a mistyped key can be mended as long as no row was stored under it', async () => {
    const [dir, topic] = [scratchDir(), new MemoryTopic().send(change('+I', { id: 1 }))]
    const wrong = await openTable(dir, { key: ['di'] })
    await expect(feed(wrong, topic).finally(() => wrong.shard.close())).rejects.toThrow(
      '"di" is missing from a row with the columns ["id"]',
    )
    const table = await openTable(dir)
    await feed(table, topic)
    expect(await rowsOf(table)).toEqual([{ id: 1 }])
    await table.shard.close()
  })
})
