import { encodeKeyPart } from '../../src/changelog/key.ts'
import { readNetChanges, writeNetChange } from '../../src/changelog/net-changes.ts'
import { type EntryChange, SOME_ROW, type StoreBackend } from '../../src/map/standalone/store/backend.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { CallSharer } from './call-sharer.ts'
import type { PostgresStoreSettings } from './config.ts'
import { openWriter, type PostgresSettings } from './destination.ts'
import { type EntryLayout, PAIRS, rowLayout } from './entry-layout.ts'
import { afterFirstConnect } from './errors.ts'
import { hasUnstorableText } from './input-text.ts'
import { tableNameOf } from './names.ts'
import { RowFinder } from './row-finder.ts'
import { Database } from './sessions.ts'
import type { TableWriter } from './table-writer.ts'

/** The built-in map store. It writes as the destination does, and so makes the table and adds its columns. */
export class PostgresStore implements StoreBackend {
  readonly isWritable = true
  readonly #settings: PostgresSettings
  readonly #layout: EntryLayout
  readonly #database: Database
  readonly #finder: RowFinder
  readonly #loads = new CallSharer((keys: readonly Buffer[]) => this.#load(keys))
  readonly #writes = new CallSharer((changes: readonly EntryChange[]) => this.#write(changes).then(() => []))
  #writer: Promise<TableWriter> | undefined

  private constructor(settings: PostgresSettings, layout: EntryLayout) {
    this.#settings = settings
    this.#layout = layout
    this.#database = new Database(settings.urls[0])
    this.#finder = new RowFinder(this.#database, settings, layout.shape)
  }

  /** Only a fence makes it connect at once, so that earlier holders are refused from now on. */
  static async open(
    given: PostgresStoreSettings,
    { map, fence }: { readonly map: string; readonly fence?: bigint | undefined },
  ): Promise<PostgresStore> {
    const settings = { ...tableNameOf(given, map), urls: given.url, lockFence: fence }
    const store = new PostgresStore(settings, given.key ? rowLayout(given.key) : PAIRS)
    try {
      if (fence !== undefined) await store.#connect()
      return store
    } catch (error) {
      await store.close()
      throw afterFirstConnect(error)
    }
  }

  load(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    return this.#loads.call(keys)
  }

  async #load(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    const rows = await this.#finder.find(keys.map((key) => this.#layout.columnsOf(key)))
    return rows.map((row) => row && this.#layout.valueOf(row))
  }

  async *keyPages(): AsyncIterable<readonly Buffer[]> {
    for await (const page of this.#finder.keyPages()) yield page.map((key) => this.#layout.keyOf(key))
  }

  check(change: EntryChange): void {
    this.#asRow(change)
  }

  /** Undefined for the delete of a key that no row can have. */
  #asRow({ key, row }: EntryChange): EntryChange | undefined {
    const columns = this.#layout.columnsOf(key)
    if (columns && !columns.some(hasUnstorableText)) {
      const encoded = Buffer.concat(columns.map((json) => encodeKeyPart(json, false)))
      return { key: encoded, row: row && this.#layout.rowOf(columns, row) }
    }
    if (!row) return undefined
    const unstorable = 'the key holds U+0000 or half a surrogate pair, which Postgres cannot store'
    const misshapen = `the key must be an object with exactly ${this.#layout.shape.key.join(', ')}`
    throw new UpsinkError('REJECTED', columns ? unstorable : misshapen)
  }

  async write(changes: readonly EntryChange[]): Promise<void> {
    await this.#writes.call(changes)
  }

  async #write(changes: readonly EntryChange[]): Promise<void> {
    const out = new ByteWriter()
    for (const change of changes.map((one) => this.#asRow(one))) {
      if (change) writeNetChange(out, change.key, SOME_ROW, change.row)
    }
    const writer = await this.#connect()
    await writer.write({ changes: readNetChanges(out.written()), table: this.#layout.shape, mark: '' })
  }

  /** A writer without marks holds no session between its writes, so one serves through any outage. */
  #connect(): Promise<TableWriter> {
    const role = { prefix: '', shard: 0, lane: 0, isExactlyOnce: false, table: this.#layout.shape }
    this.#writer ??= openWriter(this.#database, this.#settings, role).catch((error: unknown) => {
      this.#writer = undefined
      throw error
    })
    return this.#writer
  }

  async close(): Promise<void> {
    this.#database.close()
  }
}
