import type { Logger } from 'pino'
import type { Partition } from '../../../src/changelog/message.ts'
import type { Positions } from '../../../src/pipeline/source.ts'
import { rebuildAdvice, UpsinkError } from '../../../src/support/errors.ts'
import { groupBy } from '../client/calls.ts'
import type { Cluster } from '../client/cluster.ts'
import { describePartition, isOtherTopic, type Placement, type TopicLayout } from '../client/metadata.ts'
import { NO_TOPIC_ID } from '../client/wire.ts'
import { describeLayouts } from './layout-watch.ts'
import { listPositions, type Position, positionAt, positionOf } from './positions.ts'
import type { Prefetch } from './prefetch.ts'

const WARN_EVERY_MS = 60_000

/** How far one partition has been fetched, which is ahead of what the state has stored. */
export interface Cursor {
  readonly origin: Partition
  /** Where this run began. */
  readonly first: Position
  placement: Placement
  next: Position
  /** The end for a read_committed reader, as last seen. Undefined until a fetch has borne out a stored position. */
  stableOffset: number | undefined
}

/** What only some readers need. */
export interface SubscriptionTerms {
  /** Whether the end lies past open transactions, since others that have committed may lie behind them. */
  readonly awaitsOpenTransactions?: boolean
  /** Comes before any new partition is read, and may refuse it. */
  readonly checkPartitionCount?: (topic: string, count: number) => Promise<void>
}

export interface SubscriptionOptions extends SubscriptionTerms {
  readonly cluster: Cluster
  readonly sink: string
  readonly topics: readonly string[]
  readonly reads: (partition: number) => boolean
  readonly stored: Positions
  readonly prefetch: Prefetch
  readonly log: Logger
}

/** The partitions of a source's topics, kept in step with the cluster. */
export class Subscription {
  /** What the last survey found, as `describeLayouts` has it. */
  surveyed = ''
  /** By topic and then by number, for the topics that have been seen. The partitions that others read are holes. */
  readonly #cursors = new Map<string, Cursor[]>()
  /** The id of each topic that this state has read. */
  readonly #topicIds = new Map<string, string>()
  /** The ends of the topics that were first seen in this run, at that time. */
  readonly #firstEnds = new Map<string, Map<Partition, number>>()
  readonly #options: SubscriptionOptions
  #missing: readonly string[] = []
  #readsNothing = false
  #warnAtMs = 0

  constructor(options: SubscriptionOptions) {
    this.#options = options
    for (const [topic, [first]] of groupBy(listPositions(options.stored, options.topics), (one) => one.topic)) {
      this.#topicIds.set(topic, first.topicId)
    }
  }

  get cursors(): Cursor[] {
    return [...this.#cursors.values()].flat()
  }

  get topics(): readonly string[] {
    return this.#options.topics
  }

  get missingTopics(): readonly string[] {
    return this.#missing
  }

  /** Looks at the cluster once. Calls may overlap. */
  async survey(): Promise<void> {
    const { cluster, topics, reads, checkPartitionCount } = this.#options
    const metadata = await cluster.metadata(topics)
    const found = metadata.topics
    for (const { name, partitions } of found.values()) await checkPartitionCount?.(name, partitions.length)
    this.#noteMissing(topics.filter((topic) => !found.has(topic)))
    const layouts = Array.from(found.values(), (layout) => ({
      ...layout,
      partitions: layout.partitions.filter(({ partition }) => reads(partition)),
    }))
    this.#readsNothing = layouts.length > 0 && layouts.every(({ partitions }) => partitions.length === 0)
    this.surveyed = describeLayouts(metadata, topics)
    for (const layout of layouts) if (this.#topicIds.has(layout.name)) this.#follow(layout, [])
    await Promise.all(layouts.filter(({ name }) => !this.#topicIds.has(name)).map((layout) => this.#adopt(layout)))
  }

  /** One attempt at the source's `markEnd`. A topic that has never existed counts with what it holds when it appears. */
  async markEnd(): Promise<(positions: Positions) => boolean> {
    await this.survey()
    const awaited = this.#missing
    const gone = awaited.find((topic) => this.#topicIds.has(topic))
    if (gone) throw new Error(`the topic ${gone} no longer exists`)
    const cursors = this.cursors
    const unproven = cursors.find(({ stableOffset }) => stableOffset === undefined)
    if (unproven) throw new Error(`${describePartition(unproven.origin)} has not answered a fetch yet`)
    const ends = await this.#options.cluster.offsets(
      cursors.map(({ placement }) => placement),
      this.#options.awaitsOpenTransactions ? 'end' : 'stable',
    )
    for (const [i, cursor] of cursors.entries()) cursor.stableOffset = Math.max(cursor.stableOffset ?? 0, ends[i])
    return (positions) => {
      const covers = (partition: Partition, end: number): boolean =>
        (positionOf(positions, partition)?.offset ?? -1) >= end
      return (
        cursors.every(({ origin }, i) => covers(origin, ends[i])) &&
        awaited.every((topic) => {
          const firstEnds = this.#firstEnds.get(topic)
          return firstEnds && [...firstEnds].every(([partition, end]) => covers(partition, end))
        })
      )
    }
  }

  lag(positions: Positions): number | undefined {
    let lag = this.#readsNothing ? 0 : undefined
    for (const { origin, first, stableOffset } of this.cursors) {
      if (stableOffset === undefined) return undefined
      lag = (lag ?? 0) + Math.max(0, stableOffset - (positionOf(positions, origin) ?? first).offset)
    }
    return lag
  }

  /** Starts a topic that this state has never read at its log's start. */
  async #adopt(layout: TopicLayout): Promise<void> {
    const { cluster, log } = this.#options
    const { name, id, partitions } = layout
    const [starts, ends] = await Promise.all([
      cluster.offsets(partitions, 'start'),
      cluster.offsets(partitions, 'stable'),
    ])
    if (this.#topicIds.has(name)) return
    if (starts.some((start) => start > 0)) {
      log.warn({ topic: name }, 'the topic has lost its oldest messages, so the table may lack rows that they held')
    }
    this.#topicIds.set(name, id)
    this.#firstEnds.set(name, new Map(partitions.map((partition, i) => [partition, ends[i]])))
    for (const [i, cursor] of this.#follow(layout, starts).flat().entries()) cursor.stableOffset = ends[i]
  }

  #follow({ name, id, partitions }: TopicLayout, starts: readonly number[]): Cursor[] {
    const { sink, stored, prefetch } = this.#options
    const knownId = this.#topicIds.get(name) ?? id
    if (isOtherTopic(id, knownId)) {
      const cause = `The topic ${name} was deleted and created again: its id is ${id}, and this sink has read ${knownId}`
      throw new UpsinkError('SOURCE', `${cause}. ${rebuildAdvice(sink)}`)
    }
    if (id !== NO_TOPIC_ID) this.#topicIds.set(name, id)
    const cursors = this.#cursors.get(name) ?? []
    this.#cursors.set(name, cursors)
    for (const [i, placement] of partitions.entries()) {
      const { partition } = placement
      if (cursors[partition]) {
        cursors[partition].placement = placement
        continue
      }
      const origin = { topic: name, partition }
      const resumed = positionOf(stored, origin)
      const first = resumed ?? positionAt(starts[i] ?? 0, -1, id)
      cursors[partition] = { origin, first, placement, next: first, stableOffset: resumed ? undefined : first.offset }
      if (!resumed)
        prefetch.add({ origin, fromOffset: first.offset, batches: [], codecs: [], end: first, sizeBytes: 0 })
    }
    return cursors
  }

  #noteMissing(missing: readonly string[]): void {
    const isNews = missing.some((topic) => !this.#missing.includes(topic))
    this.#missing = missing
    for (const cursor of missing.flatMap((topic) => this.#cursors.get(topic) ?? [])) {
      cursor.placement = { ...cursor.placement, leader: undefined }
    }
    if (missing.length === 0 || (!isNews && performance.now() < this.#warnAtMs)) return
    this.#warnAtMs = performance.now() + WARN_EVERY_MS
    this.#options.log.warn({ topics: missing }, 'waiting for topics that do not exist')
  }
}
