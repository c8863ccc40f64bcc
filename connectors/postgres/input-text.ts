import type { ColumnType } from '../../src/changelog/columns.ts'
import { JsonReader } from '../../src/changelog/json-reader.ts'
import { canonicalNumber } from '../../src/changelog/values.ts'
import type { Column } from './catalog.ts'

export type ValueType = Pick<Column, 'scalar' | 'isArray'>

export const INTEGERS = ['int2', 'int4', 'int8']
export const JSON_TYPES = ['json', 'jsonb']
export const DATED_TYPES = ['date', 'timestamp', 'timestamptz']

/** Postgres stores neither U+0000 nor half of a surrogate pair. */
const UNSTORABLE = /[\0\p{Surrogate}]/gu
const JSON_STRING = /"(?:[^"\\]+|\\.)*"/g
const BASE64 = /^[A-Za-z0-9+/]*={0,2}$/

/** Whether `inputText` would have to replace a character of this JSON value. */
export function hasUnstorableText(json: string): boolean {
  return storableJson(json) !== json
}

function storableJson(json: string): string {
  if (!/\\u(0000|d[89a-f])/i.test(json)) return json
  return json.replace(JSON_STRING, (string) => {
    const text: string = JSON.parse(string)
    const storable = text.replace(UNSTORABLE, '\ufffd')
    return storable === text ? string : JSON.stringify(storable)
  })
}

/** A JSON value as the text that Postgres reads a column of this type from. `declared` is the source's type. */
export function inputText(json: string, type: ValueType, declared: ColumnType | undefined): string | null {
  if (json === 'null') return null
  if (type.isArray && json[0] === '[') return arrayText(json, type.scalar, declared?.items)
  const isString = json[0] === '"'
  const storable = storableJson(json)
  const text: string = isString ? JSON.parse(storable) : storable
  if (type.isArray) return text
  if (JSON_TYPES.includes(type.scalar)) return isString && declared?.kind === 'json' ? storableJson(text) : storable
  if (INTEGERS.includes(type.scalar)) return wholeNumber(text)
  if (DATED_TYPES.includes(type.scalar)) return withEra(text)
  if (type.scalar !== 'bytea') return text
  const isBase64 = isString && (declared?.kind ?? 'bytes') === 'bytes' && text.length % 4 === 0 && BASE64.test(text)
  return isBase64 || !text.startsWith('\\x')
    ? `\\x${Buffer.from(text, isBase64 ? 'base64' : 'utf8').toString('hex')}`
    : text
}

export function itemsOf(json: string): string[] {
  const reader = new JsonReader().reset(Buffer.from(json))
  const items: string[] = []
  for (reader.enterArray(); reader.nextItem(); ) items.push(reader.readJson())
  return items
}

function arrayText(json: string, scalar: string, declared: ColumnType | undefined): string {
  const items = itemsOf(json).map((item) => {
    if (item[0] === '[' && !JSON_TYPES.includes(scalar)) return arrayText(item, scalar, declared?.items)
    const text = inputText(item, { scalar, isArray: false }, declared)
    return text === null ? 'NULL' : `"${text.replace(/["\\]/g, '\\$&')}"`
  })
  return `{${items.join(',')}}`
}

/** Postgres takes neither 1.0 nor 1e3 for an integer. What is no whole number is left for it to refuse. */
function wholeNumber(text: string): string {
  const [digits, exponent = '0'] = canonicalNumber(text)?.split('e') ?? []
  const zeros = Number(exponent)
  return /[.e]/i.test(text) && digits && zeros >= 0 && zeros < 20 ? digits + '0'.repeat(zeros) : text
}

/** ISO 8601 signs the years outside 0001 to 9999, and has a year 0. */
function withEra(text: string): string {
  const [, digits, rest] = /^([+-]\d{4,}|0000)(-\d\d-\d\d.*)$/.exec(text) ?? []
  if (digits === undefined) return text
  const year = Number(digits)
  return `${String(year > 0 ? year : 1 - year).padStart(4, '0')}${rest}${year > 0 ? '' : ' BC'}`
}
