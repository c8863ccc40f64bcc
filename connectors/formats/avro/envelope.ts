import type { Change } from '../../../src/changelog/change.ts'
import type { Format } from '../../../src/changelog/format.ts'
import type { Message } from '../../../src/changelog/message.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { equalBytes, viewOf } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { DebeziumEvents, type DebeziumOp, isNotice, OPS } from '../debezium/events.ts'
import { SOURCE_FIELDS, type SourceField } from '../debezium/source-block.ts'
import { isTombstone, unknownWord } from '../messages.ts'
import type { RowReader, RowReading } from '../rows.ts'
import type { RowDecoder } from '../types/row-decoder.ts'
import { AvroBytes } from './bytes.ts'
import { fieldsOf, RowPlan } from './rows.ts'
import type { AvroField, AvroSchema } from './schema.ts'
import { FRAME_BYTES, type SchemaCache } from './schema-cache.ts'
import { compileSkip } from './transcoder.ts'

type Step = (avro: AvroBytes) => void

/** Undefined for a notice, which has nothing to read. */
type EnvelopePlan = { readonly read: Step; readonly decoder: RowDecoder } | undefined

/** Debezium's envelope in Avro, as the connectors and Flink write it. */
export class AvroEnvelopes implements Format {
  readonly #schemas: SchemaCache
  readonly #reading: RowReading
  readonly #events: DebeziumEvents
  readonly #avro = new AvroBytes()
  readonly #plans = new WeakMap<AvroSchema, EnvelopePlan>()
  // The message in hand.
  #op: string | undefined
  #before: Row | undefined
  #after: Row | undefined

  constructor(schemas: SchemaCache, keys: RowReader, reading: RowReading) {
    this.#schemas = schemas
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
    const schema = this.#schemas.at(bytes, valueStart, valueEnd)
    const plan = this.#plans.get(schema) ?? this.#plan(schema)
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
    const fields = fieldsOf(schema) ?? []
    const names = fields.map(({ name }) => name)
    if (isNotice(names)) return undefined
    const imageFields = (image: string) => fieldsOf(fields.find(({ name }) => name === image)?.schema)
    const columns = imageFields('after')
    if (!names.includes('op') || !(columns || names.includes('message'))) {
      const guess = names.includes('__deleted') ? 'debezium-flat-avro' : 'upsert-avro'
      throw badData(`the message seems to be ${guess}: its schema has no "op" with a row in "after"`)
    }
    const after = new RowPlan(columns ?? [], this.#reading)
    // Debezium names one record for both images, and Flink writes two of the same fields.
    const before = new RowPlan(imageFields('before') ?? [], this.#reading)
    const read = recordStep(schema, ({ name, schema: type }) => {
      if (name === 'op') return textStep(type, (text) => (this.#op = text))
      if (!fieldsOf(type)) return undefined
      if (name === 'before') return unlessNull(type, (avro) => (this.#before = before.read(avro)))
      if (name === 'after') return unlessNull(type, (avro) => (this.#after = after.read(avro)))
      return name === 'source' ? recordStep(type, (field) => this.#sourceStep(field)) : undefined
    })
    const plan = { read, decoder: after.decoder }
    this.#plans.set(schema, plan)
    return plan
  }

  #sourceStep({ name, schema }: AvroField): Step | undefined {
    const { source } = this.#events
    const field: SourceField | undefined = SOURCE_FIELDS.find((known) => known === name)
    if (!field) return undefined
    return eachBranch(schema, (branch) =>
      branch.type === 'int' || branch.type === 'long'
        ? (avro) => source.setNumber(field, Number(avro.count()))
        : textStep(branch, (text) => source.setText(field, text)),
    )
  }
}

/** A step for each type that a value may have. Where there is none, the value is skipped. */
function eachBranch(schema: AvroSchema, stepOf: (branch: AvroSchema) => Step | undefined): Step {
  if (schema.type !== 'union') return stepOf(schema) ?? compileSkip(schema)
  const steps = schema.branches.map((branch) => eachBranch(branch, stepOf))
  return (avro) => steps[avro.index(steps.length)](avro)
}

function unlessNull(schema: AvroSchema, step: Step): Step {
  return eachBranch(schema, (branch) => (branch.type === 'null' ? undefined : step))
}

function recordStep(schema: AvroSchema, stepOf: (field: AvroField) => Step | undefined): Step {
  const steps = (fieldsOf(schema) ?? []).map((field) => stepOf(field) ?? compileSkip(field.schema))
  return unlessNull(schema, (avro) => {
    for (let i = 0; i < steps.length; i++) steps[i](avro)
  })
}

/** These texts mostly repeat from message to message, and comparing bytes costs less than making a string. */
function textStep(schema: AvroSchema, take: (text: string) => void): Step {
  let lastBytes = viewOf(Buffer.alloc(0))
  let lastText = ''
  return eachBranch(schema, (branch) => {
    if (branch.type === 'enum') return (avro) => take(branch.symbols[avro.index(branch.symbols.length)])
    if (branch.type !== 'string') return undefined
    return (avro) => {
      const start = avro.takeSized()
      const length = avro.at - start
      if (length === 1 && avro.bytes[start] < 0x80) return take(String.fromCharCode(avro.bytes[start]))
      if (length !== lastBytes.byteLength || !equalBytes(lastBytes, 0, avro.view, start, length)) {
        lastText = avro.bytes.toString('utf8', start, avro.at)
        lastBytes = viewOf(Buffer.from(lastText))
      }
      take(lastText)
    }
  })
}
