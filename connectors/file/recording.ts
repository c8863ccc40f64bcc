// A recording, version 1, is UTF-8 JSON lines. The first is its head:
//
//   {"upsink-recording":1,"schemas":{ID:[TEXT,...] or CAUSE,...}}
//
// An id has the text of its Avro schema after those of all that it refers to, or why the registry gave none. Each other
// line is a message, in the order to read them in:
//
//   {"topic":NAME,"partition":N,"offset":N,"key":BYTES,"value":BYTES,"headers":[[NAME,BYTES],...]}
//
// BYTES is null, a string if they are UTF-8 text, or else {"base64":TEXT}. `headers` is left out if there are none, and
// `fault` is added to a message that Kafka's own record did not let anyone read. No line depends on another message's,
// so a recording can be cut down with grep or head, and two can be joined with cat.

import { isUtf8 } from 'node:buffer'
import { parseBounded } from '../../src/changelog/json-outline.ts'
import { type Header, keyOf, type Message, payloadOf } from '../../src/changelog/message.ts'
import { messageOf, UpsinkError } from '../../src/support/errors.ts'
import { type FileMessage, joinParts, type Partitions } from './file-message.ts'

const VERSION = 1
const MARK = 'upsink-recording'
/** A tool such as `jq -S` puts the mark after the schemas. */
const MARK_FIRST = Buffer.from(`{"${MARK}":`)
const SCHEMAS_FIRST = Buffer.from('{"schemas":')
const MARK_LAST = new RegExp(`, ?"${MARK}": ?\\d+}\\s*$`)
const MARK_LAST_BYTES = 64

/** By id: a schema's text after those of all that it refers to, or why there is no such schema. */
export type RecordedSchemas = Readonly<Record<string, readonly string[] | string>>

type RecordedBytes = string | { readonly base64: string } | null

/** As a line should be. It is not yet checked. */
interface RecordedMessage {
  readonly topic: string
  readonly partition: number
  readonly offset: number
  readonly key?: RecordedBytes
  readonly value?: RecordedBytes
  readonly headers?: [name: string, value: RecordedBytes][]
  readonly fault?: string
}

export function headLine(schemas: RecordedSchemas): string {
  return `${JSON.stringify({ [MARK]: VERSION, schemas })}\n`
}

export function messageLine(message: Message): string {
  const { origin, offset, fault } = message
  const headers = message.headers().map(([name, value]) => [name, recordedBytes(value)])
  return `${JSON.stringify({
    topic: origin.topic,
    partition: origin.partition,
    offset,
    key: recordedBytes(keyOf(message)),
    value: recordedBytes(payloadOf(message)),
    headers: headers.length > 0 ? headers : undefined,
    fault,
  })}\n`
}

/** Small Avro values are often valid UTF-8, but no text has a zero byte. */
function recordedBytes(bytes: Buffer | null | undefined): RecordedBytes {
  if (!bytes) return null
  return isUtf8(bytes) && !bytes.includes(0) ? bytes.toString() : { base64: bytes.toString('base64') }
}

/** Whether a line that starts like this is worth reading to its end for `isHead`. */
export function mayBeHead(bytes: Buffer, start: number): boolean {
  return isAt(MARK_FIRST, bytes, start) || isAt(SCHEMAS_FIRST, bytes, start)
}

export function isHead(bytes: Buffer, start: number, end: number): boolean {
  if (!isAt(SCHEMAS_FIRST, bytes, start)) return isAt(MARK_FIRST, bytes, start)
  return MARK_LAST.test(bytes.toString('latin1', Math.max(start, end - MARK_LAST_BYTES), end))
}

function isAt(text: Buffer, bytes: Buffer, start: number): boolean {
  return text.every((byte, i) => bytes[start + i] === byte)
}

/** `place` names the line in errors. */
export function readHead(line: Buffer, place: string): RecordedSchemas {
  const refusal = (cause: string): UpsinkError => new UpsinkError('SOURCE', `The recording at ${place} ${cause}.`)
  let head: { [MARK]: unknown; schemas?: unknown }
  try {
    head = parseBounded(line) as typeof head
  } catch {
    throw refusal('has a damaged head. Record it again')
  }
  if (head[MARK] !== VERSION)
    throw refusal(`has format version ${JSON.stringify(head[MARK])}, and this release reads ${VERSION}`)
  const isText = (text: unknown): boolean => typeof text === 'string'
  const { schemas } = head
  if (typeof schemas !== 'object' || schemas === null || !Object.values(schemas).flat().every(isText))
    throw refusal('has damaged schemas. Record it again')
  return schemas as RecordedSchemas
}

/** Reads the lines after a recording's head. */
export class RecordingDump {
  readonly #partitions: Partitions

  constructor(partitions: Partitions) {
    this.#partitions = partitions
  }

  /** Turns the line into the message that it describes, or gives it a fault. */
  unpack(line: FileMessage): boolean {
    try {
      this.#unpack(line)
    } catch (error) {
      const cause = error instanceof SyntaxError ? 'it is not JSON' : messageOf(error)
      line.fault = `this line of the recording is damaged: ${cause}`
    }
    return true
  }

  #unpack(line: FileMessage): void {
    const text = line.bytes.subarray(line.valueStart, line.valueEnd)
    if (!isUtf8(text)) throw new Error('it is not UTF-8')
    const { topic, partition, offset, key, value, headers = [], fault } = parseBounded(text) as RecordedMessage
    const isIndex = (given: unknown): boolean => Number.isSafeInteger(given) && (given as number) >= 0
    if (typeof topic !== 'string' || !isIndex(partition) || !isIndex(offset))
      throw new Error('expected a topic, a partition and an offset')
    if (!Array.isArray(headers) || !headers.every((header) => typeof header?.[0] === 'string'))
      throw new Error('expected each header as a name and a value')
    const [keyBytes, valueBytes] = [bytesFrom(key ?? null), bytesFrom(value)]
    line.headerList = headers.map(([name, content]): Header => [name, bytesFrom(content)])
    line.origin = this.#partitions.get(topic, partition)
    line.offset = offset
    line.fault = typeof fault === 'string' ? fault : undefined
    Object.assign(line, joinParts(keyBytes, valueBytes))
  }
}

function bytesFrom(recorded: RecordedBytes | undefined): Buffer | null {
  if (recorded === null) return null
  if (typeof recorded === 'string') return Buffer.from(recorded)
  const bytes = typeof recorded?.base64 === 'string' ? Buffer.from(recorded.base64, 'base64') : undefined
  // Node's decoder passes over whatever is not base64.
  if (!bytes || bytes.toString('base64') !== recorded?.base64) throw new Error('expected null, a string or base64')
  return bytes
}
