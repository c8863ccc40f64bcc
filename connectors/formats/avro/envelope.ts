import type { Change } from '../../../src/changelog/change.ts'
import type { Format } from '../../../src/changelog/format.ts'
import type { Message } from '../../../src/changelog/message.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { badData } from '../../../src/support/errors.ts'
import { DebeziumEvents, type DebeziumOp, isNotice, OPS } from '../debezium/events.ts'
import { SOURCE_FIELDS, type SourceField } from '../debezium/source-block.ts'
import { isTombstone, unknownWord } from '../messages.ts'
import type { RowReader, RowReading } from '../rows.ts'
import type { RowDecoder } from '../types/row-decoder.ts'
import { AvroBytes } from './bytes.ts'
import { RowPlan } from './row-plan.ts'
import { type AvroField, type AvroSchema, fieldsOf } from './schema.ts'
import { BySchema, FRAME_BYTES, type SchemaCache } from './schema-cache.ts'
import { recordStep, type Step, textStep } from './steps.ts'

/** Undefined for a notice, which has nothing to read. */
type EnvelopePlan = { readonly read: Step; readonly decoder: RowDecoder } | undefined

/** Debezium's envelope in Avro, as the connectors and Flink write it. */
export class AvroEnvelopes implements Format {
  readonly #reading: RowReading
  readonly #events: DebeziumEvents
  readonly #avro = new AvroBytes()
  readonly #plans: BySchema<EnvelopePlan>
  // The message in hand.
  #op: string | undefined
  #before: Row | undefined
  #after: Row | undefined

  constructor(schemas: SchemaCache, keys: RowReader, reading: RowReading) {
    this.#plans = new BySchema(schemas, (schema) => this.#plan(schema))
    this.#reading = reading
    this.#events = new DebeziumEvents(keys)
  }

  decode(message: Message, changes: Change[]): void {
    if (isTombstone(message)) {
      const tombstone = this.#events.tombstone(message)
      if (tombstone) changes.push(tombstone)
      return
    }
    const { bytes, valueStart, valueEnd } = message
    const plan = this.#plans.at(bytes, valueStart, valueEnd)
    if (!plan) return
    this.#op = this.#before = this.#after = undefined
    this.#events.source.clear()
    plan.read(this.#avro.reset(bytes, valueStart + FRAME_BYTES, valueEnd))
    this.#avro.finish()
    const op = this.#op as DebeziumOp | undefined
    if (!op || !OPS.includes(op)) throw unknownWord('op', JSON.stringify(op), 'c, r, u, d, t or m')
    this.#events.envelope(op, this.#before, this.#after, plan.decoder, message, changes)
  }

  #plan(schema: AvroSchema): EnvelopePlan {
    const fields = schema.type === 'record' ? schema.fields : []
    const names = fields.map(({ name }) => name)
    if (isNotice(names)) return undefined
    const columns = fieldsOf(fields.find(({ name }) => name === 'after')?.schema)
    if (!names.includes('op') || !(columns || names.includes('message'))) {
      const guess = names.includes('__deleted') ? 'debezium-flat-avro' : 'upsert-avro'
      throw badData(`the message seems to be ${guess}: its schema has no "op" with a row in "after"`)
    }
    const after = new RowPlan(columns ?? [], this.#reading)
    const read = recordStep(fields, ({ name, schema: type }) => {
      if (name === 'op') return textStep(type, (text) => (this.#op = text))
      if (type.type !== 'record') return undefined
      if (name === 'source') return recordStep(type.fields, (field) => this.#sourceStep(field))
      if (name === 'after') return (avro) => (this.#after = after.read(avro))
      if (name !== 'before') return undefined
      const before = type.fields === columns ? after : new RowPlan(type.fields, this.#reading)
      return (avro) => (this.#before = before.read(avro))
    })
    return { read, decoder: after.decoder }
  }

  #sourceStep({ name, schema }: AvroField): Step | undefined {
    const { source } = this.#events
    const field: SourceField | undefined = SOURCE_FIELDS.find((known) => known === name)
    if (!field) return undefined
    if (schema.type === 'int' || schema.type === 'long') return (avro) => source.setNumber(field, Number(avro.count()))
    return textStep(schema, (text) => source.setText(field, text))
  }
}
