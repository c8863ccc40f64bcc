import { Name, type Row } from '../../../src/changelog/row.ts'
import { RowBuilder } from '../../../src/changelog/row-builder.ts'
import { badData } from '../../../src/support/errors.ts'
import { JsonRows, type RowReader, type RowReading } from '../rows.ts'
import { RowDecoder, withDeclared } from '../types/row-decoder.ts'
import { AvroBytes } from './bytes.ts'
import { type AvroField, type AvroSchema, withoutNull } from './schema.ts'
import { FRAME_BYTES, type SchemaCache, schemaIdAt } from './schema-cache.ts'
import { compile, type Transcode } from './transcoder.ts'
import { avroValueType } from './value-types.ts'

const builder = new RowBuilder()

/** How the fields of one Avro record become a row. */
export class RowPlan {
  /** For what is left to do: the declared types. */
  readonly decoder: RowDecoder
  readonly jsonDecoder: RowDecoder
  readonly #names: Name[]
  readonly #values: Transcode[]

  constructor(fields: readonly AvroField[], { declared, standIns }: RowReading) {
    const own = new Map(fields.map(({ name, schema }) => [name, avroValueType(schema)]))
    const columns = withDeclared(own, declared)
    const left = [...columns].map(
      ([name, type]) => [name, type === own.get(name) ? { type: type.type } : type] as const,
    )
    this.decoder = new RowDecoder(new Map(left), standIns?.forColumns(own))
    this.jsonDecoder = new RowDecoder(columns)
    this.#names = fields.map(({ name }) => new Name(name))
    this.#values = fields.map(({ schema }) => compile(schema))
  }

  read(avro: AvroBytes): Row {
    builder.begin()
    for (let i = 0; i < this.#values.length; i++) this.#values[i](avro, builder.named(this.#names[i]).out, 1)
    return builder.finish()
  }
}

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

/** The fields of a record that may be null. */
export function fieldsOf(schema: AvroSchema | undefined): AvroField[] | undefined {
  const record = schema && withoutNull(schema)
  return record?.type === 'record' ? record.fields : undefined
}
