import { Observable, type Observer, type Subscription } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import { keyJson } from '../changelog/key.ts'
import { readNetChanges } from '../changelog/net-changes.ts'
import { parseRowObject, type RowObject } from '../changelog/values.ts'
import { parseBySchema } from '../normalize/user-stages.ts'
import type { Difference } from '../outbox/outbox.ts'
import type { DeadLetter } from '../pipeline/dead-letters.ts'
import { type ErrorCode, hasCode, UpsinkError } from '../support/errors.ts'
import { encodeKey, type Key } from './key-values.ts'
import type { Shards } from './shards.ts'
import type { RunningStatus, SinkRunner } from './sink-runner.ts'

export interface SinkStatus extends Partial<Omit<RunningStatus, 'status'>> {
  readonly name: string
  readonly status: RunningStatus['status'] | 'stopped'
  readonly error?: { readonly code: ErrorCode; readonly message: string; readonly position?: string }
}

/** Both ends are included, and either may give only the first columns of the key. */
export interface ScanOptions {
  readonly from?: Key
  readonly to?: Key
  readonly limit?: number
}

/** What one commit did to one key. */
export interface TableChange<Row = RowObject> {
  readonly key: RowObject
  /** Undefined for a delete. */
  readonly row: Row | undefined
  /** Undefined for an insert. */
  readonly previous: Row | undefined
  readonly sequence: number
  readonly timeMs: number
}

/** One table of a running service. Every read sees only what is durable. */
export class Sink<Row = RowObject> {
  readonly name: string
  /** @internal */
  readonly shards: Shards
  #error: UpsinkError | undefined

  /** @internal */
  constructor(name: string, shards: Shards) {
    this.name = name
    this.shards = shards
    shards.error$.subscribe((error) => {
      this.#error = error
    })
  }

  /** @internal Throws what kept the sink from opening. */
  get runner(): SinkRunner {
    this.shards.readable(0)
    return this.shards.runners[0]
  }

  async get(key: Key): Promise<Row | undefined> {
    const { reader, table } = this.runner.local
    const { shape } = table.catalog
    return this.#rowOf(shape && (await reader.get(encodeKey(shape, key, false))))
  }

  /** In key order. Each row is as some commit since the start of the scan left it. */
  async *scan({ from, to, limit }: ScanOptions = {}): AsyncGenerator<Row> {
    if (limit !== undefined && !(Number.isInteger(limit) && limit >= 0))
      throw new UpsinkError('CONFIG', 'limit must be a whole number.')
    const { reader, table } = this.runner.local
    const { shape } = table.catalog
    if (!shape) return
    const bound = (key: Key | undefined): Buffer | undefined =>
      key === undefined ? undefined : encodeKey(shape, key, true)
    for await (const page of reader.pages({ from: bound(from), to: bound(to), limit })) {
      for (const { row } of page) yield this.#rowOf(row) as Row
    }
  }

  #rowOf(json: Buffer | undefined): Row | undefined {
    if (!json) return undefined
    const { schema } = this.runner.table.settings
    const row = parseRowObject(json)
    return (schema ? parseBySchema(schema, row) : row) as Row
  }

  /** The net changes of each commit from now on. It completes when the service closes, and fails if the state does. */
  get changes$(): Observable<TableChange<Row>> {
    return new Observable((subscriber) => {
      const { table } = this.runner
      subscriber.add(table.recordNetChanges())
      subscriber.add(table.shard.failure$.subscribe((error) => subscriber.error(error)))
      return table.shard.log.commits$.subscribe({
        next: ({ changes, sequence, timeMs }) => {
          try {
            for (const change of readNetChanges(changes)) {
              const key = parseRowObject(Buffer.from(keyJson(table.catalog.shape as TableShape, change.key)))
              subscriber.next({
                key,
                row: this.#rowOf(change.row),
                previous: this.#rowOf(change.previous),
                sequence,
                timeMs,
              })
            }
          } catch (error) {
            subscriber.error(error)
          }
        },
        complete: () => subscriber.complete(),
      })
    })
  }

  subscribe(observer: Partial<Observer<TableChange<Row>>> | ((change: TableChange<Row>) => void)): Subscription {
    return this.changes$.subscribe(observer)
  }

  /** Resolves once the table has all that its topics hold now. Rejects if the sink stops first. */
  async caughtUp(): Promise<void> {
    await this.shards.caughtUp()
  }

  /** Resolves once every destination, or the named one, has all that the table has now. */
  async delivered(destination?: string): Promise<void> {
    await this.runner.delivered(destination)
  }

  status(): SinkStatus {
    const [running, error] = [this.shards.status(), this.#error]
    if (!error) return { name: this.name, ...(running as RunningStatus) }
    const { code, message, position } = error as UpsinkError & { position?: string }
    return { name: this.name, ...running, status: 'stopped', error: { code, message, position } }
  }

  /** Stops reading the source or, given a destination, forwarding to that. It lasts over a restart. */
  async pause(destination?: string): Promise<void> {
    await (destination === undefined ? this.runner.setPaused(true) : (await this.runner.outbox()).pause(destination))
  }

  async resume(destination?: string): Promise<void> {
    await (destination === undefined ? this.runner.setPaused(false) : (await this.runner.outbox()).resume(destination))
  }

  /** Keeps the message that the sink has stopped at as a dead letter, and goes on. */
  skip(position: string): void {
    this.runner.skip(position)
  }

  /** Oldest first. */
  async *deadLetters(): AsyncGenerator<DeadLetter> {
    yield* this.runner.table.deadLetters.list()
  }

  async clearDeadLetters(upToNumber: number): Promise<void> {
    await this.runner.table.deadLetters.clear(upToNumber)
  }

  /** The rows in which a destination differs from the table. */
  async *verify(destination: string): AsyncGenerator<Difference> {
    try {
      yield* (await this.runner.outbox()).verify(destination)
    } catch (error) {
      throw (hasCode(error, 'STOPPED') && this.runner.error$.value) || error
    }
  }

  /** Has a destination made equal to the table again; `delivered` then waits for that. */
  async resync(destination: string): Promise<void> {
    await (await this.runner.outbox()).resync(destination)
  }
}
