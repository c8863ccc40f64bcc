import { mergeMap, type Observable, type Observer, type Subscription } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import { keyJson } from '../changelog/key.ts'
import { parseRowObject, type RowObject } from '../changelog/values.ts'
import type { FedMap } from '../map/fed/fed-map.ts'
import type { Where } from '../map/query/predicate.ts'
import { parseBySchema, type RowSchema } from '../normalize/user-stages.ts'
import type { Difference } from '../outbox/outbox.ts'
import type { DeadLetter } from '../pipeline/dead-letters.ts'
import type { ScanRange } from '../pipeline/table-reader.ts'
import type { Calls, DiffRow } from '../reading/calls.ts'
import { Dispatcher } from '../reading/dispatcher.ts'
import { LocalCalls } from '../reading/local-calls.ts'
import { commitsOf } from '../reading/table-feed.ts'
import { type Time, timeMsOf } from '../reading/time-argument.ts'
import { WholeTable } from '../reading/whole-table.ts'
import type { SegmentsStatus } from '../segments/index.ts'
import { type ErrorCode, UpsinkError } from '../support/errors.ts'
import type { Explanation } from './explain.ts'
import { encodeKey, type Key } from './key-values.ts'
import type { Shards } from './shards.ts'
import { SinkMap } from './sink-map.ts'
import type { RunningStatus } from './sink-runner.ts'

export interface SinkStatus extends Partial<Omit<RunningStatus, 'status'>> {
  readonly name: string
  readonly status: RunningStatus['status'] | 'stopped'
  /** Of each shard that runs here. */
  readonly segments?: readonly SegmentsStatus[]
  readonly error?: { readonly code: ErrorCode; readonly message: string; readonly position?: string }
}

/** Both ends are included, and either may give only the first columns of the key. */
export interface KeyRange {
  readonly from?: Key
  readonly to?: Key
  readonly limit?: number
}

export interface ScanOptions extends KeyRange {
  readonly where?: Where
  /** It needs `segments`. */
  readonly asOf?: Time
}

export interface DiffOptions extends KeyRange {
  readonly since: Time
  /** By default, now. */
  readonly until?: Time
}

/** How one key's row differs between two moments. */
export interface RowDifference<Row = RowObject> {
  readonly key: RowObject
  /** Undefined for a delete. */
  readonly row: Row | undefined
  /** Undefined for an insert. */
  readonly previous: Row | undefined
}

/** What one commit did to one key. */
export interface TableChange<Row = RowObject> extends RowDifference<Row> {
  readonly sequence: number
  readonly timeMs: number
}

export interface SinkSetup {
  readonly schema: RowSchema | undefined
  /** The calls of the instance at a URL. */
  remote(url: string): Calls
}

/** One table of a running service. Every read sees only what is durable. */
export class Sink<Row = RowObject> {
  readonly name: string
  /** @internal */
  readonly shards: Shards
  /** @internal */
  readonly table: WholeTable
  /** @internal What other instances may ask of this one. */
  readonly localCalls: Calls
  /** @internal */
  readonly fed: SinkMap<Row>
  readonly #dispatcher: Dispatcher
  readonly #schema: RowSchema | undefined
  #error: UpsinkError | undefined

  /** @internal */
  constructor(name: string, shards: Shards, context: SinkSetup) {
    this.name = name
    this.shards = shards
    this.#schema = context.schema
    this.fed = new SinkMap(name)
    this.localCalls = new LocalCalls(name, shards, this.fed)
    this.#dispatcher = new Dispatcher(name, shards, this.localCalls, context.remote)
    this.table = new WholeTable(shards, this.#dispatcher)
    shards.error$.subscribe((error) => {
      this.#error = error
    })
  }

  /** The table as a read-only map. The sink needs the setting `map`. */
  get map(): FedMap<Row> {
    return this.fed.map
  }

  async get(key: Key, { asOf }: { readonly asOf?: Time } = {}): Promise<Row | undefined> {
    const asOfMs = timeMsOf(asOf, 'asOf')
    const shape = this.table.shape ?? (await this.table.knownShape(asOfMs))
    return this.#rowOf(shape && (await this.table.get(encodeKey(shape, key, false), asOfMs)))
  }

  /** In key order. With `segments` it sees one moment; without, each row as some commit since its start left it. */
  async *scan({ where, asOf, ...range }: ScanOptions = {}): AsyncGenerator<Row> {
    const query = { asOfMs: timeMsOf(asOf, 'asOf'), where: await this.fed.textOf(where) }
    for await (const page of this.table.pages({ ...(await this.#encoded(range, query.asOfMs)), ...query })) {
      for (const { row } of page) yield this.#rowOf(row) as Row
    }
  }

  /** The keys whose rows differ between two times, in key order. It needs `segments`. */
  async *diff({ since, until, ...range }: DiffOptions): AsyncGenerator<RowDifference<Row>> {
    const times = { sinceMs: timeMsOf(since ?? '', 'since') as number, untilMs: timeMsOf(until, 'until') }
    for await (const page of this.table.diff({ ...(await this.#encoded(range, times.sinceMs)), ...times })) {
      const shape = await this.table.knownShape()
      for (const change of page) yield this.#differenceOf(shape as TableShape, change)
    }
  }

  /** Why a key has its row, or has none. Undefined while the sink's key is not known. */
  async explain(key: Key, { limit }: { readonly limit?: number } = {}): Promise<Explanation | undefined> {
    const shape = await this.table.knownShape()
    const answer = shape && (await this.table.explain(encodeKey(shape, key, false), limit))
    return answer && (parseRowObject(Buffer.from(answer.json)) as unknown as Explanation)
  }

  async #encoded({ from, to, limit }: KeyRange, timeMs: number | undefined): Promise<ScanRange> {
    if (limit !== undefined && !(Number.isInteger(limit) && limit >= 0))
      throw new UpsinkError('CONFIG', 'limit must be a whole number.')
    const shape = await this.table.knownShape(timeMs)
    const bound = (key: Key | undefined): Buffer | undefined =>
      key === undefined ? undefined : shape && encodeKey(shape, key, true)
    return { from: bound(from), to: bound(to), limit: shape ? limit : 0 }
  }

  #rowOf(json: Buffer | undefined): Row | undefined {
    if (!json) return undefined
    const row = parseRowObject(json)
    return (this.#schema ? parseBySchema(this.#schema, row) : row) as Row
  }

  #differenceOf(shape: TableShape, { key, row, previous }: DiffRow): RowDifference<Row> {
    return {
      key: parseRowObject(Buffer.from(keyJson(shape, key))),
      row: this.#rowOf(row),
      previous: this.#rowOf(previous),
    }
  }

  /** The net changes of each commit from now on. It completes when the service closes, and fails if the state does. */
  get changes$(): Observable<TableChange<Row>> {
    return commitsOf(this.table, this.shards).pipe(
      mergeMap(({ changes, sequence, timeMs }) =>
        changes.map((change) => ({ ...this.#differenceOf(this.table.shape as TableShape, change), sequence, timeMs })),
      ),
    )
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
    await this.#dispatcher.askAll('delivered', destination)
  }

  status(): SinkStatus {
    const segments = this.shards.runners.flatMap(({ local }) => local.segments?.status() ?? [])
    const running = { ...this.shards.status(), ...(segments.length > 0 && { segments }) }
    if (!this.#error) return { name: this.name, status: 'catching-up', ...running }
    const { code, message, position } = this.#error as UpsinkError & { position?: string }
    return { name: this.name, ...running, status: 'stopped', error: { code, message, position } }
  }

  /** Stops reading the source or, given a destination, forwarding to that. It lasts over a restart. */
  async pause(destination?: string): Promise<void> {
    await this.#dispatcher.askAll('setPaused', { destination, isPaused: true })
  }

  async resume(destination?: string): Promise<void> {
    await this.#dispatcher.askAll('setPaused', { destination, isPaused: false })
  }

  /** Keeps the message that the sink has stopped at as a dead letter, and goes on. In a cluster, await it. */
  skip(position: string): void | Promise<void> {
    if (this.shards.isShared) return this.#skipAnywhere(position)
    this.shards.readable(0)
    return this.shards.runners[0].skip(position)
  }

  async #skipAnywhere(position: string): Promise<void> {
    const stops = (await this.#dispatcher.askAll('skip', position)).filter((stop) => stop !== undefined)
    if (stops.includes(position)) return
    const state = stops.length > 0 ? `stopped at ${stops.join(' and ')}` : 'not stopped at a message'
    throw new UpsinkError('CONFIG', `The sink ${this.name} is ${state}.`)
  }

  /** Oldest first. In a cluster each shard numbers its own, and they come shard by shard. */
  async *deadLetters(): AsyncGenerator<DeadLetter & { readonly shard?: number }> {
    for (const shard of this.#dispatcher.allShards) {
      for await (const letter of this.#dispatcher.stream('deadLetters', [shard], undefined))
        yield this.shards.isShared ? { shard, ...letter } : letter
    }
  }

  async clearDeadLetters(upToNumber: number, shard = this.shards.isShared ? undefined : 0): Promise<void> {
    if (shard === undefined || !this.#dispatcher.allShards.includes(shard))
      throw new UpsinkError('CONFIG', `Name the letters' shard, from 0 to ${this.shards.count - 1}.`)
    await this.#dispatcher.ask('clearDeadLetters', shard, upToNumber)
  }

  /** The rows in which a destination differs from the table. */
  async *verify(destination: string): AsyncGenerator<Difference> {
    for (const shard of this.#dispatcher.allShards) yield* this.#dispatcher.stream('verify', [shard], destination)
  }

  /** Has a destination made equal to the table again; `delivered` then waits for that. */
  async resync(destination: string): Promise<void> {
    await this.#dispatcher.askAll('resync', destination)
  }

  /** Checks the segments, and writes the current table from the state in place of damaged ones. */
  async rewriteSegments(): Promise<void> {
    await this.#dispatcher.askAll('rewriteSegments', undefined)
  }

  /** @internal */
  async close(): Promise<void> {
    this.#dispatcher.close()
    await this.fed.close().finally(() => this.shards.close())
  }
}
