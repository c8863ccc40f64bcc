// A value with facts about it is the JSON array [HEAD,VALUE], or [HEAD] where there is no value. It has no white space
// outside its two parts, so the value is found without being read.

import { JsonReader } from '../../changelog/json-reader.ts'
import { CLOSE_ARRAY, OPEN_ARRAY } from '../../changelog/json-scanner.ts'

const reader = new JsonReader()

export interface Envelope<Head> {
  readonly head: Head
  /** As JSON. */
  readonly value: Buffer | undefined
}

export function wrap(head: object, value: Buffer | undefined): Buffer {
  const start = `[${JSON.stringify(head)}${value ? ',' : ''}`
  const envelope = Buffer.allocUnsafe(Buffer.byteLength(start) + (value?.length ?? 0) + 1)
  const valueStart = envelope.write(start)
  if (value) envelope.set(value, valueStart)
  envelope[envelope.length - 1] = CLOSE_ARRAY
  return envelope
}

/** The value shares the envelope's memory. */
export function unwrap<Head>(envelope: Buffer): Envelope<Head> {
  const head = JSON.parse(reader.reset(envelope, 1, envelope.length).readJson())
  return { head, value: reader.at + 1 < envelope.length ? envelope.subarray(reader.at + 1, -1) : undefined }
}

/** Tells an envelope from a table's row, which is an object. */
export function isEnvelope(row: Buffer): boolean {
  return row[0] === OPEN_ARRAY
}
