import type { TableShape } from '../changelog/columns.ts'
import { parseRow } from '../changelog/json-reader.ts'
import { KeyEncoder } from '../changelog/key.ts'
import { writeNetChange } from '../changelog/net-changes.ts'
import { canonicalJson, parseValue } from '../changelog/values.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import type { Destination } from './destination.ts'
import type { FrozenTable, Share } from './host.ts'
import { concat, mergeByKey } from './merge-by-key.ts'
import { remotePages } from './outage.ts'
import type { Scratch, SpoolFile } from './spool.ts'

/** A key at which the destination is not as the table is. The buffers are valid until the next step. */
export interface Mismatch {
  /** Encoded. */
  readonly key: Buffer
  readonly held: Buffer | undefined
  readonly row: Buffer | undefined
}

export function plainRowOf(destination: Destination, row: Buffer | undefined): Buffer | undefined {
  return row && destination.plainRow ? destination.plainRow(row) : row
}

/** Whether `held` is what writing a row leaves at the destination. Either may be absent. */
export function isHeldAs(
  destination: Destination,
  written: Buffer | undefined,
  held: Buffer | undefined,
  table: TableShape,
): boolean {
  const row = plainRowOf(destination, written)
  if (!row || !held) return row === held
  if (destination.isSameRow) return destination.isSameRow(row, held, table)
  return isSameJson(row, held)
}

export function isSameJson(one: Buffer, other: Buffer): boolean {
  return one.equals(other) || canonicalJson(parseValue(one)) === canonicalJson(parseValue(other))
}

/** Spools the table as inserts. */
export async function spoolTable(
  frozen: Pick<FrozenTable, 'pages'>,
  scratch: Scratch,
  keyOf = (key: Buffer, _row: Buffer): Buffer => key,
): Promise<SpoolFile> {
  const writer = await scratch.create()
  for await (const page of frozen.pages()) {
    scratch.signal.throwIfAborted()
    for (const { key, row } of page) {
      writeNetChange(writer.out, keyOf(key, row), undefined, row)
      if (writer.isFull) await writer.endFrame()
    }
  }
  return writer.finish()
}

/**
 * Compares a destination with the table in bounded memory. What it holds is spooled as deletes and the table as
 * inserts, so that merging the two by key gives each held row beside the row that should be there.
 */
export class Comparison {
  readonly #destination: Destination
  readonly #table: TableShape
  readonly #scratch: Scratch
  readonly #share: Share | undefined
  readonly #encoder: KeyEncoder
  readonly #spools: SpoolFile[] = []

  constructor(destination: Destination, table: TableShape, scratch: Scratch, share?: Share) {
    this.#share = share
    this.#destination = destination
    this.#table = table
    this.#scratch = scratch
    this.#encoder = new KeyEncoder(table.key, 'key', { allowsNull: true })
  }

  async listDestination(prefix: string): Promise<void> {
    const { signal } = this.#scratch
    const pages = this.#destination.rows?.(this.#table, prefix, signal)
    if (!pages) throw new UpsinkError('DESTINATION', 'it cannot list its rows')
    const writer = await this.#scratch.create()
    for await (const page of remotePages(pages, signal)) {
      for (const { key, row } of page) {
        const identity = this.#identify(row)
        const joinKey = identity ?? this.#encode(key)
        if (identity || this.#owns(joinKey)) writeNetChange(writer.out, joinKey, row, undefined)
        if (writer.isFull) await writer.endFrame()
      }
    }
    this.#spools.push(await writer.finish())
  }

  /** Comes after `listDestination`. */
  async takeTable(frozen: Pick<FrozenTable, 'pages'>): Promise<void> {
    this.#spools.push(await spoolTable(frozen, this.#scratch, (key, row) => this.joinKey(key, row)))
  }

  /** What a row of the table is matched with the destination's rows by. */
  joinKey(key: Buffer, row: Buffer): Buffer {
    return this.#identify(row) ?? key
  }

  /** Only at the shard's own keys. */
  async *mismatches(): AsyncIterable<Mismatch[]> {
    const share = this.#share
    // A key that the destination has respelled seems to be some other shard's than the one that wrote it.
    if (share && this.#destination.identify && (await this.#hasExtraRow()))
      await this.takeTable({ pages: () => share.otherRows(this.#scratch.signal) })
    yield* this.#mismatches()
  }

  async #hasExtraRow(): Promise<boolean> {
    for await (const mismatches of this.#mismatches()) if (mismatches.some(({ row }) => !row)) return true
    return false
  }

  #owns(key: Buffer): boolean {
    return this.#share?.owns(key) ?? true
  }

  async *#mismatches(): AsyncIterable<Mismatch[]> {
    const pages = concat(...this.#spools.map((spool) => this.#scratch.read(spool)))
    for await (const changes of mergeByKey(pages, this.#scratch)) {
      yield changes
        .filter(({ previous, row }) => !isHeldAs(this.#destination, row, previous, this.#table))
        .map(({ key, previous, row }) => ({
          key: this.#destination.identify ? this.#encode((row ?? previous) as Buffer) : key,
          held: previous,
          row,
        }))
        .filter(({ key }) => this.#owns(key))
    }
  }

  #identify(row: Buffer): Buffer | undefined {
    return this.#destination.identify && Buffer.from(this.#destination.identify(row, this.#table))
  }

  #encode(json: Buffer): Buffer {
    try {
      return this.#encoder.encode(parseRow(json), this.#table.types)
    } catch (error) {
      if (!hasCode(error, 'BAD_DATA')) throw error
      const cause = `it holds a row whose key is not one of this sink's: ${error.message}`
      throw new UpsinkError('DESTINATION', `${cause}. Remove such rows, or empty it; it is then filled again.`)
    }
  }
}
