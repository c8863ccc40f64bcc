import type { TableShape } from '../changelog/columns.ts'
import { stringifyValue } from '../changelog/values.ts'
import type { TableRow } from '../outbox/host.ts'
import type { ScanRange } from '../pipeline/table-reader.ts'
import { explainKey, isBlank } from '../service/explain.ts'
import { keyFactsOf } from '../service/key-values.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { Shards } from '../service/shards.ts'
import type { SinkRunner } from '../service/sink-runner.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import type { Calls, Questions, RowQuery, Streams } from './calls.ts'
import type { ChangePlace } from './change-log.ts'
import { moving } from './dispatcher.ts'
import { interleave } from './interleave.ts'
import { filterPages, limitPages, mergePages, type Pages } from './merge-pages.ts'
import { type Need, needOf, servingShard } from './serving-shard.ts'

/** How this process applies a text filter to a sink. */
export interface RowSearch {
  /** The passing rows of all shards that are served here, if there is a better way to them than a scan. */
  localPages(range: ScanRange, where: string): Pages<TableRow> | undefined
  scanFilter(range: ScanRange, where: string, shape: TableShape): Promise<ScanFilter>
}

export interface ScanFilter {
  /** The part of the range that can hold a passing row. */
  readonly range: ScanRange
  passes(key: Buffer, row: Buffer): boolean
}

type Answerers = {
  [Name in keyof Questions]: (shard: LocalShard, given: Questions[Name][0]) => Promise<Questions[Name][1]>
}
type Streamers = {
  [Name in keyof Streams]: (
    shards: LocalShard[],
    given: Streams[Name][0],
    signal?: AbortSignal,
  ) => AsyncIterable<Streams[Name][1]>
}

/** Answers calls from the shards in this process, and only while they stay its own. */
export class LocalCalls implements Calls {
  readonly #sink: string
  readonly #shards: Shards
  readonly #search: RowSearch

  constructor(sink: string, shards: Shards, search: RowSearch) {
    this.#sink = sink
    this.#shards = shards
    this.#search = search
  }

  readonly #answerers: Answerers = {
    keyFacts: async ({ table }) => keyFactsOf(table.catalog),
    get: (shard, { key, asOfMs }) => (asOfMs === undefined ? shard.reader.get(key) : shard.history.get(key, asOfMs)),
    size: (shard) => shard.size(),
    explain: async (shard, { key, limit }) => {
      const explanation = await explainKey(shard.trustedTable, key, limit)
      return { json: stringifyValue(explanation), isBlank: isBlank(explanation) }
    },
    delivered: (shard, destination) => this.#runnerOf(shard).delivered(destination),
    setPaused: async (shard, { destination, isPaused }) => {
      const runner = this.#runnerOf(shard)
      if (destination === undefined) await runner.setPaused(isPaused)
      else await (await runner.outbox())[isPaused ? 'pause' : 'resume'](destination)
    },
    skip: async (shard, position) => {
      const runner = this.#runnerOf(shard)
      const stoppedAt = runner.pipeline.badMessage$.value?.position
      if (stoppedAt === position) runner.skip(position)
      return stoppedAt
    },
    clearDeadLetters: ({ table }, upToNumber) => table.deadLetters.clear(upToNumber),
    resync: async (shard, destination) => (await this.#runnerOf(shard).outbox()).resync(destination),
    rewriteSegments: (shard) => shard.history.rewrite(),
  }

  readonly #streamers: Streamers = {
    rows: (shards, query) => limitPages(this.#rows(shards, query), query.limit),
    diff: (shards, query) => mergePages(shards.map(({ history }) => history.diff(query, query.sinceMs, query.untilMs))),
    changes: (shards, places, signal = new AbortController().signal) =>
      interleave((leaving) => shards.map((shard) => commitsAfter(places[shard.index], shard, leaving)), signal),
    deadLetters: ([{ table }]) => table.deadLetters.list(),
    verify: ([shard], destination) => this.#verify(this.#runnerOf(shard), destination),
  }

  async *#rows(shards: LocalShard[], { where, asOfMs, ...range }: RowQuery): Pages<TableRow> {
    if (where === undefined) return yield* mergePages(shards.map((shard) => shard.pages(range, asOfMs)))
    const bounds = { from: range.from, to: range.to }
    const found = asOfMs === undefined ? this.#search.localPages(bounds, where) : undefined
    if (found) {
      const wanted = new Set(shards.map(({ index }) => index))
      return yield* filterPages(found, ({ key }) => wanted.has(this.#shards.shardOf(key)))
    }
    const shape = shards.map(({ table }) => table.catalog.shape).find(Boolean)
    if (!shape) return
    const { range: narrowed, passes } = await this.#search.scanFilter(bounds, where, shape)
    yield* filterPages(this.#rows(shards, { ...narrowed, asOfMs }), ({ key, row }) => passes(key, row))
  }

  async *#verify(runner: SinkRunner, destination: string): ReturnType<Streamers['verify']> {
    try {
      yield* (await runner.outbox()).verify(destination)
    } catch (error) {
      throw (hasCode(error, 'STOPPED') && runner.error$.value) || error
    }
  }

  #runnerOf(shard: LocalShard): SinkRunner {
    const runner = this.#shards.runners.find(({ local }) => local === shard)
    if (!runner) throw moving(this.#sink, shard.index)
    return runner
  }

  #take(need: Need, index: number): LocalShard {
    const shard = servingShard(this.#shards, need, index)
    if (!shard) throw moving(this.#sink, index)
    return shard
  }

  /** Whatever came of a call, it does not count if its shard went meanwhile: a new owner may know better. */
  #checkStillHere(need: Need, shard: LocalShard): void {
    if (servingShard(this.#shards, need, shard.index) !== shard) throw moving(this.#sink, shard.index)
  }

  async ask<Name extends keyof Questions>(
    name: Name,
    index: number,
    given: Questions[Name][0],
  ): Promise<Questions[Name][1]> {
    if (!Object.hasOwn(this.#answerers, name)) throw unknownCall(name)
    const need = needOf(name, given)
    const shard = this.#take(need, index)
    try {
      return await this.#answerers[name](shard, given)
    } finally {
      this.#checkStillHere(need, shard)
    }
  }

  async *stream<Name extends keyof Streams>(
    name: Name,
    indexes: readonly number[],
    given: Streams[Name][0],
    signal?: AbortSignal,
  ): AsyncIterable<Streams[Name][1]> {
    if (!Object.hasOwn(this.#streamers, name)) throw unknownCall(name)
    const need = needOf(name, given)
    const shards = indexes.map((index) => this.#take(need, index))
    try {
      for await (const item of this.#streamers[name](shards, given, signal)) {
        for (const shard of shards) this.#checkStillHere(need, shard)
        yield item
      }
    } finally {
      for (const shard of shards) this.#checkStillHere(need, shard)
    }
  }
}

async function* commitsAfter(
  place: ChangePlace | undefined,
  { index, changeLog }: LocalShard,
  signal: AbortSignal,
): ReturnType<Streamers['changes']> {
  for await (const commit of changeLog.follow(place, signal)) yield { ...commit, shard: index }
}

function unknownCall(name: string): UpsinkError {
  return new UpsinkError('CONFIG', `This instance does not know the call ${name}; it runs another release.`)
}
