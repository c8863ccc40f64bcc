import { Change, type SourceTable } from '../../../src/changelog/change.ts'
import type { ColumnTypes } from '../../../src/changelog/columns.ts'
import type { Message } from '../../../src/changelog/message.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { badData } from '../../../src/support/errors.ts'
import type { KeyReader } from '../key-reader.ts'
import { MessageKeys } from '../keys.ts'
import { Tables } from '../tables.ts'
import type { RowDecoder } from '../types/row-decoder.ts'
import { SourceBlock } from './source-block.ts'

/** Create, read in a snapshot, update, delete, truncate, and a logical message. */
export const OPS = ['c', 'r', 'u', 'd', 't', 'm'] as const
export type DebeziumOp = (typeof OPS)[number]

/** A key change comes as a delete that names the new key, and a create that names the old one. */
const NEW_KEY_HEADER = '__debezium.newkey'
export const OLD_KEY_HEADER = '__debezium.oldkey'

/** Turns Debezium's events into changes, whichever encoding they came in. */
export class DebeziumEvents {
  /** For the caller to fill before each event. */
  readonly source = new SourceBlock()
  readonly keys: MessageKeys
  readonly #cdcTables = new Tables('cdc')
  readonly #retractTables = new Tables('retract', { hasWholeRows: true })
  readonly #keyTables = new Tables('cdc')

  constructor(keyReader: KeyReader) {
    this.keys = new MessageKeys(keyReader)
  }

  /** An envelope with no `source` is Flink's: it retracts whole rows, and sends an update as a delete and a create. */
  envelope(
    op: DebeziumOp,
    before: Row | undefined,
    after: Row | undefined,
    decoder: RowDecoder,
    message: Message,
    changes: Change[],
  ): void {
    if (op === 'm') return
    if (!after && op !== 'd' && op !== 't') throw badData(`"op" is "${op}", but "after" holds no row`)
    if (this.source.isPresent) {
      changes.push(this.change(op, before, after, decoder, decoder.types, message))
      return
    }
    const table = this.#retractTables.unnamed(undefined, decoder.types)
    if (op === 'd') {
      if (!before) throw badData('"op" is "d", but "before" holds no row')
      const change = new Change('-D', decoder.decode(before), table, message)
      change.mayPrecedeAdd = true
      changes.push(change)
    } else if (op === 't') changes.push(new Change('truncate', undefined, table, message))
    else {
      const change = new Change(op === 'u' ? 'update' : '+I', decoder.decode(after as Row), table, message)
      if (op === 'u' && before) change.before = decoder.decode(before)
      changes.push(change)
    }
  }

  /** What a connector's own event means. The rows are not yet decoded. */
  change(
    op: Exclude<DebeziumOp, 'm'>,
    before: Row | undefined,
    after: Row | undefined,
    decoder: RowDecoder,
    types: ColumnTypes,
    message: Message,
  ): Change {
    const table = this.#table(this.keys.read(message, after ?? before), types)
    let change: Change
    if (op === 't') change = new Change('truncate', undefined, table, message)
    else if (op === 'd') {
      const image = before && decoder.decode(before)
      const row = image && hasAnyValue(image) ? image : (this.keys.row() ?? image)
      if (!row) throw badData('a delete has neither a "before" nor a key to say which row it removes')
      change = new Change('-D', row, table, message)
      change.otherKey = this.keys.fromHeader(message, NEW_KEY_HEADER)
    } else {
      change = new Change(op === 'u' ? 'update' : '+I', decoder.decode(after as Row), table, message)
      if (op === 'u' && before) change.before = decoder.decode(before)
      // A snapshot reads every value, so there the placeholder's text is just text.
      if (op !== 'r') change.unavailable = decoder.unavailableIn(change.row as Row)
      if (op === 'c') change.otherKey = this.keys.fromHeader(message, OLD_KEY_HEADER)
    }
    this.source.stamp(change)
    return change
  }

  /** Undefined if the message has no key that names columns. */
  tombstone(message: Message): Change | undefined {
    const key = this.keys.read(message)
    if (!key) return undefined
    return new Change('tombstone', this.keys.row(), this.#keyTables.unnamed(key, this.keys.types), message)
  }

  #table(key: SourceTable['key'], types: ColumnTypes): SourceTable {
    const { database, schema, table } = this.source
    return this.#cdcTables.get(database, schema, table, key, types)
  }
}

function hasAnyValue(row: Row): boolean {
  for (let field = 0; field < row.fieldCount; field++) if (!row.isNull(field)) return true
  return false
}

const HEARTBEAT = ['ts_ms', 'ts_us', 'ts_ns']
const TRANSACTION_MARKER = [...HEARTBEAT, 'status', 'id', 'event_count', 'data_collections']

/** Whether these are the fields of a heartbeat, a transaction's marker or a schema change, which touch no row. */
export function isNotice(fields: readonly string[]): boolean {
  const has = (field: string): boolean => fields.includes(field)
  if (has('ddl') || has('tableChanges')) return has('source') || has('databaseName')
  const known = has('status') && has('id') && has('event_count') ? TRANSACTION_MARKER : HEARTBEAT
  return fields.length > 0 && fields.every((field) => known.includes(field))
}
