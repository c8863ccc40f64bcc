import { FIELD_WIDTH, type Row } from '../../../src/changelog/row.ts'
import { RowTape } from '../../../src/changelog/row-tape.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'
import type { RowReading } from '../rows.ts'
import { RowDecoder, withDeclared } from '../types/row-decoder.ts'
import type { AvroBytes } from './bytes.ts'
import { Fields } from './fields.ts'
import type { AvroField } from './schema.ts'
import { compile } from './transcoder.ts'
import { avroValueType } from './value-types.ts'

const BLOCK_BYTES = 64 * 1024

const tape = new RowTape()
/** Many rows share it, and a full one lives on for as long as they do. */
let block = new ByteWriter(BLOCK_BYTES)

/** How one Avro record becomes a row. */
export class RowPlan {
  readonly names: readonly string[]
  /** For what is left to do: the declared types. */
  readonly decoder: RowDecoder
  readonly jsonDecoder: RowDecoder
  readonly #fields: Fields

  constructor(fields: readonly AvroField[], { declared, standIns }: RowReading) {
    const own = new Map(fields.map(({ name, schema }) => [name, avroValueType(schema)]))
    const types = withDeclared(own, declared)
    const left = [...types].map(([name, type]) => [name, type === own.get(name) ? { type: type.type } : type] as const)
    this.decoder = new RowDecoder(new Map(left), standIns?.forColumns(own))
    this.jsonDecoder = new RowDecoder(types)
    this.#fields = new Fields(fields, compile)
    this.names = fields.map(({ name }) => name)
  }

  read(avro: AvroBytes): Row {
    if (block.length > BLOCK_BYTES * 0.9) block = new ByteWriter(BLOCK_BYTES)
    const out = block
    const start = out.length
    const first = tape.beginWith(this.names.length)
    tape.hash = this.#fields.write(avro, out, 0, tape.facts, first)
    tape.next = first + this.names.length * FIELD_WIDTH
    return tape.finish(out.bytes, out.view, start, out.length)
  }
}
