import { JsonReader } from './json-reader.ts'
import { LETTER_F, LETTER_N, LETTER_T, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from './json-scanner.ts'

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
  reader.reset(bytes, start, end).skipValue()
  reader.finish()
  return readValue(reader.reset(bytes, start, end))
}

export function parseRowObject(bytes: Buffer, start = 0, end = bytes.length): RowObject {
  return parseValue(bytes, start, end) as RowObject
}

function readValue(json: JsonReader): Value {
  switch (json.peek()) {
    case QUOTE:
      return json.readString()
    case OPEN_OBJECT: {
      const fields: [string, Value][] = []
      json.enterObject()
      for (let name = json.nextName(); name !== undefined; name = json.nextName()) fields.push([name, readValue(json)])
      // Assignment would take a field named __proto__ for the prototype.
      return Object.fromEntries(fields)
    }
    case OPEN_ARRAY: {
      const items: Value[] = []
      for (json.enterArray(); json.nextItem(); ) items.push(readValue(json))
      return items
    }
    case LETTER_N:
    case LETTER_T:
    case LETTER_F:
      return JSON.parse(json.readJson())
    default:
      return exactNumber(json.readJson())
  }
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
