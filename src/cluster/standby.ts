import { LocalShard } from '../service/local-shard.ts'
import type { Shard } from '../state/shard.ts'
import { Mutex } from '../support/mutex.ts'
import type { ShardContext } from './context.ts'
import { tableOver } from './open-table.ts'

/** Makes a replica's records a table that can be read, and that keeps segments. */
export class Standby {
  /** Held by whoever gives the shard a commit, or needs it still. */
  readonly #turn = new Mutex()
  readonly #attaching = new Mutex()
  readonly #context: ShardContext
  readonly #onChange: () => void
  #local: LocalShard | undefined
  /** What the table was made with. A table reads its documents once, so a changed catalog calls for a new one. */
  #catalog: string | undefined
  #isCurrent = false

  constructor(context: ShardContext, onChange: () => void) {
    this.#context = context
    this.#onChange = onChange
  }

  get local(): LocalShard | undefined {
    return this.#isCurrent ? this.#local : undefined
  }

  /** `adopt` must change the records before it returns, so that no read meets them with an older catalog. */
  take(adopt: () => Promise<void>): Promise<void> {
    return this.#turn.run(() => {
      const durable = adopt()
      if (this.#local) {
        const { shard, counters } = this.#local.table
        Object.assign(counters.value, JSON.parse(shard.documents.stored('counters') ?? '{}'))
        this.#isCurrent &&= shard.documents.stored('catalog') === this.#catalog
      }
      return durable
    })
  }

  attach(shard: Shard): Promise<void> {
    return this.#attaching.run(async () => {
      await this.#detach()
      const { index, sink } = this.#context
      const table = tableOver(shard, this.#context)
      this.#catalog = shard.documents.stored('catalog')
      this.#local = new LocalShard(index, table, {
        whileStill: (work) => this.#turn.run(work),
        // The owner sets the pace, and what a standby does not take in it has to take in later.
        holdIntake: () => () => undefined,
        caughtUp: () => Promise.resolve(),
      })
      await this.#local.open(sink.features)
      this.#isCurrent = shard.documents.stored('catalog') === this.#catalog
      this.#onChange()
    })
  }

  /** Leaves the shard open. */
  detach(): Promise<void> {
    return this.#attaching.run(() => this.#detach())
  }

  async #detach(): Promise<void> {
    const local = this.#local
    if (!local) return
    this.#local = undefined
    this.#isCurrent = false
    this.#onChange()
    await local.detach()
  }
}
