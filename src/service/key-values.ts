import type { TableShape } from '../changelog/columns.ts'
import { isJson } from '../changelog/json-reader.ts'
import { writeKeyPart } from '../changelog/key.ts'
import { canonicalNumber, ExactNumber, stringifyValue } from '../changelog/values.ts'
import type { Catalog } from '../materializer/catalog.ts'
import { ByteWriter } from '../support/bytes.ts'
import { UpsinkError } from '../support/errors.ts'

export type KeyValue = string | number | bigint | boolean | ExactNumber

/** One column's value, the columns' values in order, or an object that has them by name, such as a row. */
export type Key = KeyValue | readonly KeyValue[] | { readonly [column: string]: unknown }

/** What it takes to read a key from text. */
export interface KeyFacts {
  readonly shape: TableShape
  /** For each key column, whether the first row had a string there; undefined before that row. */
  readonly isStringKey: readonly boolean[] | undefined
}

export function keyFactsOf(catalog: Catalog): KeyFacts | undefined {
  const { shape, isSettled } = catalog
  return shape && { shape, isStringKey: isSettled ? shape.key.map((_, i) => catalog.isStringKey(i)) : undefined }
}

/** With more columns than this, a look-up tries each column's own type alone. */
const MOST_AMBIGUOUS_COLUMNS = 8

function checkCount(shape: TableShape, count: number, isPrefix: boolean): void {
  if (count === shape.key.length || (isPrefix && count > 0 && count < shape.key.length)) return
  throw new UpsinkError(
    'CONFIG',
    `The key has the columns ${shape.key.join(', ')}, but ${count} of them came with a value.`,
  )
}

function isDecimal(shape: TableShape, column: number): boolean {
  return shape.types.get(shape.key[column])?.kind === 'decimal'
}

const [json, encoded] = [new ByteWriter(), new ByteWriter()]

const NO_COLUMNS: Buffer = Buffer.alloc(0)
const WHOLE_NUMBER = /^[1-9]\d*$/

function appendColumn(valueJson: string, isDecimalColumn: boolean): void {
  json.length = 0
  json.text(valueJson)
  writeKeyPart(json.bytes, json.view, 0, json.length, isDecimalColumn, encoded)
}

/** Encodes a key as the library takes it. With `isPrefix`, its first columns are enough. */
export function encodeKey(shape: TableShape, key: Key, isPrefix: boolean): Buffer {
  const given = columnValues(shape, key)
  const count = given.includes(undefined) ? given.indexOf(undefined) : given.length
  checkCount(shape, count, isPrefix)
  encoded.length = 0
  for (let column = 0; column < count; column++) appendColumn(stringifyValue(given[column]), isDecimal(shape, column))
  return encoded.copy()
}

/** An instance of a class is a row if it has the key's first column, as what a sink's schema makes of one does. */
function columnValues({ key: columns }: TableShape, key: Key): readonly unknown[] {
  if (Array.isArray(key)) return key
  if (typeof key !== 'object' || key === null || key instanceof ExactNumber) return [key]
  const isByName = [Object.prototype, null].includes(Object.getPrototypeOf(key)) || Object.hasOwn(key, columns[0])
  return isByName ? columns.map((column) => (key as Record<string, unknown>)[column]) : [key]
}

/**
 * The keys that texts from a URL can mean, the likeliest first: each is read as its column's type, and then the other
 * way, since one column can hold both the string "1" and the number 1.
 */
export function keysFromText({ shape, isStringKey }: KeyFacts, texts: readonly string[], isPrefix: boolean): Buffer[] {
  checkCount(shape, texts.length, isPrefix)
  let keys = [NO_COLUMNS]
  for (const [column, text] of texts.entries()) {
    const readings = readingsOf(text, isStringKey?.[column])
    if (isPrefix && isStringKey?.[column] === false && readings.length === 1) {
      const cause = `The key column ${shape.key[column]} holds no strings, and ${readings[0]} is no number.`
      throw new UpsinkError('CONFIG', cause)
    }
    if (texts.length > MOST_AMBIGUOUS_COLUMNS) readings.length = 1
    const longer: Buffer[] = []
    for (const key of keys) {
      for (const reading of readings) {
        encoded.length = 0
        encoded.buffer(key)
        appendColumn(reading, isDecimal(shape, column))
        longer.push(encoded.copy())
      }
    }
    keys = longer
  }
  return keys
}

/** As JSON, the likelier first. */
function readingsOf(text: string, isStringColumn: boolean | undefined): string[] {
  const asString = JSON.stringify(text)
  if (WHOLE_NUMBER.test(text) && !isStringColumn) return [text, asString]
  // JSON has no leading zeros, but people write them.
  const asJson = (isStringColumn === false && canonicalNumber(text)) || text
  if (asJson.trim() !== asJson || !isJson(Buffer.from(asJson))) return [asString]
  if (!isStringColumn) return [asJson, asString]
  return asJson.startsWith('"') ? [asString] : [asString, asJson]
}
