import { join } from 'node:path'
import { setImmediate, setTimeout } from 'node:timers/promises'
import { createFormat } from '../../../connectors/formats/index.ts'
import type { SourcePartitioning } from '../../../src/cluster/routing/sharding.ts'
import { provenanceAt } from '../../../src/materializer/provenance.ts'
import { provenanceStart, rowEnd, rowStart } from '../../../src/materializer/row-entry.ts'
import { Pipeline } from '../../../src/pipeline/pipeline.ts'
import type { Positions, Source } from '../../../src/pipeline/source.ts'
import type { Table } from '../../../src/pipeline/table.ts'
import { LargeEdits } from '../../../src/state/large-edits.ts'
import { Space, wholeSpace } from '../../../src/state/spaces.ts'
import { viewOf } from '../../../src/support/bytes.ts'
import { MemoryTopic, type Sent } from '../../support/memory-source.ts'
import { scratchDir, toArray } from '../../support/scratch.ts'
import { openTable, recordCounts, rowsOf, type TableOptions } from '../../support/tables.ts'

export interface SetOptions extends TableOptions {
  format?: string
  partitioning?: SourcePartitioning
  /** Chooses delays, the sizes of batches, and the commits that a crash cuts off. Without it there are none. */
  below?: (bound: number) => number
}

interface Running {
  table: Table
  pipeline: Pipeline
  /** Gives what ended it early. */
  ended: Promise<unknown>
}

/** A sink's shards in one process, with topics in memory. A commit and its routed records succeed or fail together. */
export class ShardSet {
  readonly sources: MemoryTopic[]
  readonly routed: MemoryTopic[]
  readonly shards: Running[] = []
  crashCount = 0
  readonly #options: SetOptions
  readonly #dir = scratchDir({ inMemory: true })
  #crashesLeft = 0

  constructor(shardCount: number, options: SetOptions = {}) {
    this.#options = options
    this.sources = Array.from({ length: shardCount }, () => new MemoryTopic())
    this.routed = this.sources.map(() => new MemoryTopic())
  }

  get tables() {
    return this.shards.map(({ table }) => table)
  }

  send(...all: Sent[]) {
    for (const sent of all) this.sources[(sent.partition ?? 0) % this.sources.length].send(sent)
    return this
  }

  async start() {
    for (const shard of this.sources.keys()) await this.#open(shard)
    return this
  }

  async #open(shard: number) {
    const { format = 'debezium-json', partitioning, below, ...options } = this.#options
    const sharding = { shard, shardCount: this.sources.length, partitioning }
    const table = await openTable(join(this.#dir, String(shard)), { ...options, sharding })
    let last = Promise.resolve(Buffer.alloc(1))
    table.shard.lead({
      largeEdits: new LargeEdits(2 ** 30),
      beforeSeal: () => undefined,
      commit: () => {
        const records = table.router?.take() ?? []
        last = last.then(async (bookmark) => {
          await this.#delay()
          if (this.#crashesLeft > 0 && below?.(12) === 0) {
            this.#crashesLeft--
            throw new Error('crashed')
          }
          for (const { shard: target, value } of records) this.routed[target].send({ value })
          return bookmark
        })
        return last
      },
    })
    const [source, routed] = [this.#read(this.sources[shard], 'source'), this.#read(this.routed[shard], 'routed')]
    const pipeline = new Pipeline(table, source, await createFormat({ format }, { log: table.log }), routed)
    this.shards[shard] = { table, pipeline, ended: pipeline.run().catch((error) => error) }
  }

  async #delay() {
    const choice = this.#options.below?.(16) ?? 2
    await (choice < 2 ? setTimeout(1 + 6 * choice) : setImmediate())
  }

  /** Keeps the topic's position under a name of its own, and never keeps a commit waiting for more. */
  #read(topic: MemoryTopic, name: string): Source {
    const source = topic.source()
    const own = (positions: Positions) => ({ read: positions[name] })
    return {
      ...source,
      open: (start, signal) => source.open({ ...start, positions: own(start.positions) }, signal),
      next: async () => {
        await this.#delay()
        if (this.#options.below) topic.batchSize = 1 + this.#options.below(name === 'source' ? 30 : 4)
        const batch = (await source.next())!
        return { ...batch, positionsAfter: (count) => ({ [name]: batch.positionsAfter(count).read }) }
      },
      markEnd: async () => {
        const covers = await source.markEnd()
        return (positions) => covers(own(positions))
      },
      lag: (positions) => Math.min(source.lag(own(positions))!, 1 / 16),
    }
  }

  /** Waits for the whole sink, through at most this many crashes. */
  async caughtUp(mostCrashes = 0) {
    this.#crashesLeft = mostCrashes
    for (;;) {
      const crashed = Promise.race(this.shards.map(({ ended }, shard) => ended.then((error) => ({ shard, error }))))
      const waiting = this.#waitForAll()
      const first = await Promise.race([
        crashed,
        waiting.catch((error) => (/crashed/.test(error) ? crashed : Promise.reject(error))),
      ])
      if (!first) break
      if (!/crashed/.test(String(first.error))) throw first.error
      this.crashCount++
      await this.shards[first.shard].table.shard.close()
      await this.#open(first.shard)
    }
    return this
  }

  async #waitForAll() {
    const pipelines = this.shards.map(({ pipeline }) => pipeline)
    await Promise.all(pipelines.map((pipeline) => pipeline.caughtUp({ isEnding: true })))
    await Promise.all(pipelines.map((pipeline) => pipeline.caughtUpWithRouted()))
    // Only a quiet sink can be looked at without a crash in between.
    this.#crashesLeft = 0
    await Promise.all(this.tables.map(({ shard }) => shard.commit()))
  }

  async rows() {
    const rows = (await Promise.all(this.tables.map(rowsOf))).flat()
    return rows.sort((a, b) => a.id - b.id)
  }

  /** Each key's live rows with where they came from, the counters' totals, and the dead letters. */
  async contents() {
    const histories: Record<string, unknown[]> = {}
    const counters: Record<string, number> = {}
    const letters: unknown[] = []
    for (const table of this.tables) {
      const { catalog, materializer } = table
      const { head } = materializer.histories
      const note = () => {
        histories[head.key.written().toString('hex')] = materializer.histories.entries().map(({ entry }) => {
          const view = viewOf(entry)
          const { partitionId, tableId, ...rest } = provenanceAt(view, provenanceStart(view, 0))
          const row = entry.toString('utf8', rowStart(view, 0), rowEnd(view, 0))
          return { row, ...catalog.partition(partitionId), table: catalog.tableName(tableId), ...rest }
        })
      }
      await toArray(table.shard.visit(wholeSpace(Space.history), head, note))
      for (const [name, count] of Object.entries(table.counters.value)) counters[name] = (counters[name] ?? 0) + count
      for await (const { position, cause, value } of table.deadLetters.list()) letters.push({ position, cause, value })
    }
    return { histories, counters, letters }
  }

  async recordCount(space: number) {
    const counts = await Promise.all(this.tables.map(recordCounts))
    return counts.reduce((sum, bySpace) => sum + (bySpace[space] ?? 0), 0)
  }

  async close() {
    for (const { pipeline } of this.shards) pipeline.stop()
    for (const { ended, table } of this.shards.splice(0)) await ended.then(() => table.shard.close())
  }
}

/** Runs the messages through a set of shards, and gives what `look` finds in it. */
export async function through<T>(
  shardCount: number,
  sent: Sent[],
  options: SetOptions,
  look: (set: ShardSet) => T | Promise<T>,
) {
  const set = await new ShardSet(shardCount, options).send(...sent).start()
  try {
    return await look(await set.caughtUp(3))
  } finally {
    await set.close()
  }
}
