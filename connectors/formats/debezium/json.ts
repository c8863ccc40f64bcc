import type { Change } from '../../../src/changelog/change.ts'
import type { Format } from '../../../src/changelog/format.ts'
import { parseBounded } from '../../../src/changelog/json-outline.ts'
import { Vocabulary } from '../../../src/changelog/json-reader.ts'
import type { Message } from '../../../src/changelog/message.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { columnsOf, fieldsOf } from '../connect/schema.ts'
import { SchemaWrapper } from '../connect/wrapper.ts'
import { JsonKeys } from '../key-reader.ts'
import { isTombstone, unknownWord } from '../messages.ts'
import type { FormatOptions } from '../options.ts'
import { declaredTypes } from '../types/declared-types.ts'
import { RowDecoder, withDeclared } from '../types/row-decoder.ts'
import { DebeziumEvents, type DebeziumOp, isNotice, OPS } from './events.ts'
import { Placeholders } from './placeholders.ts'

const FIELDS = new Vocabulary(['before', 'after', 'op', 'source'])
const OP_WORDS = new Vocabulary(OPS)

export function debeziumJson(options: FormatOptions): Format {
  return new DebeziumJson(options)
}

class DebeziumJson implements Format {
  readonly #wrapper: SchemaWrapper<RowDecoder>
  readonly #events: DebeziumEvents

  constructor(options: FormatOptions) {
    const declared = declaredTypes(options, 'connect')
    const placeholders = new Placeholders(options.placeholder)
    const keys = new JsonKeys(declared, options['key-column'])
    this.#events = new DebeziumEvents(keys)
    this.#wrapper = new SchemaWrapper((schema) => {
      const image = fieldsOf(schema).find(({ field }) => field === 'after' || field === 'before')
      return new RowDecoder(withDeclared(columnsOf(image), declared), placeholders)
    }, new RowDecoder(declared, placeholders))
  }

  decode(message: Message, changes: Change[]): void {
    if (isTombstone(message) || !this.#decodeEnvelope(message, changes)) {
      // A delete came before it, so one with no key loses nothing.
      const tombstone = this.#events.tombstone(message)
      if (tombstone) changes.push(tombstone)
    }
  }

  /** Gives false if the payload is null. */
  #decodeEnvelope(message: Message, changes: Change[]): boolean {
    const decoder = this.#wrapper.open(message.bytes, message.valueStart, message.valueEnd)
    const { json } = this.#wrapper
    if (json.takeNull()) {
      this.#wrapper.close()
      return false
    }
    const { source } = this.#events
    const start = json.at
    let op: DebeziumOp | undefined
    let before: Row | undefined
    let after: Row | undefined
    source.clear()
    json.enterObject()
    for (let field = json.nextField(FIELDS); field; field = json.nextField(FIELDS)) {
      if (field === 'before') before = json.readRowOrNull()
      else if (field === 'after') after = json.readRowOrNull()
      else if (field === 'op') op = json.readWord(OP_WORDS)
      else if (field === 'source') source.readJson(json)
      else json.skipValue()
    }
    const end = json.at
    this.#wrapper.close()
    if (op) this.#events.envelope(op, before, after, decoder, message, changes)
    else requireNotice(parseBounded(message.bytes, start, end) as Record<string, unknown>)
    return true
  }
}

function requireNotice(fields: Record<string, unknown>): void {
  const names = Object.keys(fields)
  // A marker's counts are null at its start, and some converters leave nulls out.
  if (fields.status === 'BEGIN' || fields.status === 'END') names.push('event_count')
  if (!isNotice(names)) throw unknownWord('op', JSON.stringify(fields.op), 'c, r, u, d, t or m')
}
