import type { TableShape } from '../changelog/columns.ts'
import type { TableRow } from '../outbox/host.ts'
import { type KeyFacts, keyFactsOf } from '../service/key-values.ts'
import type { LocalShard } from '../service/local-shard.ts'
import type { Shards } from '../service/shards.ts'
import type { DiffQuery, DiffRow, Questions, RowQuery } from './calls.ts'
import type { Dispatcher } from './dispatcher.ts'
import { limitPages, mergePages, type Pages } from './merge-pages.ts'

/** A sink's table as bytes, whichever instances its shards are on. */
export class WholeTable {
  readonly dispatcher: Dispatcher
  readonly #shards: Shards
  /** The last that were known. In a cluster they are settled, and may be from a shard that is elsewhere. */
  #facts: KeyFacts | undefined

  constructor(shards: Shards, dispatcher: Dispatcher) {
    this.#shards = shards
    this.dispatcher = dispatcher
  }

  /** The shards that this process can read now. */
  get localShards(): LocalShard[] {
    return this.dispatcher.allShards.flatMap((shard) => this.#shards.readable(shard) ?? [])
  }

  /** As far as this process knows it without asking. `knownShape` makes sure. */
  get shape(): TableShape | undefined {
    return this.#factsHere()?.shape
  }

  /** A shard that has had no row lacks the key's types, which other shards' rows may have brought. */
  #factsHere(): KeyFacts | undefined {
    const shards = this.#shards
    for (let shard = 0; shard < shards.count; shard++) {
      const catalog = shards.readable(shard)?.table.catalog
      if (!catalog || (shards.isShared && !catalog.isSettled)) continue
      if (!this.#facts?.isStringKey || this.#facts.shape !== catalog.shape) this.#facts = keyFactsOf(catalog)
      break
    }
    return this.#facts
  }

  /** Undefined only if no shard knows the key yet, so that the table is empty. */
  async keyFacts(): Promise<KeyFacts | undefined> {
    const here = this.#factsHere()
    if (here || !this.#shards.isShared) return here
    const answers = this.dispatcher.allShards.map((shard) => this.dispatcher.ask('keyFacts', shard, undefined))
    // One shard that knows is enough, however long the others are away.
    const settled = answers.map((answer) => answer.then((facts) => (facts?.isStringKey ? facts : Promise.reject())))
    this.#facts = await Promise.any(settled).catch(() => this.#facts)
    return this.#facts ?? (await Promise.all(answers)).find(Boolean)
  }

  /** For a read of some time. One that the sink cannot answer for is refused, also while the table has no key. */
  async keyFactsAt(timeMs: number | undefined): Promise<KeyFacts | undefined> {
    const facts = await this.keyFacts()
    if (facts || timeMs === undefined) return facts
    await this.dispatcher.ask('get', 0, { key: Buffer.alloc(0), asOfMs: timeMs })
    return this.keyFacts()
  }

  async knownShape(timeMs?: number): Promise<TableShape | undefined> {
    return this.shape ?? (await this.keyFactsAt(timeMs))?.shape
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
