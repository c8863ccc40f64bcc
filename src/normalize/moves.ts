import { parseRow } from '../changelog/json-reader.ts'
import type { Row } from '../changelog/row.ts'
import type { Catalog } from '../materializer/catalog.ts'
import type { MoveNews, News, Peers } from '../materializer/peers.ts'
import { ByteWriter, VarintReader, viewOf } from '../support/bytes.ts'
import type { HeldMessages } from './held-messages.ts'
import type { KeyChanges, Move } from './key-changes.ts'

/**
 * Takes each half of a key change on every shard. The one that reads a half cannot know which will read the other, so
 * all keep the note of the first, and all remove it at the second.
 */
export class Moves {
  readonly #keyChanges: KeyChanges
  readonly #held: HeldMessages
  readonly #catalog: Catalog
  readonly #peers: Peers | undefined

  constructor(keyChanges: KeyChanges, held: HeldMessages, catalog: Catalog, peers: Peers | undefined) {
    this.#keyChanges = keyChanges
    this.#held = held
    this.#catalog = catalog
    this.#peers = peers
  }

  depart(move: Move, oldRow: Row | undefined, isCreateToCome: boolean): void {
    this.#peers?.tellAll({ kind: 'departure', oldRow: oldRow?.toString(), ...this.#newsOf(move, isCreateToCome) })
    this.#noteDelete(move, oldRow, isCreateToCome)
  }

  arrive(move: Move, isDeleteToCome: boolean): void {
    this.#peers?.tellAll({ kind: 'arrival', ...this.#newsOf(move, isDeleteToCome) })
    this.#keyChanges.noteCreate(move, isDeleteToCome)
  }

  hear(news: Extract<News, MoveNews>): void {
    const [from, to] = [news.from, news.to].map((key) => {
      const id = new ByteWriter(64)
      id.varint(this.#catalog.tableId(news.table))
      id.buffer(Buffer.from(key, 'base64'))
      return id.written()
    })
    const move = { from, to, position: news.position }
    if (news.kind === 'arrival') this.#keyChanges.noteCreate(move, news.isOtherHalfToCome)
    else this.#noteDelete(move, news.oldRow ? parseRow(Buffer.from(news.oldRow)) : undefined, news.isOtherHalfToCome)
  }

  #noteDelete(move: Move, oldRow: Row | undefined, isCreateToCome: boolean): void {
    this.#keyChanges.noteDelete(move, oldRow, isCreateToCome)
    this.#held.wake(move.to)
  }

  /** A table's id means nothing to another shard, so its name goes instead. */
  #newsOf({ from, to, position }: Move, isOtherHalfToCome: boolean): MoveNews {
    const reader = new VarintReader(viewOf(from), 0)
    const table = this.#catalog.tableName(reader.next())
    const [fromKey, toKey] = [from, to].map((id) => id.toString('base64', reader.at))
    return { table, from: fromKey, to: toKey, position, isOtherHalfToCome }
  }
}
