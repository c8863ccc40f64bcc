import { parseValue } from '../changelog/values.ts'
import { decodeKey, UNKNOWN_SHAPE } from '../map/keys.ts'
import type { EntryView, Page, PageQuery, PartitionLostListener, Registration } from '../map/map.ts'
import { registrationOf } from '../map/map-base.ts'
import { PagePicker, type RowPage } from '../map/query/paging.ts'
import { NO_FACTS } from '../map/store/entry.ts'
import type { TableRow } from '../outbox/host.ts'
import { encodeKey, type Key } from '../service/key-values.ts'
import type { Sink } from '../service/sink.ts'

/** The reads of a map that a remote client cannot make of rows, for a sink with a map or without. */
export class TableMap {
  readonly #sink: Sink

  constructor(sink: Sink) {
    this.#sink = sink
  }

  size(): Promise<number> {
    return this.#sink.table.size()
  }

  async page(query: PageQuery): Promise<Page<unknown>> {
    const { table, fed } = this.#sink
    const { rows, next } = await (fed.config ? fed.map.pageOfRows(query) : this.#scanForPage(query))
    const shape = (await table.knownShape()) ?? UNKNOWN_SHAPE
    return { entries: rows.map(({ key, row }) => [decodeKey(shape, key) as Key, parseValue(row)]), next }
  }

  async #scanForPage(query: PageQuery): Promise<RowPage<TableRow>> {
    const { table, fed } = this.#sink
    const picker = new PagePicker<TableRow>(query, () => ({ shape: table.shape ?? UNKNOWN_SHAPE }))
    await table.knownShape()
    return picker.pick(table.pages({ from: picker.firstKey, where: await fed.textOf(query.where) }), true)
  }

  async getEntryView(key: Key): Promise<EntryView<unknown> | undefined> {
    const { table, fed } = this.#sink
    const shape = await table.knownShape()
    const encoded = shape && encodeKey(shape, key, false)
    const row = encoded && (await table.get(encoded))
    if (!row) return undefined
    const facts = fed.config && (await fed.map.getEntryView(key))
    return { ...NO_FACTS, ...facts, key: decodeKey(shape, encoded) as Key, value: parseValue(row) }
  }

  async addPartitionLostListener(listener: PartitionLostListener): Promise<Registration> {
    const { name, fed, shards } = this.#sink
    if (fed.config) return fed.map.addPartitionLostListener(listener)
    return registrationOf(shards.lost$.subscribe((partition) => listener({ map: name, partition })))
  }
}
