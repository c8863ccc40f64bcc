import { join } from 'node:path'
import type { OutboxHost } from '../outbox/host.ts'
import type { Table } from '../pipeline/table.ts'
import { TableReader } from '../pipeline/table-reader.ts'
import { badData, type UpsinkError } from '../support/errors.ts'

/** Whoever changes the shard's table: its pipeline, or a standby's replication. */
export interface ShardDriver {
  /** Runs work while nothing changes what the table shows. */
  whileStill<T>(work: () => Promise<T>): Promise<T>
  /** Takes in nothing more until the returned function is called. */
  holdIntake(reason: string): () => void
  /** Resolves once the table covers all that the source held at the start. */
  caughtUp(): Promise<void>
}

/** What a sink's config adds to each of its shards. */
export type ShardFeatures = Record<string, never>

/** Each reads the journal at its own pace, and has the folder of its name. */
type Follower = 'outbox' | 'segments' | 'changes'

/** One shard of a sink that is open in this process, with all that follows its journal. */
export class LocalShard {
  readonly index: number
  readonly table: Table
  readonly #driver: ShardDriver
  readonly #reader: TableReader
  readonly #released = new Map<Follower, number>([['outbox', 0]])
  /** Set once the table itself cannot be trusted. */
  refusal: UpsinkError | undefined

  constructor(index: number, table: Table, driver: ShardDriver) {
    this.index = index
    this.table = table
    this.#driver = driver
    this.#reader = new TableReader(table)
  }

  /** Call it before the first commit and the first read. */
  async open(_features: ShardFeatures): Promise<void> {}

  get reader(): TableReader {
    if (this.refusal) throw this.refusal
    return this.#reader
  }

  /** The journal is trimmed as far as all followers allow. The outbox's place is held from the start. */
  release(follower: Follower, sequence: number): void {
    this.#released.set(follower, sequence)
    this.table.shard.release(Math.min(...this.#released.values()))
  }

  host(follower: Follower): OutboxHost {
    const { table } = this
    const { shard, deadLetters } = table
    const [driver, reader] = [this.#driver, this.#reader]
    return {
      ...shard.identity,
      sink: table.name,
      shard: this.index,
      dir: join(table.options.dir, follower),
      log: table.log,
      clock: table.options.clock,
      table: () => table.catalog.shape,
      durable$: shard.log.durable$,
      read: (sequence, maxBytes) => shard.read(sequence, maxBytes),
      bytesAfter: (sequence) => shard.log.bytesAfter(sequence),
      release: (sequence) => this.release(follower, sequence),
      freeze: (work) =>
        driver.whileStill(async () => {
          const { sequence, timeMs, durable } = shard.seal()
          await durable
          return work({ sequence, timeMs, pages: () => reader.pages(), get: (key) => reader.peek(key) }).finally(() =>
            shard.makeRoom(),
          )
        }),
      holdIntake: (reason) => driver.holdIntake(reason),
      caughtUp: () => driver.caughtUp(),
      async deadLetter({ destination, key, value, cause }) {
        const { flood } = deadLetters
        if (flood) throw badData(`${cause}; and ${flood}`)
        table.change(() => deadLetters.addRefusedRow(destination, key, value, cause))
        await shard.commit()
      },
    }
  }

  /** Call it once the driver has stopped. */
  async close(): Promise<void> {
    await this.table.shard.close()
  }
}
