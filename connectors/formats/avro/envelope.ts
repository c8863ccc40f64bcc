import type { Change } from '../../../src/changelog/change.ts'
import type { Format } from '../../../src/changelog/format.ts'
import type { Message } from '../../../src/changelog/message.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { badData } from '../../../src/support/errors.ts'
import { DebeziumEvents, type DebeziumOp, isNotice, OPS } from '../debezium/events.ts'
import { SOURCE_FIELDS, type SourceField } from '../debezium/source-block.ts'
import type { KeyReader } from '../key-reader.ts'
import { isTombstone, unknownWord } from '../messages.ts'
import type { RowReading } from '../rows.ts'
import type { RowDecoder } from '../types/row-decoder.ts'
import { AvroBytes } from './bytes.ts'
import { RecordWalk } from './record-walk.ts'
import { RowPlan } from './row-plan.ts'
import { type AvroField, type AvroSchema, fieldsOf } from './schema.ts'
import { BySchema, FRAME_BYTES, type SchemaCache } from './schema-cache.ts'
import { TextReader } from './text-reader.ts'

/** A field of `source`, which is a count unless it has a reader of text. */
interface SourcePart {
  readonly field: SourceField
  readonly text: TextReader | undefined
}

type Part =
  | { readonly kind: 'before' | 'after'; readonly reader: RowPlan }
  | { readonly kind: 'op'; readonly reader: TextReader }
  | { readonly kind: 'source'; readonly reader: RecordWalk<SourcePart> }

/** Undefined for a notice, which has nothing to read. */
type EnvelopePlan = { readonly walk: RecordWalk<Part>; readonly decoder: RowDecoder } | undefined

/** Debezium's envelope in Avro, as the connectors and Flink write it. */
export class AvroEnvelopes implements Format {
  readonly #events: DebeziumEvents
  readonly #avro = new AvroBytes()
  readonly #plans: BySchema<EnvelopePlan>

  constructor(schemas: SchemaCache, keys: KeyReader, reading: RowReading) {
    this.#plans = new BySchema(schemas, (schema) => planOf(schema, reading))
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
    const { walk, decoder } = plan
    let op: string | undefined
    let before: Row | undefined
    let after: Row | undefined
    const avro = this.#avro.reset(bytes, valueStart + FRAME_BYTES, valueEnd)
    this.#events.source.clear()
    for (let part = walk.first(avro); part !== undefined; part = walk.next(avro)) {
      if (part.kind === 'op') op = part.reader.read(avro)
      else if (part.kind === 'source') this.#readSource(part.reader, avro)
      else {
        const row = part.reader.read(avro)
        if (part.kind === 'before') before = row
        else after = row
      }
    }
    avro.finish()
    if (!isOp(op)) throw unknownWord('op', JSON.stringify(op), 'c, r, u, d, t or m')
    this.#events.envelope(op, before, after, decoder, message, changes)
  }

  #readSource(walk: RecordWalk<SourcePart>, avro: AvroBytes): void {
    const { source } = this.#events
    for (let part = walk.first(avro); part !== undefined; part = walk.next(avro)) {
      if (part.text === undefined) source.setNumber(part.field, avro.nearestCount())
      else source.setText(part.field, part.text.read(avro))
    }
  }
}

function planOf(schema: AvroSchema, reading: RowReading): EnvelopePlan {
  const fields = schema.type === 'record' ? schema.fields : []
  const names = fields.map(({ name }) => name)
  if (isNotice(names)) return undefined
  const columns = fieldsOf(fields.find(({ name }) => name === 'after')?.schema)
  if (!names.includes('op') || !(columns || names.includes('message'))) {
    const guess = names.includes('__deleted') ? 'debezium-flat-avro' : 'upsert-avro'
    throw badData(`the message seems to be ${guess}: its schema has no "op" with a row in "after"`)
  }
  const after = new RowPlan(columns ?? [], reading)
  const partOf = ({ name, schema: type }: AvroField): Part | undefined => {
    const text = name === 'op' && TextReader.of(type)
    if (text) return { kind: 'op', reader: text }
    if (type.type !== 'record') return undefined
    if (name === 'source') return { kind: 'source', reader: new RecordWalk(type.fields, sourcePartOf) }
    if (name === 'after') return { kind: 'after', reader: after }
    if (name !== 'before') return undefined
    return { kind: 'before', reader: type.fields === columns ? after : new RowPlan(type.fields, reading) }
  }
  return { walk: new RecordWalk(fields, partOf), decoder: after.decoder }
}

function sourcePartOf({ name, schema }: AvroField): SourcePart | undefined {
  const field = SOURCE_FIELDS.find((known) => known === name)
  const text = TextReader.of(schema)
  return field && (text || schema.type === 'int' || schema.type === 'long') ? { field, text } : undefined
}

function isOp(text: string | undefined): text is DebeziumOp {
  for (let i = 0; i < OPS.length; i++) if (OPS[i] === text) return true
  return false
}
