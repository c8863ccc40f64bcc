import { pino } from 'pino'
import { createFormat } from '../../connectors/formats/index.ts'
import { Pipeline } from '../../src/pipeline/pipeline.ts'
import { type SinkSettings, Table } from '../../src/pipeline/table.ts'
import { TableReader } from '../../src/pipeline/table-reader.ts'
import { MemoryBudget } from '../../src/state/memory-budget.ts'
import { type Clock, systemClock } from '../../src/support/clock.ts'
import type { StrategyName } from '../../strategies/index.ts'
import type { MemoryTopic } from './memory-source.ts'
import { toArray } from './scratch.ts'

export interface TableOptions extends Partial<Omit<SinkSettings, 'strategy'>> {
  strategy?: StrategyName
  memoryBytes?: number
  clock?: Clock
  logs?: any[]
}

export function logInto(lines: any[] = []) {
  return pino({}, { write: (line) => void lines.push(JSON.parse(line)) })
}

/** ADAPTIVE's thresholds are low here, so that short histories cross them. */
export function openTable(dir: string, options: TableOptions = {}) {
  const { strategy = 'ADAPTIVE', memoryBytes = 2 ** 26, clock = systemClock, logs, ...given } = options
  const settings: SinkSettings = {
    key: ['id'],
    match: undefined,
    columns: {},
    ttlMs: undefined,
    onError: 'stop',
    floodCount: 1000,
    strategy: { type: strategy, high: 5, low: 3 },
    ...given,
  }
  return Table.open({ sink: 'orders', dir, budget: new MemoryBudget(memoryBytes, 1), clock }, settings, logInto(logs))
}

export async function pipelineOf(table: Table, topic: MemoryTopic, format = 'changelog-json', ends = true) {
  return new Pipeline(table, topic.source({ isFinite: ends }), await createFormat({ format }, { log: table.log }))
}

/** Reads what the topic holds into the table, and rejects at a bad message. */
export async function feed(table: Table, topic: MemoryTopic, format?: string) {
  const pipeline = await pipelineOf(table, topic, format)
  pipeline.badMessage$.subscribe((error) => error && pipeline.stop(error))
  await pipeline.run()
}

export async function rowsOf(table: Table) {
  return (await toArray(new TableReader(table).pages())).flat().map(({ row }) => JSON.parse(row.toString()))
}

/** How many records of each space the state holds. */
export async function recordCounts(table: Table) {
  const counts: Record<number, number> = {}
  const slot = table.shard.slot()
  const count = () => {
    counts[slot.key.bytes[0]] = (counts[slot.key.bytes[0]] ?? 0) + 1
  }
  await toArray(table.shard.visit({ gte: Buffer.of(2), lt: Buffer.of(0xff) }, slot, count))
  return counts
}

/** A clock that moves only when told to. Its sleeps are short and real. */
export function manualClock(startMs = 1_000_000) {
  const clock = {
    timeMs: startMs,
    nowMs: () => clock.timeMs,
    sleep: (_: number, signal?: AbortSignal) => systemClock.sleep(2, signal),
  }
  return clock
}
