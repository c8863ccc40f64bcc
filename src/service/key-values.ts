import type { TableShape } from '../changelog/columns.ts'
import { isJson } from '../changelog/json-reader.ts'
import { encodeKeyPart, writeKeyPart } from '../changelog/key.ts'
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

/** Encodes a key as the library takes it. With `isPrefix`, its first columns are enough. */
export function encodeKey(shape: TableShape, key: Key, isPrefix: boolean): Buffer {
  const given = columnValues(shape, key)
  const count = given.includes(undefined) ? given.indexOf(undefined) : given.length
  checkCount(shape, count, isPrefix)
  json.length = encoded.length = 0
  for (let column = 0; column < count; column++) {
    const start = json.length
    json.text(stringifyValue(given[column]))
    writeKeyPart(json.bytes, json.view, start, json.length, isDecimal(shape, column), encoded)
  }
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
  let keys = [Buffer.alloc(0)]
  for (const [column, text] of texts.entries()) {
    const readings = readingsOf(text, isStringKey?.[column])
    if (isPrefix && isStringKey?.[column] === false && readings.length === 1) {
      const cause = `The key column ${shape.key[column]} holds no strings, and ${readings[0]} is no number.`
      throw new UpsinkError('CONFIG', cause)
    }
    const parts = readings
      .slice(0, texts.length > MOST_AMBIGUOUS_COLUMNS ? 1 : 2)
      .map((reading) => encodeKeyPart(reading, isDecimal(shape, column)))
    keys = keys.flatMap((key) => parts.map((part) => Buffer.concat([key, part])))
  }
  return keys
}

/** As JSON, the likelier first. */
function readingsOf(text: string, isStringColumn: boolean | undefined): string[] {
  const asString = JSON.stringify(text)
  // JSON has no leading zeros, but people write them.
  const asJson = (isStringColumn === false && canonicalNumber(text)) || text
  if (asJson.trim() !== asJson || !isJson(Buffer.from(asJson))) return [asString]
  if (!isStringColumn) return [asJson, asString]
  return asJson.startsWith('"') ? [asString] : [asString, asJson]
}
