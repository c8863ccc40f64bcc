import { randomUUID } from 'node:crypto'
import type { Logger } from 'pino'
import type { MessageBatch, Positions, SourceStart } from '../../src/pipeline/source.ts'
import { hasCode, rebuildAdvice, UpsinkError } from '../../src/support/errors.ts'
import { Cluster } from './client/cluster.ts'
import { withCode } from './client/errors.ts'
import { Access } from './client/link.ts'
import { describePartition } from './client/metadata.ts'
import { briefly } from './client/retry.ts'
import type { KafkaConnection } from './config.ts'
import { refuseCutTopics } from './reading/cut-topics.ts'
import { type GroupOffset, Membership } from './reading/membership.ts'
import { Mirror } from './reading/mirror.ts'
import { positionOf } from './reading/positions.ts'
import { TopicReader, type TopicSource } from './reading/topic-reader.ts'

export interface KafkaSourceOptions {
  readonly connection: KafkaConnection
  /** The sink's own consumer group. */
  readonly group: string
  readonly sink: string
  readonly topics: readonly string[]
  /** How long the group waits for this instance if it falls silent. */
  readonly sessionMs?: number
  /** For a sink with a destination that keeps no marks, where only the group can tell that the state is an older copy. */
  readonly refusesOlderState?: boolean
  readonly log: Logger
}

export function createKafkaSource(options: KafkaSourceOptions): TopicSource {
  return new KafkaSource({ ...options, topics: [...new Set(options.topics)] })
}

/** A short run can end while it is still joining, which takes three seconds on a broker with default settings. */
const LAST_OFFSETS_MS = 3500

interface Opened {
  readonly membership: Membership
  readonly mirror: Mirror
}

class KafkaSource implements TopicSource {
  readonly #options: KafkaSourceOptions
  readonly #access: Access
  readonly #reader: TopicReader
  /** Outlives the reader, for the last offsets and to leave the group. */
  readonly #groups: Cluster
  #opened: Opened | undefined

  constructor(options: KafkaSourceOptions) {
    this.#options = options
    this.#access = new Access(options.connection)
    this.#reader = new TopicReader({ ...options, access: this.#access })
    this.#groups = new Cluster(this.#access)
  }

  async checkRebuild({ acceptCutSource }: { readonly acceptCutSource: boolean }, signal: AbortSignal): Promise<void> {
    const cluster = new Cluster(this.#access)
    cluster.closeOn(signal)
    // Only a rebalance tells a living owner from a dead one.
    const visitor = new Membership({ ...this.#options, cluster, stateId: `rebuild-${randomUUID()}` })
    try {
      if (await visitor.hasMembers(signal)) await visitor.join(false, signal)
      if (!acceptCutSource) await refuseCutTopics(cluster, this.#options)
    } catch (error) {
      throw withCode(error, 'SOURCE')
    } finally {
      await briefly(visitor.leave())
      cluster.close()
    }
  }

  async open(start: SourceStart, signal: AbortSignal): Promise<void> {
    const { topics, log } = this.#options
    const reader = this.#reader
    await reader.untilStopped(async () => {
      reader.open(start.positions, signal)
      const membership = new Membership({ ...this.#options, cluster: this.#groups, stateId: start.stateId })
      const mirror = new Mirror(membership, topics, log, reader.stopped)
      this.#opened = { membership, mirror }
      await this.#takeGroup(this.#opened, start)
      mirror.offer(start.positions)
    })
  }

  next(): Promise<MessageBatch> {
    return this.#reader.next()
  }

  markEnd(): Promise<(positions: Positions) => boolean> {
    return this.#reader.markEnd()
  }

  get missingTopics(): readonly string[] {
    return this.#reader.missingTopics
  }

  lag(positions: Positions): number | undefined {
    return this.#reader.lag(positions)
  }

  committed(positions: Positions): void {
    this.#opened?.mirror.offer(positions)
  }

  async close(): Promise<void> {
    this.#reader.stop()
    if (this.#opened) {
      const { mirror, membership } = this.#opened
      if (!hasCode(this.#reader.stopped.reason, 'CONFLICT')) await briefly(mirror.flush(), LAST_OFFSETS_MS)
      await briefly(membership.leave())
    }
    this.#groups.close()
  }

  async #takeGroup({ membership, mirror }: Opened, start: SourceStart): Promise<void> {
    const { stateId, positions, isRebuilt } = start
    const { group, sink, topics } = this.#options
    const { stopped } = this.#reader
    const isNew = Object.keys(positions).length === 0
    const traces = isNew ? [] : (await membership.offsets(stopped)).filter(({ topic }) => topics.includes(topic))
    if (this.#options.refusesOlderState) this.#refuseOlderState(traces, start)
    const wasOwner = traces.length > 0 && traces.every((trace) => trace.stateId === stateId)
    if (wasOwner) mirror.noteCopied(traces)
    const joined = membership.join(wasOwner, stopped)
    joined.then(() => membership.keep(stopped)).catch((error) => this.#reader.stop(error))
    // Brokers hold an empty group's first member back for seconds. The last owner need not wait: nobody has come since.
    if (!wasOwner) await joined
    if (isNew && !isRebuilt && (await membership.offsets(stopped)).length > 0) {
      const cause = `The state of ${sink} is empty, but its consumer group ${group} has offsets`
      const guess = 'the state was lost, or state.dir is wrong, or the group belongs to something else'
      throw new UpsinkError('STATE_LOST', `${cause}: ${guess}. ${rebuildAdvice(sink)}`)
    }
  }

  /** Offsets are copied only once they are durable, so the group is never ahead of the state that gave them. */
  #refuseOlderState(traces: readonly GroupOffset[], { stateId, positions }: SourceStart): void {
    const { group, sink } = this.#options
    const ahead = traces.find(
      (trace) => trace.stateId === stateId && trace.offset > (positionOf(positions, trace)?.offset ?? 0),
    )
    if (!ahead) return
    const sign = `its consumer group ${group} has read further in ${describePartition(ahead)}`
    const cause = `The state of ${sink} is an older copy: ${sign}, so its destinations may have changes that it lacks`
    throw new UpsinkError('STATE_LOST', `${cause}. ${rebuildAdvice(sink)}`)
  }
}
