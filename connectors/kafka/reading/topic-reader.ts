import { setMaxListeners } from 'node:events'
import type { Logger } from 'pino'
import { abortable } from '../../../src/outbox/waiting.ts'
import type { MessageBatch, Positions, Source } from '../../../src/pipeline/source.ts'
import { UpsinkError } from '../../../src/support/errors.ts'
import { Cluster } from '../client/cluster.ts'
import { withCode } from '../client/errors.ts'
import type { Access } from '../client/link.ts'
import { Outage } from '../client/retry.ts'
import { Fetcher } from './fetcher.ts'
import { LayoutWatch } from './layout-watch.ts'
import { Prefetch } from './prefetch.ts'
import { Subscription, type SubscriptionTerms } from './subscription.ts'

export interface TopicSource extends Source {
  /** Those that it waits for, since they do not exist. */
  readonly missingTopics?: readonly string[]
}

export interface TopicReaderOptions extends SubscriptionTerms {
  readonly access: Access
  readonly sink: string
  readonly topics: readonly string[]
  /** Which partitions of each topic to read; by default all. */
  readonly reads?: (partition: number) => boolean
  readonly log: Logger
}

/** Reads the committed messages of some partitions, from stored positions. It is all of a source but the group. */
export class TopicReader {
  readonly #options: TopicReaderOptions
  readonly #stop = new AbortController()
  readonly #prefetch = new Prefetch(this.#stop.signal)
  readonly #cluster: Cluster
  #opened: { readonly subscription: Subscription; readonly fetcher: Fetcher } | undefined

  constructor(options: TopicReaderOptions) {
    this.#options = options
    this.#cluster = new Cluster(options.access)
    this.#cluster.closeOn(this.stopped)
    setMaxListeners(0, this.stopped)
  }

  /** Aborts with the error that stops the reader, or with the reason of the signal given to `open`. */
  get stopped(): AbortSignal {
    return this.#stop.signal
  }

  open(stored: Positions, signal: AbortSignal): void {
    const { access, sink, reads = () => true, log } = this.#options
    if (signal.aborted) this.stop(signal.reason)
    signal.addEventListener('abort', () => this.stop(signal.reason), { signal: this.stopped })
    this.stopped.throwIfAborted()
    const shared = { cluster: this.#cluster, prefetch: this.#prefetch, sink, log }
    const subscription = new Subscription({ ...this.#options, ...shared, reads, stored })
    const fetcher = new Fetcher({
      ...shared,
      layouts: LayoutWatch.of(access),
      subscription,
      onEnd: (error) => this.stop(error),
    })
    this.#opened = { subscription, fetcher }
    fetcher.start()
  }

  next(): Promise<MessageBatch> {
    return this.#prefetch.take()
  }

  markEnd(): Promise<(positions: Positions) => boolean> {
    return this.untilStopped(async () => {
      if (!this.#opened) throw new Error('the source is not open')
      const { subscription, fetcher } = this.#opened
      const attempt = () => subscription.markEnd().finally(() => fetcher.assign())
      return new Outage("find the source's end", this.#options.log).outlast(attempt, this.stopped)
    })
  }

  get missingTopics(): readonly string[] {
    return this.#opened?.subscription.missingTopics ?? []
  }

  lag(positions: Positions): number | undefined {
    return this.#opened?.subscription.lag(positions)
  }

  /** Any failure of the work stops the reader, and any stop of the reader ends the wait with its cause. */
  async untilStopped<T>(work: () => Promise<T>): Promise<T> {
    this.stopped.throwIfAborted()
    try {
      return await abortable(work(), this.stopped)
    } catch (error) {
      this.stop(error)
      throw this.stopped.reason
    }
  }

  stop(cause: unknown = new UpsinkError('STOPPED', 'the source is closed')): void {
    this.#stop.abort(withCode(cause, 'SOURCE'))
  }
}
