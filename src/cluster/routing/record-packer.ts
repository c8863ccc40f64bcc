import type { Catalog } from '../../materializer/catalog.ts'
import type { RowEntry } from '../../materializer/row-entry.ts'
import { ByteWriter } from '../../support/bytes.ts'
import { type Naming, VERSION, writeEntry, writeNote } from './record.ts'

/** Large enough that a record's own cost is nothing, and well under the megabyte that brokers take by default. */
export const RECORD_BYTES = 256 * 1024
/** A second half of the same size then still fits the 32 MiB that the repartition topic is created with. */
const MOST_FIRST_HALF_BYTES = 15 * 2 ** 20
const FIRST_CAPACITY_BYTES = 1024
const NO_ID = -1

/** Packs all that one commit sends to one shard into few records. */
export class RecordPacker {
  readonly #catalog: Catalog
  #closed: Buffer[] = []
  #closedBytes = 0
  #open: ByteWriter | undefined
  #endsInRetraction = false
  // The ids that the open record has named, and those of its last entry.
  readonly #partitionIds = new Set<number>()
  readonly #tableIds = new Set<number>()
  #partitionId = NO_ID
  #tableId = NO_ID

  constructor(catalog: Catalog) {
    this.#catalog = catalog
  }

  get sizeBytes(): number {
    return this.#closedBytes + (this.#open?.length ?? 0)
  }

  addEntry(entry: RowEntry): void {
    const isAdd = entry.action === 'add'
    // The owner may commit between two records, which must not show the first half of an update as a delete.
    const out = this.#writer(isAdd && this.#endsInRetraction)
    this.#endsInRetraction = !isAdd
    if (entry.partitionId !== this.#partitionId || entry.tableId !== this.#tableId) this.#name(entry, out)
    writeEntry(out, entry)
  }

  addNote(json: string): void {
    writeNote(this.#writer(this.#endsInRetraction), json)
  }

  #name({ partitionId, tableId }: RowEntry, out: ByteWriter): void {
    const write = (naming: Naming): void => writeNote(out, JSON.stringify(naming))
    if (!this.#partitionIds.has(partitionId))
      write({ kind: 'partition', id: partitionId, ...this.#catalog.partition(partitionId) })
    if (!this.#tableIds.has(tableId)) write({ kind: 'table', id: tableId, name: this.#catalog.tableName(tableId) })
    this.#partitionIds.add(partitionId)
    this.#tableIds.add(tableId)
    this.#partitionId = partitionId
    this.#tableId = tableId
  }

  #writer(mayOverflow: boolean): ByteWriter {
    const open = this.#open
    if (open !== undefined && open.length < (mayOverflow ? MOST_FIRST_HALF_BYTES : RECORD_BYTES)) return open
    this.closeRecord()
    // After one full record, the next is likely to fill too.
    this.#open = new ByteWriter(open ? Math.ceil(1.05 * RECORD_BYTES) : FIRST_CAPACITY_BYTES)
    this.#open.byte(VERSION)
    return this.#open
  }

  closeRecord(): void {
    if (!this.#open) return
    this.#closed.push(this.#open.written())
    this.#closedBytes += this.#open.length
    this.#open = undefined
    this.#endsInRetraction = false
    this.#partitionIds.clear()
    this.#tableIds.clear()
    this.#partitionId = NO_ID
  }

  take(): Buffer[] {
    this.closeRecord()
    const records = this.#closed
    this.#closed = []
    this.#closedBytes = 0
    return records
  }
}
