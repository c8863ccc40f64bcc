import type { Row } from '../../../src/changelog/row.ts'
import { JsonKeys, type KeyReader } from '../key-reader.ts'
import type { ValueTypes } from '../types/declared-types.ts'
import type { RowDecoder } from '../types/row-decoder.ts'
import { Branches } from './branches.ts'
import { AvroBytes } from './bytes.ts'
import { RecordWalk } from './record-walk.ts'
import { RowPlan } from './row-plan.ts'
import type { AvroSchema } from './schema.ts'
import { BySchema, FRAME_BYTES, type SchemaCache, schemaIdAt } from './schema-cache.ts'

type Plan = { readonly row: RowPlan; readonly check: RecordWalk<never> } | undefined

/** Keys in Confluent's framing. One that is not framed is read as JSON, since each side has its own converter. */
export class AvroKeys implements KeyReader {
  readonly #jsonKeys: JsonKeys
  readonly #avro = new AvroBytes()
  readonly #plans: BySchema<Branches<Plan>>
  /** Of the open key, unless that is JSON. */
  #plan: RowPlan | undefined
  #start = 0

  constructor(schemas: SchemaCache, declared: ValueTypes, plainColumn: string | undefined) {
    const planOf = (schema: AvroSchema): Plan => {
      const isPlain = plainColumn !== undefined && schema.type !== 'null'
      const fields = schema.type === 'record' ? schema.fields : isPlain ? [{ name: plainColumn, schema }] : undefined
      return fields && { row: new RowPlan(fields, { declared }), check: new RecordWalk(fields) }
    }
    this.#plans = new BySchema(schemas, (schema) => new Branches(schema, planOf))
    this.#jsonKeys = new JsonKeys(declared, plainColumn)
  }

  get decoder(): RowDecoder {
    return (this.#plan ?? this.#jsonKeys).decoder
  }

  get jsonDecoder(): RowDecoder {
    return (this.#plan ?? this.#jsonKeys).jsonDecoder
  }

  open(bytes: Buffer, start: number, end: number): readonly string[] | undefined {
    if (schemaIdAt(bytes, start, end) === undefined) {
      this.#plan = undefined
      return this.#jsonKeys.open(bytes, start, end)
    }
    const avro = this.#avro.reset(bytes, start + FRAME_BYTES, end)
    const plan = this.#plans.at(bytes, start, end).choose(avro)
    if (plan === undefined) return undefined
    this.#plan = plan.row
    this.#start = avro.at
    plan.check.first(avro)
    avro.finish()
    return plan.row.names
  }

  row(): Row {
    if (this.#plan === undefined) return this.#jsonKeys.row()
    this.#avro.at = this.#start
    return this.#plan.read(this.#avro)
  }
}
