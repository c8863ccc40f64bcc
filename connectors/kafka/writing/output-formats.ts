import { parseRow } from '../../../src/changelog/json-reader.ts'
import type { NetChange } from '../../../src/changelog/net-changes.ts'
import { Name } from '../../../src/changelog/row.ts'
import { ByteWriter, viewOf } from '../../../src/support/bytes.ts'
import type { KafkaDestinationOptions } from '../config.ts'
import type { BatchWriter, Span } from '../records/batch-writer.ts'

/** How a net change is spelled as records. All of them have the key's columns as their key. */
export interface OutputFormat {
  /** Whether the last record of each key says all that a reader needs, so that compaction loses nothing. */
  readonly isTable: boolean
  write(change: NetChange, key: Span, out: BatchWriter): void
  /** The row that a key has if this is its last value. */
  rowOf(value: Buffer): Buffer | undefined
}

const scratch = new ByteWriter()
const value: Span = { view: scratch.view, start: 0, end: 0 }

function pointAt(view: DataView, start: number, end: number): Span {
  value.view = view
  value.start = start
  value.end = end
  return value
}

const literal = (text: string): DataView => viewOf(Buffer.from(text))

function append(text: DataView): void {
  scratch.range(text, 0, text.byteLength)
}

function begin(text: DataView): void {
  scratch.length = 0
  append(text)
}

function end(text: DataView): Span {
  append(text)
  return pointAt(scratch.view, 0, scratch.length)
}

function hasPrevious(change: NetChange): boolean {
  return change.previousStart < change.rowStart
}

/** A delete whose row is not known names its key alone. */
function appendPrevious(change: NetChange, key: Span): void {
  if (hasPrevious(change)) scratch.range(change.view, change.previousStart, change.rowStart)
  else scratch.range(key.view, key.start, key.end)
}

function fieldOf(json: Buffer, name: Name): Buffer | undefined {
  const envelope = parseRow(json)
  const field = envelope.find(name)
  return field < 0 || envelope.isNull(field)
    ? undefined
    : json.subarray(envelope.valueStart(field), envelope.valueEnd(field))
}

const upsertJson: OutputFormat = {
  isTable: true,
  write: (change, key, out) =>
    out.add(key, change.isDelete ? undefined : pointAt(change.view, change.rowStart, change.end)),
  rowOf: (row) => row,
}

const [BEFORE, AFTER, NULL] = ['{"before":', ',"after":', 'null'].map(literal)
const [CREATED, UPDATED, DELETED] = ['c', 'u', 'd'].map((op) => literal(`,"op":"${op}"}`))
const AFTER_FIELD = new Name('after')

const debeziumJson: OutputFormat = {
  isTable: false,
  write(change, key, out) {
    const op = change.isDelete ? DELETED : hasPrevious(change) ? UPDATED : CREATED
    begin(BEFORE)
    if (op === CREATED) append(NULL)
    else appendPrevious(change, key)
    append(AFTER)
    if (op === DELETED) append(NULL)
    else scratch.range(change.view, change.rowStart, change.end)
    out.add(key, end(op))
  },
  rowOf: (json) => fieldOf(json, AFTER_FIELD),
}

const [INSERT, RETRACT, UPDATE, DELETE] = ['+I', '-U', '+U', '-D'].map((op) => literal(`{"op":"${op}","data":`))
const CLOSE = literal('}')
const [OP_FIELD, DATA_FIELD] = [new Name('op'), new Name('data')]

const changelogJson: OutputFormat = {
  isTable: false,
  write(change, key, out) {
    if (change.isDelete || hasPrevious(change)) {
      begin(change.isDelete ? DELETE : RETRACT)
      appendPrevious(change, key)
      out.add(key, end(CLOSE))
    }
    if (change.isDelete) return
    begin(hasPrevious(change) ? UPDATE : INSERT)
    scratch.range(change.view, change.rowStart, change.end)
    out.add(key, end(CLOSE))
  },
  rowOf: (json) => (fieldOf(json, OP_FIELD)?.toString().startsWith('"+') ? fieldOf(json, DATA_FIELD) : undefined),
}

export const OUTPUT_FORMATS: Record<KafkaDestinationOptions['format'], OutputFormat> = {
  'upsert-json': upsertJson,
  'debezium-json': debeziumJson,
  'changelog-json': changelogJson,
}
