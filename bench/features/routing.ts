// What it costs to spread a sink over shards: the same messages through one table, and through four that route to each other.

import { createFormat } from '../../connectors/formats/index.ts'
import { Pipeline } from '../../src/pipeline/pipeline.ts'
import type { Table } from '../../src/pipeline/table.ts'
import { MemoryLog } from '../../src/testing/memory-log.ts'
import { SHAPES } from '../shapes.ts'
import { SPELLINGS } from '../spellings.ts'
import { Changelog, WORKLOADS } from '../workloads.ts'
import type { Figure } from './figure.ts'
import { bestRates, Fetches, log, RATE_UNIT, rateOf, withTables } from './pipelines.ts'

const MESSAGES = 1_000_000
const SHARDS = 4
const NO_KEY = Buffer.alloc(0)

/** Hands each commit's records straight to their shards, so that only the routing is timed. */
async function runShards(tables: readonly Table[], partitions: readonly Fetches[]): Promise<void> {
  const routed = tables.map(() => Object.assign(new MemoryLog('routed'), { batchSize: 4 }))
  const pipelines: Pipeline[] = []
  for (const [shard, table] of tables.entries()) {
    table.shard.log.durable$.subscribe(() => {
      for (const { shard: owner, value } of table.router?.take() ?? []) routed[owner].send({ value })
    })
    const format = await createFormat({ format: 'debezium-json' }, { log })
    pipelines.push(new Pipeline(table, partitions[shard].source(), format, routed[shard].source()))
  }
  const running = Promise.all(pipelines.map((pipeline) => pipeline.run()))
  await Promise.all(pipelines.map((pipeline) => pipeline.caughtUp({ isEnding: true })))
  await Promise.all(pipelines.map((pipeline) => pipeline.caughtUpWithRouted()))
  for (const pipeline of pipelines) pipeline.stop()
  await running
}

function trialOf(shardCount: number, messageCount: number): () => Promise<number> {
  const partitions = Array.from({ length: shardCount }, (_, partition) => new Fetches(partition))
  const changelog = new Changelog(WORKLOADS.cdc, SHAPES.orders, 1)
  const writer = SPELLINGS.debezium.writer(SHAPES.orders)
  for (const event of changelog.events(messageCount))
    partitions[event.id % shardCount].add(NO_KEY, Buffer.from(writer.value(event, 0)))
  const rowCount = [...changelog.table()].length
  const settings = partitions.map((_, shard) => ({
    key: ['id'],
    match: 'row' as const,
    sharding: { shard, shardCount },
  }))
  return () =>
    withTables(settings, async (tables) => {
      const rate = await rateOf(messageCount, () => runShards(tables, partitions))
      if (tables.reduce((sum, { counters }) => sum + counters.value.liveRows, 0) !== rowCount)
        throw new Error(`${shardCount} shards gave a wrong table`)
      return rate
    })
}

export async function run({ scale }: { scale: number }): Promise<Figure[]> {
  const [value, lone] = await bestRates(trialOf(SHARDS, MESSAGES * scale), trialOf(1, MESSAGES * scale))
  return [{ name: `${SHARDS} shards`, value, unit: RATE_UNIT, peer: { name: 'one shard', value: lone } }]
}
