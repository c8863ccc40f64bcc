// Keys are encoded so that equal values have equal bytes and byte order is value order. A key is its columns' values
// one after another, each a tag and a body that ends itself:
//
//   05 null     10 false     11 true     21 zero
//   22 positive number: 0.DIGITS x 10^EXPONENT. The exponent is one byte, 80 + EXPONENT, or, past 120 either way, 00 or
//      FF and four bytes, big-endian, offset by 2^31. Each pair of digits is a byte: twice its value, plus one if more follow.
//   20 negative number: the same with every byte inverted
//   30 string: its UTF-8, with 00 written as 00 FF, and then 00
//   40 object or array: its canonical JSON, as a string is

import { ByteWriter, copyBytes, viewOf } from '../support/bytes.ts'
import { badData } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'
import { type ColumnTypes, NO_TYPES, type TableShape } from './columns.ts'
import {
  BACKSLASH,
  CLOSE_OBJECT,
  LETTER_F,
  LETTER_N,
  LETTER_T,
  MINUS,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
} from './json-scanner.ts'
import { hasEscapes, unescapedText, unescapeJson } from './json-strings.ts'
import { Name, type Row } from './row.ts'
import { canonicalJson, canonicalNumber, parseValue } from './values.ts'

const NULL = 0x05
const FALSE = 0x10
const TRUE = 0x11
const NEGATIVE = 0x20
const ZERO = 0x21
const POSITIVE = 0x22
const STRING = 0x30
const NESTED = 0x40
const SHORT_EXPONENT = 120
/** A number that would need more zeros than this prints with an exponent. */
const MOST_PADDING = 40

/** No escapes and spaces make a key's text this long, so it is refused before it is parsed. */
const LONGEST_TEXT_BYTES = 64 * LIMITS.keyBytes

/** Encodes some columns of rows: a sink's key, a source's key, or the columns of a `match`. */
export class KeyEncoder {
  readonly columns: readonly string[]
  readonly #names: Name[]
  readonly #role: string
  readonly #allowsNull: boolean
  #types = NO_TYPES
  #isDecimal: boolean[]

  /** `role` names the columns in errors, as in "key". */
  constructor(columns: readonly string[], role: string, { allowsNull = false } = {}) {
    this.columns = columns
    this.#names = columns.map((column) => new Name(column))
    this.#role = role
    this.#allowsNull = allowsNull
    this.#isDecimal = columns.map(() => false)
  }

  /** Appends the row's key. */
  write(row: Row, types: ColumnTypes, out: ByteWriter): void {
    if (types !== this.#types) {
      this.#types = types
      this.#isDecimal = this.columns.map((column) => types.get(column)?.kind === 'decimal')
    }
    const start = out.length
    for (let i = 0; i < this.#names.length; i++) {
      const field = row.find(this.#names[i])
      if (field < 0 || (!this.#allowsNull && row.isNull(field))) throw this.#refusal(row, i, field)
      const valueStart = row.valueStart(field)
      const valueEnd = row.valueEnd(field)
      if (valueEnd - valueStart > LONGEST_TEXT_BYTES) throw this.#tooLong()
      writeKeyPart(row.bytes, row.view, valueStart, valueEnd, this.#isDecimal[i], out)
    }
    if (out.length - start > LIMITS.keyBytes) throw this.#tooLong()
  }

  encode(row: Row, types: ColumnTypes): Buffer {
    scratch.length = 0
    this.write(row, types, scratch)
    return scratch.copy()
  }

  /** Whether `write` would find every column. */
  isWholeIn(row: Row): boolean {
    return this.#names.every((name) => {
      const field = row.find(name)
      return field >= 0 && (this.#allowsNull || !row.isNull(field))
    })
  }

  #tooLong(): Error {
    return badData(`the ${this.#role} is longer than the limit of ${LIMITS.keyBytes} bytes`)
  }

  #refusal(row: Row, column: number, field: number): Error {
    const subject = `the ${this.#role} column ${JSON.stringify(this.columns[column])}`
    if (field >= 0) return badData(`${subject} is null`)
    return badData(`${subject} is missing from a row with the columns ${JSON.stringify(row.names().slice(0, 20))}`)
  }
}

const scratch = new ByteWriter()

/** The encoding of one column's value, given as JSON text. */
export function encodeKeyPart(json: string, isDecimal: boolean): Buffer {
  const bytes = Buffer.from(json)
  scratch.length = 0
  writeKeyPart(bytes, viewOf(bytes), 0, bytes.length, isDecimal, scratch)
  return scratch.copy()
}

/** Appends the encoding of the JSON value between `start` and `end`. */
export function writeKeyPart(
  bytes: Buffer,
  view: DataView,
  start: number,
  end: number,
  isDecimal: boolean,
  out: ByteWriter,
): void {
  const first = bytes[start]
  if (first === QUOTE) {
    const isNumber = isDecimal && canonicalNumber(bytes.toString('latin1', start + 1, end - 1)) !== undefined
    if (isNumber) writeNumber(bytes, start + 1, end - 1, out)
    else if (!writePlainString(view, start + 1, end - 1, out))
      writeText(STRING, unescapeJson(view, start + 1, end - 1), out)
  } else if (first === OPEN_OBJECT || first === OPEN_ARRAY) {
    const text = Buffer.from(canonicalJson(parseValue(bytes, start, end)))
    writeText(NESTED, { bytes: text, length: text.length }, out)
  } else if (first === LETTER_N) out.byte(NULL)
  else if (first === LETTER_T) out.byte(TRUE)
  else if (first === LETTER_F) out.byte(FALSE)
  else writeNumber(bytes, start, end, out)
}

/** Gives false, and writes nothing, for a string with escapes. One without has no zero byte, and is its own encoding. */
function writePlainString(view: DataView, start: number, end: number, out: ByteWriter): boolean {
  if (hasEscapes(view, start, end)) return false
  const at = out.reserve(end - start + 2)
  out.bytes[at] = STRING
  copyBytes(view, start, end - start, out.view, at + 1)
  out.bytes[out.length - 1] = 0
  return true
}

function writeText(tag: number, text: { bytes: Buffer; length: number }, out: ByteWriter): void {
  let at = out.reserve(2 * text.length + 2)
  const [from, to] = [text.bytes, out.bytes]
  to[at++] = tag
  for (let i = 0; i < text.length; i++) {
    to[at++] = from[i]
    if (from[i] === 0) to[at++] = 0xff
  }
  to[at++] = 0
  out.length = at
}

function writeNumber(bytes: Buffer, start: number, end: number, out: ByteWriter): void {
  const isNegative = bytes[start] === MINUS
  let firstDigit = isNegative ? start + 1 : start
  let pointAt = -1
  let at = firstDigit
  for (; at < end && bytes[at] <= 0x39; at++) if (bytes[at] === 0x2e) pointAt = at
  if (pointAt < 0) pointAt = at
  // The point sorts below "0", so these pass over it too.
  while (firstDigit < at && bytes[firstDigit] <= 0x30) firstDigit++
  if (firstDigit === at) {
    out.byte(ZERO)
    return
  }
  let lastDigit = at - 1
  while (bytes[lastDigit] <= 0x30) lastDigit--
  let exponent = firstDigit < pointAt ? pointAt - firstDigit : pointAt - firstDigit + 1
  if (at < end) exponent += Number(bytes.toString('latin1', at + 1, end))

  const tagAt = out.reserve(7 + lastDigit - firstDigit)
  const to = out.bytes
  let next = tagAt + 1
  if (Math.abs(exponent) <= SHORT_EXPONENT) {
    to[next++] = 0x80 + exponent
  } else {
    to[next++] = exponent < 0 ? 0 : 0xff
    out.view.setUint32(next, exponent + 2 ** 31)
    next += 4
  }
  for (let digit = firstDigit; digit <= lastDigit; ) {
    let pair = 10 * (bytes[digit++] - 0x30)
    if (digit === pointAt) digit++
    if (digit <= lastDigit) pair += bytes[digit++] - 0x30
    if (digit === pointAt) digit++
    to[next++] = digit <= lastDigit ? 2 * pair + 1 : 2 * pair
  }
  to[tagAt] = isNegative ? NEGATIVE : POSITIVE
  if (isNegative) for (let i = tagAt + 1; i < next; i++) to[i] = ~to[i]
  out.length = next
}

/** Whether the value that starts with this byte is a string, as against a number or any other. */
export function isStringTag(tag: number): boolean {
  return tag === STRING
}

/** Where the column's value that starts at `start` ends, in a key that ends at `end`. */
export function keyPartEnd(key: Buffer, start: number, end: number): number {
  const tag = key[start]
  let at = start + 1
  if (tag === STRING || tag === NESTED) {
    while (key[at] !== 0 || (at + 1 < end && key[at + 1] === 0xff)) at++
    return at + 1
  }
  if (tag !== POSITIVE && tag !== NEGATIVE) return at
  at += key[at] === 0 || key[at] === 0xff ? 5 : 1
  const moreFollow = tag === POSITIVE ? 1 : 0
  while ((key[at] & 1) === moreFollow) at++
  return at + 1
}

/** Each column's value as JSON text, in one spelling for each value. */
export function keyValuesJson(table: TableShape, key: Buffer, start = 0, end = key.length): string[] {
  let at = start
  return spellingOf(table).map(({ scale }) => {
    scratch.length = 0
    at = spellPart(key, at, end, scale, scratch)
    return scratch.bytes.toString('utf8', 0, scratch.length)
  })
}

/** The key's columns as a JSON object. */
export function keyJson(table: TableShape, key: Buffer, start = 0, end = key.length): string {
  scratch.length = 0
  writeKeyJson(table, key, start, end, scratch)
  return scratch.bytes.toString('utf8', 0, scratch.length)
}

/** Appends what `keyJson` gives, as UTF-8. */
export function writeKeyJson(table: TableShape, key: Buffer, start: number, end: number, out: ByteWriter): void {
  let at = start
  for (const { label, labelBytes, scale } of spellingOf(table)) {
    out.range(label, 0, labelBytes)
    at = spellPart(key, at, end, scale, out)
  }
  out.byte(CLOSE_OBJECT)
}

interface ColumnSpelling {
  /** The name, with the punctuation on both sides of it. */
  readonly label: DataView
  readonly labelBytes: number
  /** Of a decimal, which prints as a string. */
  readonly scale: number | undefined
}

let spelled: { table: TableShape; columns: ColumnSpelling[] } | undefined

function spellingOf(table: TableShape): ColumnSpelling[] {
  if (spelled?.table === table) return spelled.columns
  const columns = table.key.map((column, i) => {
    const label = Buffer.from(`${i === 0 ? '{' : ','}${JSON.stringify(column)}:`)
    const type = table.types.get(column)
    const scale = type?.kind === 'decimal' ? (type.scale ?? 0) : undefined
    return { label: viewOf(label), labelBytes: label.length, scale }
  })
  spelled = { table, columns }
  return columns
}

/** Appends one column's value as JSON, and gives where it ends in the key. */
function spellPart(key: Buffer, start: number, keyEnd: number, scale: number | undefined, out: ByteWriter): number {
  const end = keyPartEnd(key, start, keyEnd)
  const tag = key[start]
  if (tag === STRING) spellString(key, start + 1, end - 1, out)
  else if (tag === NESTED) out.text(textOf(key, start + 1, end - 1))
  else if (tag < NEGATIVE) out.text(tag === NULL ? 'null' : String(tag === TRUE))
  else {
    if (scale !== undefined) out.byte(QUOTE)
    spellNumber(key, start, end, scale ?? 0, out)
    if (scale !== undefined) out.byte(QUOTE)
  }
  return end
}

function spellString(key: Buffer, start: number, end: number, out: ByteWriter): void {
  const first = out.reserve(end - start + 2)
  const to = out.bytes
  let next = first
  to[next++] = QUOTE
  for (let at = start; at < end; at++) {
    const byte = key[at]
    // A lone surrogate starts with ED.
    if (byte < 0x20 || byte === QUOTE || byte === BACKSLASH || byte === 0xed) {
      out.length = first
      out.text(JSON.stringify(textOf(key, start, end)))
      return
    }
    to[next++] = byte
  }
  to[next] = QUOTE
}

function textOf(key: Buffer, start: number, end: number): string {
  const text = key.subarray(start, end)
  return unescapedText(text.includes(0) ? Buffer.from(text.filter((byte) => byte !== 0xff)) : text)
}

/** With at least `scale` digits after the point, unless it needs an exponent. */
function spellNumber(key: Buffer, start: number, end: number, scale: number, out: ByteWriter): void {
  const flip = key[start] === NEGATIVE ? 0xff : 0
  let at = start + 1
  let exponent = at === end ? 0 : (key[at++] ^ flip) - 0x80
  if (Math.abs(exponent) > SHORT_EXPONENT) {
    exponent = ((key.readInt32BE(at) ^ (flip ? -1 : 0)) >>> 0) - 2 ** 31
    at += 4
  }
  const digitCount = at === end ? 0 : 2 * (end - at) - (((key[end - 1] ^ flip) >> 1) % 10 === 0 ? 1 : 0)
  const needsExponent = exponent - digitCount > MOST_PADDING || -exponent > MOST_PADDING
  // Places count from the first digit; those outside the digits hold zeros.
  const point = needsExponent ? digitCount : exponent
  const from = Math.min(0, point - 1)
  const until = needsExponent ? digitCount : Math.max(digitCount, point + Math.max(0, scale))
  let next = out.reserve(until - from + 2)
  const to = out.bytes
  if (flip) to[next++] = MINUS
  for (let place = from; place < until; place++) {
    if (place === point) to[next++] = 0x2e
    const pair = place >= 0 && place < digitCount ? (key[at + (place >> 1)] ^ flip) >> 1 : 0
    to[next++] = 0x30 + (place & 1 ? pair % 10 : (pair / 10) | 0)
  }
  out.length = next
  if (needsExponent) out.text(`e${exponent - digitCount}`)
}
