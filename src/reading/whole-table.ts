import type { TableShape } from '../changelog/columns.ts'
import type { TableRow } from '../outbox/host.ts'
import type { KeyFacts } from '../service/key-values.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { Shards } from '../service/shards.ts'
import type { DiffQuery, DiffRow, Questions, RowQuery } from './calls.ts'
import type { Dispatcher } from './dispatcher.ts'
import { limitPages, mergePages, type Pages } from './merge-pages.ts'

/** A sink's table as bytes, whichever instances its shards are on. */
export class WholeTable {
  readonly dispatcher: Dispatcher
  readonly #shards: Shards
  /** Settled facts that another instance gave, for one that has no shard of its own. */
  #borrowedFacts: KeyFacts | undefined

  constructor(shards: Shards, dispatcher: Dispatcher) {
    this.#shards = shards
    this.dispatcher = dispatcher
  }

  /** The shards that this process can read now. */
  get localShards(): LocalShard[] {
    return this.dispatcher.allShards.flatMap((shard) => this.#shards.readable(shard) ?? [])
  }

  /** As far as this process knows it without asking. `keyFacts` makes sure. */
  get shape(): TableShape | undefined {
    for (let shard = 0; shard < this.#shards.count; shard++) {
      const shape = this.#shards.readable(shard)?.table.catalog.shape
      if (shape) return shape
    }
    return this.#borrowedFacts?.shape
  }

  /** Undefined only if no shard knows the key yet, so that the table is empty. */
  async keyFacts(): Promise<KeyFacts | undefined> {
    const settled = this.localShards.find(({ table }) => table.catalog.isSettled)
    if (settled) return this.dispatcher.ask('keyFacts', settled.index, undefined)
    if (this.#borrowedFacts) return this.#borrowedFacts
    const all = await this.dispatcher.askAll('keyFacts', undefined)
    this.#borrowedFacts = all.find((facts) => facts?.isStringKey)
    return this.#borrowedFacts ?? all.find(Boolean)
  }

  async knownShape(): Promise<TableShape | undefined> {
    return this.shape ?? (await this.keyFacts())?.shape
  }

  shardOf(key: Buffer): number {
    return this.#shards.isShared ? this.#shards.shardOf(key) : 0
  }

  get(key: Buffer, asOfMs?: number): Promise<Buffer | undefined> {
    return this.dispatcher.ask('get', this.shardOf(key), { key, asOfMs })
  }

  explain(key: Buffer, limit?: number): Promise<Questions['explain'][1]> {
    return this.dispatcher.ask('explain', this.shardOf(key), { key, limit })
  }

  async size(): Promise<number> {
    return (await this.dispatcher.askAll('size', undefined)).reduce((sum, size) => sum + size)
  }

  /** In key order. A page may be empty. */
  pages(query: RowQuery): Pages<TableRow> {
    return limitPages(this.dispatcher.gather('rows', query, mergePages), query.limit)
  }

  diff(query: DiffQuery): Pages<DiffRow> {
    return limitPages(this.dispatcher.gather('diff', query, mergePages), query.limit)
  }
}
