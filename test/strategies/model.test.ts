import { rmSync } from 'node:fs'
import { join } from 'node:path'
import fc from 'fast-check'
import { describe, expect, test } from 'vitest'
import { readNetChanges } from '../../src/changelog/net-changes.ts'
import type { Table } from '../../src/pipeline/table.ts'
import { sliceOf } from '../../src/support/bytes.ts'
import { STRATEGY_NAMES, type StrategyName } from '../../strategies/index.ts'
import { change, MemoryTopic } from '../support/memory-source.ts'
import { copyAsIfKilled, scratchDir } from '../support/scratch.ts'
import { feed, manualClock, openTable, recordCounts, rowsOf } from '../support/tables.ts'
import { Model, type ModelMatch } from './model.ts'

const TTL_MS = 100
const row = fc.record(
  { id: fc.nat(2), src: fc.nat(7), text: fc.constantFrom('', 'é', 'x'.repeat(300)) },
  { noNullPrototype: true },
)
/** A retraction names a live row by its place, so that most of them match. */
const message = fc.record({
  op: fc.constantFrom('+I', '+U', '+U', '-U', '-D'),
  row,
  live: fc.option(fc.nat(), { freq: 8 }),
})
const round = fc.record({
  messages: fc.array(message, { maxLength: 25, size: 'max' }),
  batchSize: fc.integer({ min: 1, max: 30 }),
  passedMs: fc.constantFrom(0, 40, 60, 100),
  ending: fc.constantFrom('nothing', 'nothing', 'checkpoint', 'restart', 'crash'),
  next: fc.record({
    strategy: fc.constantFrom(...STRATEGY_NAMES),
    memoryBytes: fc.constantFrom(1, 12_000, 2 ** 26, 2 ** 26),
  }),
})
const scenario = fc.record({
  match: fc.constantFrom<ModelMatch>('row', 'row', 'key', ['src']),
  rounds: fc.array(round, { minLength: 3, maxLength: 8, size: 'max' }),
})

/** Holds a table to the model. With no strategy given, each restart takes another. */
async function holdToModel({ match, rounds }: any, strategy: StrategyName | undefined, hasTtl: boolean) {
  const model = new Model(match, hasTtl ? { ms: TTL_MS, isPerKey: strategy === 'LEGACY' } : undefined)
  const [root, topic, clock] = [scratchDir({ inMemory: true }), new MemoryTopic(), manualClock()]
  // No tick comes, so rows expire only as their keys change, which is all that the model knows of.
  clock.sleep = (_, signal) => new Promise((_resolve, reject) => signal?.addEventListener('abort', reject))
  const emitted: unknown[] = []
  const replica = new Map<string, string>()
  let dir = join(root, 'first')
  const open = async (next: any): Promise<Table> => {
    const table = await openTable(dir, {
      ...next,
      strategy: strategy ?? next.strategy,
      match,
      clock,
      ttlMs: hasTtl ? TTL_MS : undefined,
    })
    table.shard.release(Number.POSITIVE_INFINITY)
    table.materializer.onEmit = (op, view, start, end) =>
      emitted.push({ op, data: JSON.parse(sliceOf(view, start, end).toString()) })
    table.recordNetChanges()
    table.shard.log.commits$.subscribe(({ changes }) => {
      for (const { key, previous, row } of readNetChanges(changes)) {
        expect(previous?.toString()).toBe(replica.get(key.toString('hex')))
        if (row) replica.set(key.toString('hex'), row.toString())
        else replica.delete(key.toString('hex'))
      }
    })
    return table
  }
  const send = (op: string, data: unknown) => {
    model.apply(op, data, clock.timeMs)
    topic.send(change(op, data))
  }

  let table = await open(rounds[0].next)
  try {
    for (const [i, { messages, batchSize, passedMs, ending, next }] of rounds.entries()) {
      clock.timeMs += passedMs
      topic.batchSize = batchSize
      for (const { op, row, live } of messages) {
        const rows = [...model.histories.values()].flat()
        send(op, op.startsWith('-') && live !== null && rows.length > 0 ? rows[live % rows.length].row : row)
      }
      await feed(table, topic)
      if (ending === 'checkpoint') await table.shard.checkpoint()
      if (ending !== 'restart' && ending !== 'crash') continue
      const old = dir
      if (ending === 'crash') dir = join(root, String(i))
      if (ending === 'crash') copyAsIfKilled(old, dir)
      await table.shard.close()
      table = await open(next)
    }
    expect(emitted).toEqual(model.emitted)
    expect(await rowsOf(table)).toEqual(model.table)
    expect([...replica].sort().map(([, json]) => JSON.parse(json))).toEqual(model.table)
    const { unmatched, expired, liveRows } = model
    expect(table.counters.value).toMatchObject({
      unmatchedRetractions: unmatched,
      expiredRows: expired,
      liveRows,
      rows: model.table.length,
    })

    while (model.liveRows > 0) send('-D', [...model.histories.values()][0].at(-1)!.row)
    await feed(table, topic)
    expect(emitted).toEqual(model.emitted)
    expect(await recordCounts(table)).toEqual({})
  } finally {
    await table.shard.close()
    rmSync(root, { recursive: true })
  }
}

const RUNS = { seed: 7, numRuns: Number(process.env.UPSINK_TEST_RUNS ?? 15) }

describe.each(STRATEGY_NAMES)('%s', (strategy) => {
  test.each([false, true])('equals the model through checkpoints, restarts and tiny budgets (ttl: %s)', (hasTtl) =>
    fc.assert(
      fc.asyncProperty(scenario, (given) => holdToModel(given, strategy, hasTtl)),
      RUNS,
    ),
  )
})

test('equals the model when each restart takes any other strategy', () =>
  fc.assert(
    fc.asyncProperty(scenario, (given) => holdToModel(given, undefined, false)),
    { ...RUNS, numRuns: 3 * RUNS.numRuns },
  ))
