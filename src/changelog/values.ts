import { LIMITS } from '../support/limits.ts'
import { MOST_PLAIN_DIGITS, outlineOf } from './json-outline.ts'
import { JsonReader } from './json-reader.ts'

/** A number with a fraction or an exponent that no double holds exactly. */
export class ExactNumber {
  readonly text: string

  constructor(text: string) {
    this.text = text
  }

  toString(): string {
    return this.text
  }

  toJSON(): string {
    return this.text
  }
}

/** A JSON value as users get it. Integers past 2^53 are bigints. */
export type Value = null | boolean | string | number | bigint | ExactNumber | Value[] | { [name: string]: Value }
export type RowObject = { [column: string]: Value }

const reader = new JsonReader()
/** A number from this one on is long, so it can stand for another while a text is parsed. */
const FIRST_STAND_IN = 10 ** MOST_PLAIN_DIGITS
const NUMBER = /^(-?)(\d+)(?:\.(\d+))?(?:[eE]([+-]?\d+))?$/

/** One spelling for each numeric value, or undefined if the text is no number. */
export function canonicalNumber(text: string): string | undefined {
  const match = NUMBER.exec(text)
  if (!match) return undefined
  const [, sign, whole, fraction = '', exponent = '0'] = match
  const digits = (whole + fraction).replace(/^0+/, '')
  let length = digits.length
  while (digits[length - 1] === '0') length--
  return length === 0
    ? '0'
    : `${sign}${digits.slice(0, length)}e${Number(exponent) - fraction.length + digits.length - length}`
}

/** As `JSON.parse`, but no number is rounded. */
export function parseValue(bytes: Buffer, start = 0, end = bytes.length): Value {
  const { depth, longNumbers } = outlineOf(bytes, start, end)
  // A stand-in would hide a fault in its number.
  if (longNumbers.length > 0 || depth > LIMITS.nestingDepth) check(bytes, start, end)
  const exact: Value[] = []
  let [text, taken] = ['', start]
  for (const [from, to] of longNumbers) {
    const number = exactNumber(bytes.toString('latin1', from, to))
    if (typeof number === 'number' && number < FIRST_STAND_IN) continue
    text += `${bytes.toString('utf8', taken, from)}${FIRST_STAND_IN + exact.length}`
    exact.push(number)
    taken = to
  }
  text += bytes.toString('utf8', taken, end)
  // Decoding puts this in place of what is not UTF-8.
  if (text.includes('\ufffd')) check(bytes, start, end)
  try {
    return exact.length === 0 ? JSON.parse(text) : withExactNumbers(JSON.parse(text), exact)
  } catch (error) {
    check(bytes, start, end)
    throw error
  }
}

export function parseRowObject(bytes: Buffer, start = 0, end = bytes.length): RowObject {
  return parseValue(bytes, start, end) as RowObject
}

/** Throws what is wrong with the text, in the words that a message gets. */
function check(bytes: Buffer, start: number, end: number): void {
  reader.reset(bytes, start, end).skipValue()
  reader.finish()
}

/** A reviver would do the same, at several times the cost. */
function withExactNumbers(value: Value, exact: readonly Value[]): Value {
  if (typeof value === 'number') return value < FIRST_STAND_IN ? value : exact[value - FIRST_STAND_IN]
  if (typeof value !== 'object' || value === null) return value
  const members = value as RowObject
  for (const name of Object.keys(members)) members[name] = withExactNumbers(members[name], exact)
  return value
}

function exactNumber(text: string): number | bigint | ExactNumber {
  const nearest = Number(text)
  if (/^-?\d+$/.test(text)) return Number.isSafeInteger(nearest) ? nearest : BigInt(text)
  const printed = String(nearest)
  return printed === text || canonicalNumber(printed) === canonicalNumber(text) ? nearest : new ExactNumber(text)
}

/** As `JSON.stringify`, but bigints and exact numbers are written as numbers. */
export function stringifyValue(value: unknown): string {
  if (typeof value === 'bigint' || value instanceof ExactNumber) return String(value)
  if (typeof value === 'number' && !Number.isFinite(value)) return `"${value}"`
  if (value instanceof Uint8Array) return `"${Buffer.from(value).toString('base64')}"`
  if (Array.isArray(value)) return `[${value.map(stringifyValue).join(',')}]`
  if (value === null || typeof value !== 'object' || ('toJSON' in value && typeof value.toJSON === 'function')) {
    return JSON.stringify(value) ?? 'null'
  }
  const fields = Object.entries(value).filter(([, field]) => field !== undefined)
  return `{${fields.map(([name, field]) => `${JSON.stringify(name)}:${stringifyValue(field)}`).join(',')}}`
}

/** JSON text that is the same exactly for values that are equal. */
export function canonicalJson(value: Value): string {
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return JSON.stringify(value)
  if (typeof value !== 'object' || value instanceof ExactNumber) return canonicalNumber(String(value)) as string
  if (Array.isArray(value)) return `[${value.map(canonicalJson).join(',')}]`
  const names = Object.keys(value).sort()
  return `{${names.map((name) => `${JSON.stringify(name)}:${canonicalJson(value[name])}`).join(',')}}`
}
