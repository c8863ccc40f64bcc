import type { Row } from '../../../src/changelog/row.ts'
import { badData } from '../../../src/support/errors.ts'
import { JsonRows, type RowReader, type RowReading } from '../rows.ts'
import type { RowDecoder } from '../types/row-decoder.ts'
import { AvroBytes } from './bytes.ts'
import { RowPlan } from './row-plan.ts'
import type { AvroSchema } from './schema.ts'
import { FRAME_BYTES, type SchemaCache, schemaIdAt } from './schema-cache.ts'

/** A top-level schema: null where the value is, and undefined where it is no record and no column is named for it. */
type Branches = (RowPlan | null | undefined)[]

/** Records in Confluent's framing. A key that is not framed is read as JSON, since each side has its own converter. */
export class AvroRows implements RowReader {
  decoder: RowDecoder
  jsonDecoder: RowDecoder
  readonly #schemas: SchemaCache
  readonly #reading: RowReading
  readonly #jsonKeys: JsonRows
  readonly #avro = new AvroBytes()
  readonly #plans = new WeakMap<AvroSchema, Branches>()

  constructor(schemas: SchemaCache, reading: RowReading) {
    this.#schemas = schemas
    this.#reading = reading
    this.#jsonKeys = new JsonRows(reading)
    this.decoder = this.#jsonKeys.decoder
    this.jsonDecoder = this.decoder
  }

  read(bytes: Buffer, start: number, end: number): Row | undefined {
    const { isKey } = this.#reading
    if (isKey && schemaIdAt(bytes, start, end) === undefined) {
      const key = this.#jsonKeys.read(bytes, start, end)
      this.decoder = this.#jsonKeys.decoder
      this.jsonDecoder = this.decoder
      return key
    }
    const schema = this.#schemas.at(bytes, start, end)
    const branches = this.#plans.get(schema) ?? this.#plan(schema)
    const avro = this.#avro.reset(bytes, start + FRAME_BYTES, end)
    const plan = branches[schema.type === 'union' ? avro.index(branches.length) : 0]
    if (plan === undefined && !isKey) throw badData(`the value is no record, but of the type ${schema.type}`)
    if (!plan) return undefined
    this.decoder = plan.decoder
    this.jsonDecoder = plan.jsonDecoder
    const row = plan.read(avro)
    avro.finish()
    return row
  }

  #plan(schema: AvroSchema): Branches {
    const { plainColumn } = this.#reading
    const branches = (schema.type === 'union' ? schema.branches : [schema]).map((branch) => {
      if (branch.type === 'null') return null
      if (branch.type === 'record') return new RowPlan(branch.fields, this.#reading)
      return plainColumn === undefined ? undefined : new RowPlan([{ name: plainColumn, schema: branch }], this.#reading)
    })
    this.#plans.set(schema, branches)
    return branches
  }
}
