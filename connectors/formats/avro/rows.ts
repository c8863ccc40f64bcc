import type { Row } from '../../../src/changelog/row.ts'
import { badData } from '../../../src/support/errors.ts'
import { JsonRows, type RowReader, type RowReading } from '../rows.ts'
import type { RowDecoder } from '../types/row-decoder.ts'
import { AvroBytes } from './bytes.ts'
import { RowPlan } from './row-plan.ts'
import type { AvroSchema } from './schema.ts'
import { BySchema, FRAME_BYTES, type SchemaCache, schemaIdAt } from './schema-cache.ts'

/** One type of a top-level schema: null where the value is, and undefined where it is no record and no column is named for it. */
type Branch = { readonly own: RowPlan; readonly trailing: RowPlan | undefined } | null | undefined

/** Records in Confluent's framing. A key that is not framed is read as JSON, since each side has its own converter. */
export class AvroRows implements RowReader {
  decoder: RowDecoder
  jsonDecoder: RowDecoder
  setAside: Row | undefined
  readonly #reading: RowReading
  readonly #jsonKeys: JsonRows
  readonly #avro = new AvroBytes()
  readonly #plans: BySchema<{ readonly type: AvroSchema['type']; readonly branches: Branch[] }>

  constructor(schemas: SchemaCache, reading: RowReading) {
    this.#plans = new BySchema(schemas, (schema) => ({
      type: schema.type,
      branches: (schema.type === 'union' ? schema.branches : [schema]).map((branch) => this.#branchOf(branch)),
    }))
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
    const { type, branches } = this.#plans.at(bytes, start, end)
    const avro = this.#avro.reset(bytes, start + FRAME_BYTES, end)
    const branch = branches[type === 'union' ? avro.index(branches.length) : 0]
    if (branch === undefined && !isKey) throw badData(`the value is no record, but of the type ${type}`)
    if (!branch) return undefined
    this.decoder = branch.own.decoder
    this.jsonDecoder = branch.own.jsonDecoder
    const row = branch.own.read(avro)
    this.setAside = branch.trailing?.read(avro)
    avro.finish()
    return row
  }

  #branchOf(schema: AvroSchema): Branch {
    const { plainColumn, setsAside } = this.#reading
    if (schema.type === 'null') return null
    const fields =
      schema.type === 'record' ? schema.fields : plainColumn !== undefined && [{ name: plainColumn, schema }]
    if (!fields) return undefined
    const ownCount = fields.findLastIndex(({ name }) => !setsAside?.(name)) + 1
    const trailing = ownCount < fields.length ? new RowPlan(fields.slice(ownCount), this.#reading) : undefined
    return { own: new RowPlan(fields.slice(0, ownCount), this.#reading), trailing }
  }
}
