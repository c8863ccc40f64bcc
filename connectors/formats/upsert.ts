import { Change } from '../../src/changelog/change.ts'
import type { ColumnTypes } from '../../src/changelog/columns.ts'
import type { Format } from '../../src/changelog/format.ts'
import { ABSENT, type Message } from '../../src/changelog/message.ts'
import { hasColumnsOf, overlay } from '../../src/changelog/overlay.ts'
import type { Row } from '../../src/changelog/row.ts'
import { badData } from '../../src/support/errors.ts'
import { envelopeFormat, notBareRow, PLAIN_KEY_ADVICE } from './bare-rows.ts'
import { MessageKeys } from './keys.ts'
import { isTombstone } from './messages.ts'
import type { FormatOptions } from './options.ts'
import { JsonRows, type RowReader } from './rows.ts'
import { Tables } from './tables.ts'
import { declaredTypes } from './types/declared-types.ts'

export function upsertJson(options: FormatOptions): Format {
  const declared = declaredTypes(options, 'other')
  const keys = new JsonRows({ declared, isKey: true, plainColumn: options['key-column'] })
  return new Upserts(keys, new JsonRows({ declared }), 'json')
}

/** The key's columns in the key, the row in the value, and a tombstone to delete. */
export class Upserts implements Format {
  readonly #keys: MessageKeys
  readonly #values: RowReader
  readonly #family: string
  readonly #tables = new Tables('upsert', { hasWholeRows: true })
  #joined: { key: ColumnTypes; value: ColumnTypes; both: ColumnTypes } | undefined

  constructor(keys: RowReader, values: RowReader, family: 'json' | 'avro') {
    this.#keys = new MessageKeys(keys)
    this.#values = values
    this.#family = family
  }

  decode(message: Message, changes: Change[]): void {
    const value = isTombstone(message)
      ? undefined
      : this.#values.read(message.bytes, message.valueStart, message.valueEnd)
    const otherFormat = value && envelopeFormat(value)
    if (otherFormat) throw notBareRow(otherFormat, this.#family)
    const columns = this.#keys.read(message)
    const key = this.#keys.row()
    if (value) {
      changes.push(this.#upsert(value, key, columns, message))
      return
    }
    if (!key) {
      const advice = message.keyStart === ABSENT ? 'A dump needs its keys, as kcat -J prints them' : PLAIN_KEY_ADVICE
      throw badData(`a tombstone has no key with columns to say which row it deletes. ${advice}`)
    }
    changes.push(new Change('tombstone', key, this.#tables.unnamed(columns, this.#keys.types), message))
  }

  #upsert(value: Row, key: Row | undefined, columns: readonly string[] | undefined, message: Message): Change {
    const { decoder } = this.#values
    let row = decoder.decode(value)
    let { types } = decoder
    // Flink can leave the key's columns out of the value.
    if (key && !hasColumnsOf(row, key)) {
      row = overlay(key, row)
      types = this.#join(this.#keys.types, types)
    }
    return new Change('update', row, this.#tables.unnamed(columns, types), message)
  }

  #join(key: ColumnTypes, value: ColumnTypes): ColumnTypes {
    if (this.#joined?.key !== key || this.#joined.value !== value) {
      this.#joined = { key, value, both: new Map([...key, ...value]) }
    }
    return this.#joined.both
  }
}
