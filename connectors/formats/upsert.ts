import { Change } from '../../src/changelog/change.ts'
import type { ColumnTypes } from '../../src/changelog/columns.ts'
import type { Format } from '../../src/changelog/format.ts'
import { ABSENT, type Message } from '../../src/changelog/message.ts'
import { overlay } from '../../src/changelog/overlay.ts'
import { Name, type Row } from '../../src/changelog/row.ts'
import { badData } from '../../src/support/errors.ts'
import { PLAIN_KEY_ADVICE, requireBareRow } from './bare-rows.ts'
import { JsonKeys, type KeyReader } from './key-reader.ts'
import { MessageKeys } from './keys.ts'
import { Memo } from './memo.ts'
import { isTombstone } from './messages.ts'
import type { FormatOptions } from './options.ts'
import { JsonRows, type RowReader } from './rows.ts'
import { Tables } from './tables.ts'
import { declaredTypes } from './types/declared-types.ts'

export function upsertJson(options: FormatOptions): Format {
  const declared = declaredTypes(options, 'other')
  const keys = new JsonKeys(declared, options['key-column'])
  return new Upserts(keys, new JsonRows({ declared }), 'json')
}

/** The key's columns in the key, the row in the value, and a tombstone to delete. */
export class Upserts implements Format {
  readonly #keys: MessageKeys
  readonly #values: RowReader
  readonly #family: string
  readonly #tables = new Tables('upsert', { hasWholeRows: true })
  readonly #keyNames = new Memo((columns: readonly string[]) => columns.map((column) => new Name(column)))
  readonly #joined = new Memo((key: ColumnTypes) => new Memo((value: ColumnTypes) => new Map([...key, ...value])))

  constructor(keys: KeyReader, values: RowReader, family: 'json' | 'avro') {
    this.#keys = new MessageKeys(keys)
    this.#values = values
    this.#family = family
  }

  decode(message: Message, changes: Change[]): void {
    const value = isTombstone(message)
      ? undefined
      : this.#values.read(message.bytes, message.valueStart, message.valueEnd)
    if (value) requireBareRow(value, this.#values.names, this.#family)
    const columns = this.#keys.read(message)
    if (value) {
      changes.push(this.#upsert(value, columns, message))
      return
    }
    const key = this.#keys.row()
    if (!key) {
      const advice = message.keyStart === ABSENT ? 'A dump needs its keys, as kcat -J prints them' : PLAIN_KEY_ADVICE
      throw badData(`a tombstone has no key with columns to say which row it deletes. ${advice}`)
    }
    changes.push(new Change('tombstone', key, this.#tables.unnamed(columns, this.#keys.types), message))
  }

  #upsert(value: Row, columns: readonly string[] | undefined, message: Message): Change {
    const { decoder } = this.#values
    let row = decoder.decode(value)
    let { types } = decoder
    // Flink can leave the key's columns out of the value.
    if (columns && !hasAll(row, this.#keyNames.of(columns))) {
      row = overlay(this.#keys.row() as Row, row)
      types = this.#joined.of(this.#keys.types).of(types)
    }
    return new Change('update', row, this.#tables.unnamed(columns, types), message)
  }
}

function hasAll(row: Row, names: readonly Name[]): boolean {
  for (let i = 0; i < names.length; i++) if (row.find(names[i]) < 0) return false
  return true
}
