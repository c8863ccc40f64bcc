import type { Logger } from 'pino'
import { Receiver } from '../cluster/routing/receiver.ts'
import { Router } from '../cluster/routing/router.ts'
import { Catalog } from '../materializer/catalog.ts'
import { type Counters, newCounters } from '../materializer/counters.ts'
import { Materializer } from '../materializer/materializer.ts'
import type { TableSettings } from '../materializer/settings.ts'
import { Normalizer } from '../normalize/normalizer.ts'
import type { RowOperator, RowSchema } from '../normalize/user-stages.ts'
import type { Document } from '../state/documents.ts'
import { Shard, type ShardOptions } from '../state/shard.ts'
import { Space, wholeSpace } from '../state/spaces.ts'
import { DeadLetters } from './dead-letters.ts'
import type { Positions } from './source.ts'

/** All that decides what a sink makes of its messages. */
export interface SinkSettings extends TableSettings {
  readonly tables?: readonly string[] | undefined
  readonly operators?: readonly RowOperator[] | undefined
  readonly schema?: RowSchema | undefined
  readonly onError: 'stop' | 'dead-letter'
  readonly floodCount: number
  /** For a table that takes no messages, and so opens whatever settings its rows were written under. */
  readonly isOnlyRead?: boolean
  /** The header that holds a message's time-to-live for destinations. */
  readonly ttlHeader?: string | undefined
}

/** One shard of a sink: its state, and the stages that keep that state. */
export class Table {
  readonly name: string
  readonly settings: SinkSettings
  readonly options: ShardOptions
  readonly log: Logger
  readonly shard: Shard
  readonly catalog: Catalog
  readonly materializer: Materializer
  readonly normalizer: Normalizer
  readonly deadLetters: DeadLetters
  /** Both are there only where the sink has other shards. */
  readonly router: Router | undefined
  readonly receiver: Receiver | undefined
  readonly counters: Document<Counters>
  /** The value is replaced, never changed, so that whoever holds it has a snapshot. */
  readonly positions: Document<Positions>
  #netChangeUsers = 0

  private constructor(shard: Shard, options: ShardOptions, settings: SinkSettings, log: Logger) {
    this.name = options.sink
    this.settings = settings
    this.options = options
    this.log = log
    this.shard = shard
    this.catalog = new Catalog(shard.documents, settings, log)
    if (!settings.isOnlyRead) this.catalog.checkSettings(options.sink)
    this.counters = shard.documents.open('counters', newCounters())
    this.positions = shard.documents.open<Positions>('positions', {})
    const counters = this.counters.value
    const { sharding } = settings
    const peers = sharding && sharding.shardCount > 1 ? new Router(sharding, this.catalog, log) : undefined
    this.router = peers
    this.materializer = new Materializer(shard, settings, this.catalog, counters, log, peers)
    const plan = {
      table: settings,
      tables: settings.tables,
      hasOperators: settings.operators !== undefined,
      log,
      peers,
    }
    this.normalizer = new Normalizer(shard, plan, this.catalog, this.materializer, counters)
    const { catalog, normalizer, materializer } = this
    this.receiver = peers && new Receiver(peers, { catalog, normalizer, materializer, counters })
    this.deadLetters = new DeadLetters(shard, counters, settings.floodCount, log)
  }

  static async open(options: ShardOptions, settings: SinkSettings, log: Logger): Promise<Table> {
    const shard = await Shard.open(options)
    try {
      return Table.over(shard, options, settings, log)
    } catch (error) {
      await shard.close()
      throw error
    }
  }

  /** For a shard that is open already. Any earlier table over it must be out of use. */
  static over(shard: Shard, options: ShardOptions, settings: SinkSettings, log: Logger): Table {
    return shard.access(() => new Table(shard, options, settings, log))
  }

  /** Runs synchronous changes, which go into the open commit. */
  change<T>(work: () => T): T {
    this.counters.changed()
    return this.shard.access(work)
  }

  /** Has commits carry their net changes from now on, until the returned function is called. */
  recordNetChanges(): () => void {
    const { netChanges } = this.materializer
    if (!netChanges.isOn) this.shard.seal()
    netChanges.isOn = true
    this.#netChangeUsers++
    return () => {
      netChanges.isOn = --this.#netChangeUsers > 0
    }
  }

  /** Changes each history in turn, with the materializer's open on it, in commits of a page each. */
  async sweepHistories(change: () => void, signal: AbortSignal): Promise<void> {
    const { head } = this.materializer.histories
    for await (const _ of this.shard.visit(wholeSpace(Space.history), head, () => this.change(change)))
      signal.throwIfAborted()
  }
}
