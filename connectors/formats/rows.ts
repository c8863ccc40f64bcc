import type { Row } from '../../src/changelog/row.ts'
import { columnsOf } from './connect/schema.ts'
import { SchemaWrapper } from './connect/wrapper.ts'
import type { ValueTypes } from './types/declared-types.ts'
import { RowDecoder, type StandIns, withDeclared } from './types/row-decoder.ts'

/** Reads values that are bare rows. */
export interface RowReader {
  /** Gives undefined for a null. */
  read(bytes: Buffer, start: number, end: number): Row | undefined
  /** Finishes the decoding of the row last read, and has its types. */
  readonly decoder: RowDecoder
  /** The columns of the row last read, where a schema fixes them. It is the same array for the same schema. */
  readonly names?: readonly string[] | undefined
  /** Fields that the reader has left out of the row last read, since its caller would take them out anyway. */
  readonly setAside?: Row | undefined
}

export interface RowReading {
  readonly declared: ValueTypes
  readonly standIns?: StandIns
}

/** JSON objects, with or without Kafka Connect's schema around them. */
export class JsonRows implements RowReader {
  decoder: RowDecoder
  readonly #wrapper: SchemaWrapper<RowDecoder>

  constructor({ declared, standIns }: RowReading) {
    this.decoder = new RowDecoder(declared, standIns)
    this.#wrapper = new SchemaWrapper(
      (schema) => new RowDecoder(withDeclared(columnsOf(schema), declared), standIns),
      this.decoder,
    )
  }

  read(bytes: Buffer, start: number, end: number): Row | undefined {
    this.decoder = this.#wrapper.open(bytes, start, end)
    const row = this.#wrapper.json.readRowOrNull()
    this.#wrapper.close()
    return row
  }
}
