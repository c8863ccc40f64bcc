import { OPEN_OBJECT } from '../../src/changelog/json-scanner.ts'
import type { Row } from '../../src/changelog/row.ts'
import { RowBuilder } from '../../src/changelog/row-builder.ts'
import { columnsOf, valueTypeOf } from './connect/schema.ts'
import { SchemaWrapper } from './connect/wrapper.ts'
import type { ValueTypes } from './types/declared-types.ts'
import { RowDecoder, type StandIns, withDeclared } from './types/row-decoder.ts'

/** Reads keys, or values, that are bare rows. */
export interface RowReader {
  /** Gives undefined for a null, and for a plain value that no column has been named for. */
  read(bytes: Buffer, start: number, end: number): Row | undefined
  /** Finishes the decoding of the row last read, and has its types. */
  readonly decoder: RowDecoder
  /** Decodes a row of the same columns that comes as JSON, as a key in a header does. */
  readonly jsonDecoder: RowDecoder
  /** Fields that the reader has left out of the row last read, as `setsAside` lets it. */
  readonly setAside?: Row | undefined
}

export interface RowReading {
  readonly declared: ValueTypes
  readonly standIns?: StandIns
  /** For keys: the column that a plain value belongs to. Without it, such a key is passed over. */
  readonly plainColumn?: string
  readonly isKey?: boolean
  /** Names the fields that the caller would take out of each row. A reader that builds its rows may spare it that. */
  readonly setsAside?: (name: string) => boolean
}

const builder = new RowBuilder()

/** JSON objects, with or without Kafka Connect's schema around them. */
export class JsonRows implements RowReader {
  decoder: RowDecoder
  readonly #wrapper: SchemaWrapper<RowDecoder>
  readonly #reading: RowReading

  constructor(reading: RowReading) {
    const { declared, standIns, plainColumn } = reading
    this.#reading = reading
    this.decoder = new RowDecoder(declared, standIns)
    this.#wrapper = new SchemaWrapper((schema) => {
      const isPlain = schema.type !== 'struct' && plainColumn !== undefined
      const columns = isPlain ? new Map([[plainColumn, valueTypeOf(schema)]]) : columnsOf(schema)
      return new RowDecoder(withDeclared(columns, declared), standIns)
    }, this.decoder)
  }

  get jsonDecoder(): RowDecoder {
    return this.decoder
  }

  read(bytes: Buffer, start: number, end: number): Row | undefined {
    this.decoder = this.#wrapper.open(bytes, start, end)
    const { json } = this.#wrapper
    const { isKey, plainColumn } = this.#reading
    if (isKey && json.peek() !== OPEN_OBJECT) {
      if (plainColumn === undefined) return undefined
      const text = json.at > start ? json.readJson() : plainKeyJson(bytes.toString('utf8', start, end))
      return text === 'null' ? undefined : builder.begin().name(plainColumn).json(text).finish()
    }
    const row = json.readRowOrNull()
    this.#wrapper.close()
    return row
  }
}

/** A plain key is a JSON number or string, or else text with no quotes. */
function plainKeyJson(text: string): string {
  return /^(?:-?(?:0|[1-9]\d*)(?:\.\d+)?|".*")$/s.test(text) ? text : JSON.stringify(text)
}
