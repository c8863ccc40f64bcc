import type { ColumnTypes } from '../../src/changelog/columns.ts'
import { ABSENT, type Message } from '../../src/changelog/message.ts'
import { Name, type Row } from '../../src/changelog/row.ts'
import { RowBuilder } from '../../src/changelog/row-builder.ts'
import { hasCode } from '../../src/support/errors.ts'
import { JsonKeys, type KeyReader } from './key-reader.ts'
import { Memo } from './memo.ts'
import { faultIn } from './messages.ts'

/** Debezium's topic router adds this to keys; no row has it. */
const ROUTING_COLUMN = new Name('__dbz__physicalTableIdentifier')
/** Flink CDC starts its keys with this. */
const TABLE_ID = new Name('TableId')
const PLACE = "in the message's key,"

type Columns = readonly string[] | undefined

const builder = new RowBuilder()

/** Reads the source's key from a message's. */
export class MessageKeys {
  readonly #reader: KeyReader
  readonly #headerReader = new JsonKeys()
  readonly #shapes = new Memo((names: readonly string[]) => ({
    columns: columnsAmong(names),
    startsWithTableId: names[0] === TABLE_ID.text,
    afterTableId: columnsAmong(names.slice(1)),
  }))
  #columns: Columns
  #hasTableId = false

  constructor(reader: KeyReader) {
    this.#reader = reader
  }

  /** Reads a message's key, which the other methods then speak of, and gives its columns. */
  read({ bytes, keyStart, keyEnd }: Message, row?: Row): Columns {
    this.#columns = undefined
    if (keyStart === ABSENT || keyEnd === keyStart) return undefined
    let names: Columns
    try {
      names = this.#reader.open(bytes, keyStart, keyEnd)
    } catch (error) {
      throw faultIn(PLACE, error)
    }
    if (names === undefined) return undefined
    const { columns, startsWithTableId, afterTableId } = this.#shapes.of(names)
    this.#hasTableId = startsWithTableId && row !== undefined && row.find(TABLE_ID) < 0
    this.#columns = this.#hasTableId ? afterTableId : columns
    return this.#columns
  }

  get types(): ColumnTypes {
    return this.#reader.decoder.types
  }

  row(): Row | undefined {
    if (this.#columns === undefined) return undefined
    try {
      const key = this.#reader.row()
      return this.#reader.decoder.decode(without(this.#hasTableId ? without(key, TABLE_ID) : key, ROUTING_COLUMN))
    } catch (error) {
      throw faultIn(PLACE, error)
    }
  }

  /** Another key of the same table, from a header. */
  fromHeader(message: Message, name: string): Row | undefined {
    const value = this.#columns && headerOf(message, name)
    if (!value) return undefined
    try {
      if (!this.#headerReader.open(value, 0, value.length)) return undefined
      return this.#reader.jsonDecoder.decode(without(this.#headerReader.row(), ROUTING_COLUMN))
    } catch (error) {
      // Connect's default header converter writes no valid JSON for some values. Only a placeholder needs this key,
      // and one that cannot be filled is refused in its turn.
      if (hasCode(error, 'BAD_DATA')) return undefined
      throw error
    }
  }
}

function columnsAmong(names: readonly string[]): Columns {
  const columns = names.filter((name) => name !== ROUTING_COLUMN.text)
  return columns.length > 0 ? columns : undefined
}

function headerOf(message: Message, name: string): Buffer | null {
  const headers = message.headers()
  for (let i = 0; i < headers.length; i++) if (headers[i][0] === name) return headers[i][1]
  return null
}

function without(row: Row, name: Name): Row {
  const field = row.find(name)
  if (field < 0) return row
  return builder
    .begin()
    .fieldsFrom(row, 0, field)
    .fieldsFrom(row, field + 1, row.fieldCount)
    .finishDistinct()
}
