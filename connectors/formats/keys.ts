import type { ColumnTypes } from '../../src/changelog/columns.ts'
import { ABSENT, type Message } from '../../src/changelog/message.ts'
import { Name, type Row } from '../../src/changelog/row.ts'
import { RowBuilder } from '../../src/changelog/row-builder.ts'
import { badData, hasCode } from '../../src/support/errors.ts'
import { JsonRows, type RowReader } from './rows.ts'

/** Debezium's topic router adds this to keys; no row has it. */
const ROUTING_COLUMN = '__dbz__physicalTableIdentifier'
/** Flink CDC starts its keys with this. */
const TABLE_ID = new Name('TableId')
const MOST_SHAPES = 256

interface KeyShape {
  readonly fields: readonly Name[]
  readonly columns: readonly string[] | undefined
}

const builder = new RowBuilder()

/** Reads the source's key from a message's. */
export class MessageKeys {
  readonly #reader: RowReader
  readonly #headerReader = new JsonRows({ declared: new Map(), isKey: true })
  readonly #shapes: KeyShape[] = []
  #key: Row | undefined

  constructor(reader: RowReader) {
    this.#reader = reader
  }

  /** Reads a message's key, which the other methods then speak of, and gives its columns. */
  read({ bytes, keyStart, keyEnd }: Message, row?: Row): readonly string[] | undefined {
    this.#key = undefined
    if (keyStart === ABSENT || keyEnd === keyStart) return undefined
    try {
      this.#key = this.#reader.read(bytes, keyStart, keyEnd)
    } catch (error) {
      throw hasCode(error, 'BAD_DATA') ? badData(`in the message's key, ${error.message}`) : error
    }
    if (!this.#key) return undefined
    if (row && this.#key.find(TABLE_ID) === 0 && row.find(TABLE_ID) < 0) this.#key = without(this.#key, 0)
    const { fields, columns } = this.#shapeOf(this.#key)
    if (!columns) this.#key = undefined
    else if (columns.length < fields.length) this.#key = withoutRouting(this.#key)
    return columns
  }

  get types(): ColumnTypes {
    return this.#reader.decoder.types
  }

  row(): Row | undefined {
    return this.#key && this.#reader.decoder.decode(this.#key)
  }

  /** Another key of the same table, from a header. */
  fromHeader(message: Message, name: string): Row | undefined {
    const value = this.#key && message.headers().find((header) => header[0] === name)?.[1]
    if (!value) return undefined
    try {
      const key = this.#headerReader.read(value, 0, value.length)
      return key && this.#reader.jsonDecoder.decode(withoutRouting(key))
    } catch (error) {
      // Connect's default header converter writes no valid JSON for some values. Only a placeholder needs this key,
      // and one that cannot be filled is refused in its turn.
      if (hasCode(error, 'BAD_DATA')) return undefined
      throw error
    }
  }

  #shapeOf(key: Row): KeyShape {
    for (const shape of this.#shapes) if (hasFields(key, shape.fields)) return shape
    const names = key.names()
    const columns = names.filter((name) => name !== ROUTING_COLUMN)
    const shape = { fields: names.map((name) => new Name(name)), columns: columns.length > 0 ? columns : undefined }
    if (this.#shapes.unshift(shape) > MOST_SHAPES) this.#shapes.pop()
    return shape
  }
}

function hasFields(row: Row, fields: readonly Name[]): boolean {
  if (row.fieldCount !== fields.length) return false
  for (let field = 0; field < fields.length; field++) if (row.find(fields[field]) !== field) return false
  return true
}

const ROUTING_NAME = new Name(ROUTING_COLUMN)

function withoutRouting(key: Row): Row {
  const field = key.find(ROUTING_NAME)
  return field < 0 ? key : without(key, field)
}

function without(row: Row, dropped: number): Row {
  return builder.subset(row, (_, field) => field !== dropped)
}
