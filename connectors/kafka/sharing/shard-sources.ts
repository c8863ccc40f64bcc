import { setTimeout as sleep } from 'node:timers/promises'
import type { Positions } from '../../../src/pipeline/source.ts'
import { messageOf } from '../../../src/support/errors.ts'
import { Cluster } from '../client/cluster.ts'
import { Refusal } from '../client/errors.ts'
import { leaderOf } from '../client/metadata.ts'
import { briefly } from '../client/retry.ts'
import { positionOf } from '../reading/positions.ts'
import type { SubscriptionTerms } from '../reading/subscription.ts'
import { TopicReader, type TopicSource } from '../reading/topic-reader.ts'
import { checkSharedRebuild } from './setup.ts'
import type { SharedSink } from './shard-topics.ts'

const PURGE_EVERY_MS = 5000
const PURGE_TIMEOUT_MS = 30_000

/** The shard that reads a partition of the source. A row's add and its retraction must meet there, so it never changes. */
export function readerOf({ hasOneReader }: SharedSink, partition: number, shardCount: number): number {
  return hasOneReader ? 0 : partition % shardCount
}

function sourceOver(
  shared: SharedSink,
  reader: TopicReader,
  committed: (positions: Positions) => void,
  close?: () => Promise<void>,
): TopicSource {
  return {
    checkRebuild: ({ acceptCutSource }, signal) => checkSharedRebuild(shared, acceptCutSource, signal),
    open: async ({ positions }, signal) => reader.open(positions, signal),
    next: () => reader.next(),
    markEnd: () => reader.markEnd(),
    lag: (positions) => reader.lag(positions),
    get missingTopics() {
      return reader.missingTopics
    },
    committed,
    async close() {
      reader.stop()
      await close?.()
    },
  }
}

/** One shard's partitions of the sink's source. */
export function shardSource(
  shared: SharedSink,
  shard: number,
  shardCount: number,
  committed: (positions: Positions) => void,
  terms?: SubscriptionTerms,
): TopicSource {
  const reads = (partition: number): boolean => readerOf(shared, partition, shardCount) === shard
  return sourceOver(shared, new TopicReader({ ...shared, ...terms, reads }), committed)
}

/** Reads a shard's partition of one of the cluster's own topics, up to all that any writer has committed. */
export function shardReader(shared: SharedSink, topic: string, shard: number): TopicReader {
  const reads = (partition: number): boolean => partition === shard
  return new TopicReader({ ...shared, topics: [topic], reads, awaitsOpenTransactions: true })
}

/** One shard's partition of the repartition topic, which is purged as far as the shard has committed. */
export function routedSource(shared: SharedSink, topic: string, shard: number): TopicSource {
  const reader = shardReader(shared, topic, shard)
  const purger = new Purger(shared, topic, shard, reader.stopped)
  return sourceOver(
    shared,
    reader,
    (positions) => purger.offer(positions),
    () => purger.close(),
  )
}

class Purger {
  readonly #shared: SharedSink
  readonly #cluster: Cluster
  readonly #origin: { readonly topic: string; readonly partition: number }
  readonly #signal: AbortSignal
  #consumed = 0
  #purged = 0
  #isRunning = false
  #hasWarned = false

  constructor(shared: SharedSink, topic: string, partition: number, signal: AbortSignal) {
    this.#shared = shared
    this.#cluster = new Cluster(shared.access)
    this.#origin = { topic, partition }
    this.#signal = signal
  }

  offer(positions: Positions): void {
    this.#consumed = positionOf(positions, this.#origin)?.offset ?? 0
    if (!this.#isRunning) void this.#run()
  }

  async close(): Promise<void> {
    await briefly(this.#purge())
    this.#cluster.close()
  }

  async #run(): Promise<void> {
    this.#isRunning = true
    while (this.#purged < this.#consumed && !this.#signal.aborted) {
      await sleep(PURGE_EVERY_MS, undefined, { signal: this.#signal })
        .then(() => this.#purge())
        .catch((error) => this.#note(error))
    }
    this.#isRunning = false
  }

  async #purge(): Promise<void> {
    const offset = this.#consumed
    if (offset <= this.#purged) return
    const { topic, partition } = this.#origin
    const link = await this.#cluster.link(leaderOf((await this.#cluster.partitions([topic]))[partition]))
    await link.call(
      'DeleteRecords',
      { topics: [{ topic, partitions: [{ partition, offset }] }], timeout: PURGE_TIMEOUT_MS },
      `the topic ${topic}`,
    )
    this.#purged = offset
  }

  #note(error: unknown): void {
    const isNews = error instanceof Refusal && !this.#hasWarned
    this.#shared.log[isNews ? 'warn' : 'debug']({ cause: messageOf(error) }, 'cannot purge the repartition topic')
    this.#hasWarned ||= isNews
  }
}
