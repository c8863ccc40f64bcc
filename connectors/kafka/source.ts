import { randomUUID } from 'node:crypto'
import { setMaxListeners } from 'node:events'
import type { Logger } from 'pino'
import { abortable } from '../../src/outbox/waiting.ts'
import type { MessageBatch, Positions, Source, SourceStart } from '../../src/pipeline/source.ts'
import { hasCode, rebuildAdvice, UpsinkError } from '../../src/support/errors.ts'
import { Cluster } from './client/cluster.ts'
import { withCode } from './client/errors.ts'
import { Access } from './client/link.ts'
import { describePartition } from './client/metadata.ts'
import { briefly, Outage } from './client/retry.ts'
import type { KafkaConnection } from './config.ts'
import { ACCEPT_CUT_ADVICE, Fetcher } from './reading/fetcher.ts'
import { type GroupOffset, Membership } from './reading/membership.ts'
import { Mirror } from './reading/mirror.ts'
import { positionOf } from './reading/positions.ts'
import { Prefetch } from './reading/prefetch.ts'
import { Subscription } from './reading/subscription.ts'

export interface KafkaSourceOptions {
  readonly connection: KafkaConnection
  /** The sink's own consumer group. */
  readonly group: string
  readonly sink: string
  readonly topics: readonly string[]
  /** For a sink with a destination that keeps no marks, where only the group can tell that the state is an older copy. */
  readonly refusesOlderState?: boolean
  readonly log: Logger
}

export function createKafkaSource(options: KafkaSourceOptions): Source {
  return new KafkaSource({ ...options, topics: [...new Set(options.topics)] })
}

/** A short run can end while it is still joining, which takes three seconds on a broker with default settings. */
const LAST_OFFSETS_MS = 3500

interface Opened {
  readonly subscription: Subscription
  readonly fetcher: Fetcher
  readonly membership: Membership
  readonly mirror: Mirror
}

class KafkaSource implements Source {
  readonly #options: KafkaSourceOptions
  readonly #access: Access
  /** Aborts with the error that stops the source, or with the reason of the caller's signal. */
  readonly #stop = new AbortController()
  readonly #prefetch = new Prefetch(this.#stop.signal)
  readonly #logs: Cluster
  /** Outlives `#logs`, for the last offsets and to leave the group. */
  readonly #groups: Cluster
  #opened: Opened | undefined

  constructor(options: KafkaSourceOptions) {
    this.#options = options
    this.#access = new Access(options.connection)
    this.#logs = new Cluster(this.#access)
    this.#groups = new Cluster(this.#access)
    this.#logs.closeOn(this.#stop.signal)
    setMaxListeners(0, this.#stop.signal)
  }

  async checkRebuild({ acceptCutSource }: { readonly acceptCutSource: boolean }, signal: AbortSignal): Promise<void> {
    const cluster = new Cluster(this.#access)
    cluster.closeOn(signal)
    // Only a rebalance tells a living owner from a dead one.
    const visitor = new Membership({ ...this.#options, cluster, stateId: `rebuild-${randomUUID()}` })
    try {
      if (await visitor.hasMembers(signal)) await visitor.join(false, signal)
      if (!acceptCutSource) await this.#refuseCutTopics(cluster, signal)
    } catch (error) {
      throw withCode(error, 'SOURCE')
    } finally {
      await briefly(visitor.leave())
      cluster.close()
    }
  }

  async open(start: SourceStart, signal: AbortSignal): Promise<void> {
    const { sink, topics, log } = this.#options
    const stopped = this.#stop.signal
    if (signal.aborted) this.#end(signal.reason)
    signal.addEventListener('abort', () => this.#end(signal.reason), { signal: stopped })
    await this.#untilStopped(async () => {
      const shared = { cluster: this.#logs, prefetch: this.#prefetch, sink, log }
      const subscription = new Subscription({ ...shared, topics, stored: start.positions })
      const fetcher = new Fetcher({ ...shared, subscription, onEnd: (error) => this.#end(error) })
      const membership = new Membership({ ...this.#options, cluster: this.#groups, stateId: start.stateId })
      const mirror = new Mirror(membership, topics, log, stopped)
      this.#opened = { subscription, fetcher, membership, mirror }
      fetcher.start()
      await this.#takeGroup(this.#opened, start)
      mirror.offer(start.positions)
    })
  }

  next(): Promise<MessageBatch> {
    return this.#prefetch.take()
  }

  markEnd(): Promise<(positions: Positions) => boolean> {
    return this.#untilStopped(async () => {
      if (!this.#opened) throw new Error('the source is not open')
      const { subscription, fetcher } = this.#opened
      const attempt = () => subscription.markEnd().finally(() => fetcher.assign())
      return new Outage("find the source's end", this.#options.log).outlast(attempt, this.#stop.signal)
    })
  }

  lag(positions: Positions): number | undefined {
    return this.#opened?.subscription.lag(positions)
  }

  committed(positions: Positions): void {
    this.#opened?.mirror.offer(positions)
  }

  async close(): Promise<void> {
    this.#end(new UpsinkError('STOPPED', 'the source is closed'))
    if (this.#opened) {
      const { mirror, membership } = this.#opened
      if (!hasCode(this.#stop.signal.reason, 'CONFLICT')) await briefly(mirror.flush(), LAST_OFFSETS_MS)
      await briefly(membership.leave())
    }
    this.#groups.close()
  }

  async #takeGroup({ membership, mirror }: Opened, start: SourceStart): Promise<void> {
    const { stateId, positions, isRebuilt } = start
    const { group, sink, topics } = this.#options
    const stopped = this.#stop.signal
    const isNew = Object.keys(positions).length === 0
    const traces = isNew ? [] : (await membership.offsets(stopped)).filter(({ topic }) => topics.includes(topic))
    if (this.#options.refusesOlderState) this.#refuseOlderState(traces, start)
    const wasOwner = traces.length > 0 && traces.every((trace) => trace.stateId === stateId)
    if (wasOwner) mirror.noteCopied(traces)
    const joined = membership.join(wasOwner, stopped)
    joined.then(() => membership.keep(stopped)).catch((error) => this.#end(error))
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

  /** Compaction never moves a log's start; retention and DeleteRecords do. */
  async #refuseCutTopics(cluster: Cluster, signal: AbortSignal): Promise<void> {
    const { sink, topics, log } = this.#options
    const cuts = await new Outage("find the source's start", log).outlast(async () => {
      const partitions = [...(await cluster.metadata(topics)).topics.values()].flatMap((topic) => topic.partitions)
      const starts = await cluster.offsets(partitions, 'start')
      return partitions.flatMap((one, i) =>
        starts[i] > 0 ? `${describePartition(one)} starts at offset ${starts[i]}` : [],
      )
    }, signal)
    if (cuts.length === 0) return
    const listed = cuts.slice(0, 3).join(', ') + (cuts.length > 3 ? `, and ${cuts.length - 3} more` : '')
    const cause = `A rebuild of ${sink} could lose rows, since its source has lost its oldest messages (${listed})`
    throw new UpsinkError('SOURCE', `${cause}. ${ACCEPT_CUT_ADVICE}`)
  }

  /** Any failure of the work stops the source, and any stop of the source ends the wait with its cause. */
  async #untilStopped<T>(work: () => Promise<T>): Promise<T> {
    const { signal } = this.#stop
    signal.throwIfAborted()
    try {
      return await abortable(work(), signal)
    } catch (error) {
      this.#end(error)
      throw signal.reason
    }
  }

  #end(cause: unknown): void {
    this.#stop.abort(withCode(cause, 'SOURCE'))
  }
}
