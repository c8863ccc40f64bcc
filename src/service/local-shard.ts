import { join } from 'node:path'
import { ShardWatch } from '../metrics/shard-watch.ts'
import type { OutboxHost, TableRow } from '../outbox/host.ts'
import type { Table } from '../pipeline/table.ts'
import { type ScanRange, TableReader } from '../pipeline/table-reader.ts'
import { ChangeLog } from '../reading/change-log.ts'
import type { Segments, SegmentsHost } from '../segments/index.ts'
import { badData, UpsinkError } from '../support/errors.ts'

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
export interface ShardFeatures {
  readonly openSegments?: ((host: SegmentsHost) => Promise<Segments>) | undefined
}

/** Each reads the journal at its own pace, and has the folder of its name. */
type Follower = 'outbox' | 'segments' | 'changes'

/** One shard of a sink that is open in this process, with all that follows its journal. */
export class LocalShard {
  readonly index: number
  readonly table: Table
  readonly watch: ShardWatch
  readonly changeLog: ChangeLog
  segments: Segments | undefined
  readonly #driver: ShardDriver
  readonly #reader: TableReader
  readonly #released = new Map<Follower | symbol, number>([['outbox', 0]])
  #endRecording: (() => void) | undefined
  /** Set once the table itself cannot be trusted. */
  refusal: UpsinkError | undefined

  constructor(index: number, table: Table, driver: ShardDriver) {
    this.index = index
    this.table = table
    this.#driver = driver
    this.#reader = new TableReader(table)
    this.watch = new ShardWatch(table)
    this.changeLog = new ChangeLog(table, (sequence) => this.release('changes', sequence))
  }

  /** Call it before the first commit and the first read. */
  async open({ openSegments }: ShardFeatures): Promise<void> {
    if (!openSegments) return
    this.#endRecording = this.table.recordNetChanges()
    this.release('segments', 0)
    const { table } = this
    // The change is empty, but without one there would be no commit.
    const commitAfter = (timeMs: number): Promise<void> => table.change(() => table.shard.commitAfter(timeMs))
    this.segments = await openSegments({
      ...this.host('segments'),
      commitAfter,
      firstSequence: table.shard.log.firstSequence,
      // Only a cluster's shards have a bookmark.
      hasAllNetChanges: table.shard.bookmark !== undefined,
    })
  }

  get trustedTable(): Table {
    if (this.refusal) throw this.refusal
    return this.table
  }

  get reader(): TableReader {
    if (this.refusal) throw this.refusal
    return this.#reader
  }

  /** The segments, for a read that only they can answer. */
  get history(): Segments {
    const { name } = this.trustedTable
    if (this.segments) return this.segments
    throw new UpsinkError('CONFIG', `The sink ${name} keeps no history. For that, give it the setting segments: {}`)
  }

  /** From the segments if there are any, since they leave the pipeline alone. */
  pages(range: ScanRange, asOfMs?: number): AsyncIterable<readonly TableRow[]> {
    return this.segments || asOfMs !== undefined ? this.history.pages(range, asOfMs) : this.reader.pages(range)
  }

  async size(): Promise<number> {
    const { counters, shard } = this.trustedTable
    const { rows } = counters.value
    await shard.commit()
    return rows
  }

  /** Keeps the commits after this one, until the returned function is called. */
  keepJournal(sequence: number): () => void {
    const pin = Symbol()
    this.#released.set(pin, sequence)
    return () => {
      this.#released.delete(pin)
      this.table.shard.release(Math.min(...this.#released.values()))
    }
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
      read: (sequence, maxBytes, into) => shard.read(sequence, maxBytes, into),
      bytesAfter: (sequence) => shard.log.bytesAfter(sequence),
      release: (sequence) => this.release(follower, sequence),
      freeze: (work) =>
        driver.whileStill(async () => {
          const { sequence, timeMs, durable } = shard.seal()
          await durable
          return work({ sequence, timeMs, pages: () => reader.pages() }).finally(() => shard.makeRoom())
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

  /** Stops the followers, and leaves the state open. Call it once the driver has stopped. */
  async detach(): Promise<void> {
    this.changeLog.close()
    await this.segments?.close()
    this.#endRecording?.()
    this.#endRecording = undefined
  }

  async close(): Promise<void> {
    await this.detach().finally(() => this.table.shard.close())
  }
}
