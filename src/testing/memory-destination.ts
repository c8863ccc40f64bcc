import type { DeliveredChange, Delivery } from '../../connectors/function/destination.ts'
import { keyJson } from '../changelog/key.ts'
import { parseRowObject, type RowObject } from '../changelog/values.ts'
import {
  type Batch,
  type Connection,
  type Destination,
  type HeldRow,
  Unreachable,
  type Writer,
} from '../outbox/destination.ts'
import { UpsinkError } from '../support/errors.ts'

/**
 * Stands between a batch and the destination, as a network does. `apply` may be called late, twice or never, and throws
 * if the destination refuses the batch. Whatever this throws is what the sink sees.
 */
export type Interceptor = (batch: Delivery, apply: () => void) => unknown

/** A change whose bytes are its own. The key's text sorts as the table does. */
interface KeptChange {
  readonly order: string
  readonly key: Buffer
  readonly row: Buffer | undefined
}

interface Lane {
  /** The connection that may write. */
  owner?: object
  mark?: string | undefined
}

/** Takes the place of a topic, a table or an endpoint. It outlives a crash of the sink, as they do. */
export class MemoryDestination {
  /** Each batch that it has applied, oldest first. */
  readonly batches: Delivery[] = []
  /** While true, every attempt to reach it fails. */
  isDown = false
  /** The rows that it refuses for good, as a constraint would. */
  rejects: (row: RowObject) => boolean = () => false
  intercept: Interceptor = (_batch, apply) => apply()
  readonly #tables = new Map<string, Map<string, HeldRow>>()
  readonly #lanes = new Map<string, Lane>()
  #lastPrefix = ''

  /** In key order. A destination has a table for each `prefix`; by default this is the one last connected to. */
  rows(prefix = this.#lastPrefix): RowObject[] {
    return [...this.#table(prefix)].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, { row }]) => parseRowObject(row))
  }

  /** Each change that it has applied, oldest first. */
  changes(): DeliveredChange[] {
    return this.batches.flatMap(({ changes }) => changes)
  }

  /** Has the next batch applied, and its sender told that it failed. */
  loseNextAcknowledgement(): void {
    const { intercept } = this
    this.intercept = async (batch, apply) => {
      await intercept(batch, apply)
      if (batch.changes.length === 0) return
      this.intercept = intercept
      throw new Error('the acknowledgement was lost')
    }
  }

  /** Forgets its rows and its marks, as if it had been dropped and made again. */
  wipe(): void {
    this.#tables.clear()
    for (const lane of this.#lanes.values()) lane.mark = undefined
  }

  /** The sink's side of it, which gives what the one that it stands in for would. */
  connector({ guarantee, endpoints }: Pick<Destination, 'guarantee' | 'endpoints'>): Destination {
    return {
      guarantee,
      endpoints,
      connect: async (writer) => this.#connect(writer),
      rows: (_table, prefix) => this.#list(prefix),
    }
  }

  async *#list(prefix: string): AsyncGenerator<HeldRow[]> {
    this.#requireUp()
    yield [...this.#table(prefix).values()]
  }

  #connect(writer: Writer): Connection {
    this.#requireUp()
    const { prefix, isExactlyOnce } = writer
    const name = JSON.stringify([prefix, writer.shard, writer.lane])
    const lane = this.#lanes.get(name) ?? {}
    const owner = {}
    let mark = isExactlyOnce ? lane.mark : undefined
    let isClosed = false
    this.#lanes.set(name, lane)
    if (isExactlyOnce) lane.owner = owner
    this.#lastPrefix = prefix

    const write = async (batch: Batch): Promise<void> => {
      if (isClosed) throw new Unreachable('the connection is closed')
      this.#requireUp()
      const { kept, delivery } = copyOf(batch, prefix + writer.sink)
      const [markBefore, markAfter] = [mark, batch.mark]
      await this.intercept(delivery, () => {
        if (isExactlyOnce && lane.owner !== owner) throw new UpsinkError('CONFLICT', 'Another writer has the lane.')
        if (isExactlyOnce && lane.mark !== markBefore) throw new Error('the mark is not the one that the batch follows')
        this.#apply(prefix, kept, delivery)
        if (isExactlyOnce) lane.mark = markAfter
      })
      mark = markAfter
    }
    const close = async (): Promise<void> => {
      isClosed = true
    }
    return { mark, write, close }
  }

  #apply(prefix: string, changes: readonly KeptChange[], delivery: Delivery): void {
    if (delivery.changes.some(({ row }) => row && this.rejects(row)))
      throw new UpsinkError('REJECTED', 'the row is refused')
    const table = this.#table(prefix)
    for (const { order, key, row } of changes) {
      if (row) table.set(order, { key, row })
      else table.delete(order)
    }
    if (changes.length > 0) this.batches.push(delivery)
  }

  #table(prefix: string): Map<string, HeldRow> {
    const table = this.#tables.get(prefix) ?? new Map<string, HeldRow>()
    this.#tables.set(prefix, table)
    return table
  }

  #requireUp(): void {
    if (this.isDown) throw new Unreachable('the destination is down')
  }
}

/** A batch's bytes are used again after its write, and a late request is applied later than that. */
function copyOf(batch: Batch, table: string): { kept: KeptChange[]; delivery: Delivery } {
  const kept = batch.changes.map(({ key, row }) => ({
    order: key.toString('latin1'),
    key: Buffer.from(keyJson(batch.table, key)),
    row: row && Buffer.from(row),
  }))
  const changes = batch.changes.map(({ previous, row }, i) => ({
    key: parseRowObject(kept[i].key),
    previous: previous && parseRowObject(previous),
    row: row && parseRowObject(row),
  }))
  return { kept, delivery: { table, conversation: batch.conversation, sequence: batch.sequence, changes } }
}
