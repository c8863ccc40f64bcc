import type { ColumnType } from '../../../src/changelog/columns.ts'
import { type JsonReader, Vocabulary } from '../../../src/changelog/json-reader.ts'
import { OPEN_OBJECT, QUOTE } from '../../../src/changelog/json-scanner.ts'
import { unescapeJson } from '../../../src/changelog/json-strings.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { decodeBase64 } from './base64.ts'
import { writeDecimalText, writeUnscaled } from './decimals.ts'
import { writeAscii } from './digits.ts'
import { isoText, type TimeKind } from './time-text.ts'
import { type Count, type CountedKind, writeCounted, writeDate } from './times.ts'
import { type Convert, copyValue, type ValueType } from './value-type.ts'

const SCALED_FIELDS = new Vocabulary(['scale', 'value'])

/**
 * A decimal travels as a number, as `{ scale, value }`, or as a string. `strings` says whether those hold digits or
 * the base64 of an unscaled integer: "1234" could be either.
 */
export function decimalType(type: ColumnType, strings: 'base64' | 'digits'): ValueType {
  const { scale } = type
  const fromJson: Convert = (json, out) => {
    const first = json.peek()
    const start = json.at
    if (first === OPEN_OBJECT) convertScaled(json, out)
    else if (first !== QUOTE) writeDecimalText(json.readJson(), scale, out)
    else if (strings === 'digits' || !takeUnscaled(json, scale ?? 0, out)) {
      json.at = start
      const text = json.readString()
      if (strings === 'base64' && /^-?\d+$/.test(text)) {
        throw badData(`"${text.slice(0, 40)}" is not base64. Declare decimals that come as digits as "decimal" alone`)
      }
      writeDecimalText(text, scale, out)
    }
  }
  return { type, fromJson, fromBytes: (bytes, start, end, out) => writeUnscaled(bytes, start, end, scale ?? 0, out) }
}

function convertScaled(json: JsonReader, out: ByteWriter): void {
  let scale: number | undefined
  let valueAt = -1
  json.enterObject()
  for (let field = json.nextField(SCALED_FIELDS); field; field = json.nextField(SCALED_FIELDS)) {
    if (field === 'value') valueAt = json.at
    if (field === 'scale') scale = json.readNumber()
    else json.skipValue()
  }
  const end = json.at
  json.at = valueAt
  if (scale === undefined || valueAt < 0 || json.peek() !== QUOTE || !takeUnscaled(json, scale, out)) {
    throw badData('a decimal that is an object needs a "scale" and a "value" in base64')
  }
  json.at = end
}

/** Takes a string, and writes nothing unless it is base64. */
function takeUnscaled(json: JsonReader, scale: number, out: ByteWriter): boolean {
  const start = json.at
  json.skipValue()
  const text = unescapeJson(json.view, start + 1, json.at - 1)
  const unscaled = decodeBase64(text.bytes, 0, text.length)
  if (unscaled) writeUnscaled(unscaled.bytes, 0, unscaled.length, scale, out)
  return unscaled !== undefined
}

export const DATE_TYPE = timeType('date', writeDate)

/** The count's unit is 10^-unitDigits seconds. */
export function countedType(kind: CountedKind, unitDigits: number): ValueType {
  return timeType(kind, (count, out) => writeCounted(kind, count, unitDigits, out))
}

/** For a type that travels as text. A count is refused, since a wrong guess at its unit would pass unseen. */
export function timeTextType(kind: TimeKind | 'interval'): ValueType {
  const { type, fromJson } = timeType(kind, (count) => {
    const hint = kind === 'timetz' ? '' : `. Declare its unit, as in ${kind}(ms) or ${kind}(us)`
    throw badData(`${count} is a count, where a ${kind} was expected as text${hint}`)
  })
  return { type, fromJson }
}

function timeType(kind: TimeKind | 'interval', fromCount: (count: Count, out: ByteWriter) => void): ValueType {
  const fromJson: Convert = (json, out) => {
    if (json.peek() !== QUOTE) fromCount(readCount(json), out)
    else if (kind === 'interval') copyValue(json, out)
    else writeAscii(`"${isoText(kind, json.readString())}"`, out)
  }
  return { type: { kind }, fromJson, fromCount }
}

function readCount(json: JsonReader): Count {
  const start = json.at
  const nearest = json.readNumber()
  if (Number.isSafeInteger(nearest)) return nearest
  const text = json.bytes.toString('latin1', start, json.at)
  if (!/^-?\d{1,19}$/.test(text)) throw badData(`${text.slice(0, 40)} is no whole count of 64 bits`)
  return BigInt(text)
}
