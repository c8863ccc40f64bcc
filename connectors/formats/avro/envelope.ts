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
import { AvroBytes, choiceAt, NEVER_NULL, nullByteOf } from './bytes.ts'
import { RowPlan } from './row-plan.ts'
import { type AvroField, type AvroSchema, fieldsOf, splitNull } from './schema.ts'
import { BySchema, FRAME_BYTES, type SchemaCache } from './schema-cache.ts'
import { type ReadText, recordStep, type Step, skipStep, textReader } from './steps.ts'

/** One field of an envelope: an image, the op, or one that a step reads or skips. */
interface Part {
  readonly nullByte: number
  readonly isBefore: boolean
  readonly image: RowPlan | undefined
  readonly readOp: ReadText | undefined
  readonly step: Step
}

/** Undefined for a notice, which has nothing to read. */
type EnvelopePlan = { readonly parts: readonly Part[]; readonly decoder: RowDecoder } | undefined

/** Debezium's envelope in Avro, as the connectors and Flink write it. */
export class AvroEnvelopes implements Format {
  readonly #reading: RowReading
  readonly #events: DebeziumEvents
  readonly #avro = new AvroBytes()
  readonly #plans: BySchema<EnvelopePlan>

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
    let op: string | undefined
    let before: Row | undefined
    let after: Row | undefined
    const avro = this.#avro.reset(bytes, valueStart + FRAME_BYTES, valueEnd)
    this.#events.source.clear()
    for (let i = 0; i < plan.parts.length; i++) {
      const { nullByte, isBefore, image, readOp, step } = plan.parts[i]
      if (nullByte !== NEVER_NULL && choiceAt(avro.view, avro.at++, valueEnd) === nullByte) continue
      if (image !== undefined) {
        const row = image.read(avro)
        if (isBefore) before = row
        else after = row
      } else if (readOp !== undefined) op = readOp(avro)
      else step(avro)
    }
    avro.finish()
    if (!isOp(op)) throw unknownWord('op', JSON.stringify(op), 'c, r, u, d, t or m')
    this.#events.envelope(op, before, after, plan.decoder, message, changes)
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
    const parts = fields.map(({ name, schema: given }): Part => {
      const { nullBranch, rest } = splitNull(given)
      const inner = rest.type === 'record' ? rest.fields : undefined
      const isImage = inner !== undefined && (name === 'before' || name === 'after')
      return {
        nullByte: nullByteOf(nullBranch),
        isBefore: name === 'before',
        image: isImage ? (inner === columns ? after : new RowPlan(inner, this.#reading)) : undefined,
        readOp: name === 'op' ? textReader(rest) : undefined,
        step: name === 'source' && inner ? recordStep(inner, (field) => this.#sourceStep(field)) : skipStep(rest),
      }
    })
    return { parts, decoder: after.decoder }
  }

  #sourceStep({ name, schema }: AvroField): Step | undefined {
    const { source } = this.#events
    const field: SourceField | undefined = SOURCE_FIELDS.find((known) => known === name)
    if (!field) return undefined
    if (schema.type === 'int' || schema.type === 'long') return (avro) => source.setNumber(field, Number(avro.count()))
    const readText = textReader(schema)
    return readText && ((avro) => source.setText(field, readText(avro)))
  }
}

function isOp(text: string | undefined): text is DebeziumOp {
  for (let i = 0; i < OPS.length; i++) if (OPS[i] === text) return true
  return false
}
