import type { Row } from '../../../src/changelog/row.ts'
import { badData } from '../../../src/support/errors.ts'
import type { RowReader, RowReading } from '../rows.ts'
import { RowDecoder } from '../types/row-decoder.ts'
import { Branches } from './branches.ts'
import { AvroBytes } from './bytes.ts'
import { RowPlan } from './row-plan.ts'
import type { AvroField } from './schema.ts'
import { BySchema, FRAME_BYTES, type SchemaCache } from './schema-cache.ts'

interface Plan {
  readonly own: RowPlan
  readonly trailing: RowPlan | undefined
}

/** Records in Confluent's framing. */
export class AvroRows implements RowReader {
  decoder: RowDecoder
  names: readonly string[] | undefined
  setAside: Row | undefined
  readonly #avro = new AvroBytes()
  readonly #plans: BySchema<Branches<Plan | string | undefined>>

  /** Fields that `setsAside` names are kept out of the row if they come last. */
  constructor(schemas: SchemaCache, reading: RowReading, setsAside = (_name: string) => false) {
    const planOf = (fields: readonly AvroField[]): Plan => {
      const ownCount = fields.findLastIndex(({ name }) => !setsAside(name)) + 1
      const trailing = ownCount < fields.length ? new RowPlan(fields.slice(ownCount), reading) : undefined
      return { own: new RowPlan(fields.slice(0, ownCount), reading), trailing }
    }
    this.#plans = new BySchema(
      schemas,
      (schema) =>
        new Branches(schema, (branch) => {
          if (branch.type === 'record') return planOf(branch.fields)
          return branch.type === 'null' ? undefined : branch.type
        }),
    )
    this.decoder = new RowDecoder(reading.declared)
  }

  read(bytes: Buffer, start: number, end: number): Row | undefined {
    const avro = this.#avro.reset(bytes, start + FRAME_BYTES, end)
    const plan = this.#plans.at(bytes, start, end).choose(avro)
    if (plan === undefined) return undefined
    if (typeof plan === 'string') throw badData(`the value is no record, but of the type ${plan}`)
    this.decoder = plan.own.decoder
    this.names = plan.own.names
    const row = plan.own.read(avro)
    this.setAside = plan.trailing?.read(avro)
    avro.finish()
    return row
  }
}
