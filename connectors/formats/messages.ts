import { JsonReader } from '../../src/changelog/json-reader.ts'
import { MINUS } from '../../src/changelog/json-scanner.ts'
import { ABSENT, type Message } from '../../src/changelog/message.ts'
import { badData, hasCode } from '../../src/support/errors.ts'

/** Producers that cannot send an absent value send an empty one, or JSON's null. */
export function isTombstone({ bytes, valueStart, valueEnd }: Message): boolean {
  const length = valueEnd - valueStart
  if (length > 4) return valueStart === ABSENT
  return valueStart === ABSENT || length === 0 || bytes.toString('latin1', valueStart, valueEnd) === 'null'
}

/** The error for a field that should hold one of a few words. `json` is its text, if the message has the field. */
export function unknownWord(field: string, json: string | undefined, expected: string): Error {
  if (json === undefined) return badData(`the message has no "${field}"`)
  return badData(`"${field}" is ${json.length > 40 ? `${json.slice(0, 40)}…` : json}, but should be ${expected}`)
}

function startsNumber(byte: number): boolean {
  return byte === MINUS || (byte >= 0x30 && byte <= 0x39)
}

/** Takes any value, and gives it if it is a number. */
export function readOptionalNumber(json: JsonReader): number | undefined {
  if (startsNumber(json.peek())) return json.readNumber()
  json.skipValue()
  return undefined
}

/** As `unknownWord`, for a message whose value is a valid JSON object. */
export function unknownField({ bytes, valueStart, valueEnd }: Message, field: string, expected: string): Error {
  const json = new JsonReader().reset(bytes, valueStart, valueEnd)
  let found: string | undefined
  json.enterObject()
  for (let name = json.nextName(); name !== undefined; name = json.nextName()) {
    if (name === field) found = json.readJson()
    else json.skipValue()
  }
  return unknownWord(field, found, expected)
}

/** Puts the place before the cause of bad data, and gives any other error as it is. */
export function faultIn(place: string, error: unknown): unknown {
  return hasCode(error, 'BAD_DATA') ? badData(`${place} ${error.message}`) : error
}
