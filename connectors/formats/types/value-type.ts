import type { ColumnKind, ColumnType } from '../../../src/changelog/columns.ts'
import type { JsonReader } from '../../../src/changelog/json-reader.ts'
import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COMMA,
  LETTER_N,
  OPEN_ARRAY,
  OPEN_OBJECT,
} from '../../../src/changelog/json-scanner.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import type { Count } from './times.ts'

/** Takes one JSON value, never null, and writes the JSON that a row holds for it. */
export type Convert = (json: JsonReader, out: ByteWriter) => void

/** A column's type, with the ways from each form that its values travel in to the one that rows hold. */
export interface ValueType {
  /** Undefined where no kind describes the values. */
  readonly type: ColumnType | undefined
  /** Undefined where values travel in JSON just as rows hold them. */
  readonly fromJson?: Convert
  readonly fromCount?: (count: Count, out: ByteWriter) => void
  readonly fromBytes?: (bytes: Buffer, start: number, end: number, out: ByteWriter) => void
}

export const UNTYPED: ValueType = { type: undefined }

export function plainType(kind: ColumnKind): ValueType {
  return { type: { kind } }
}

export function arrayType(items: ValueType): ValueType {
  const type: ColumnType = items.type ? { kind: 'array', items: items.type } : { kind: 'array' }
  if (!items.fromJson) return { type }
  const fromJson: Convert = (json, out) => {
    // Columns of arrays may hold any number of dimensions.
    const convertItem: Convert = items.type?.kind === 'array' ? (items.fromJson as Convert) : convertDeep
    convertItems(json, out, () => convertItem)
  }
  const convertDeep: Convert = (json, out) =>
    (json.peek() === OPEN_ARRAY && items.type ? fromJson : (items.fromJson as Convert))(json, out)
  return { type, fromJson }
}

export function structType(fields: ReadonlyMap<string, ValueType>): ValueType {
  const type: ColumnType = { kind: 'object' }
  if (![...fields.values()].some((field) => field.fromJson)) return { type }
  return { type, fromJson: (json, out) => convertFields(json, out, (name) => fields.get(name)?.fromJson) }
}

/** A map travels as an object if its keys are strings, and otherwise as a list of pairs. */
export function mapType(keys: ValueType, values: ValueType): ValueType {
  if (keys.type?.kind === 'string') {
    const { fromJson } = values
    return { type: { kind: 'object' }, fromJson: fromJson && ((json, out) => convertFields(json, out, () => fromJson)) }
  }
  if (!keys.fromJson && !values.fromJson) return UNTYPED
  const convertPair: Convert = (json, out) => convertItems(json, out, (i) => (i === 0 ? keys : values).fromJson)
  return {
    type: undefined,
    fromJson: (json, out) =>
      json.peek() === OPEN_OBJECT
        ? convertFields(json, out, () => values.fromJson)
        : convertItems(json, out, () => convertPair),
  }
}

export function copyValue(json: JsonReader, out: ByteWriter): void {
  json.peek()
  const start = json.at
  json.skipValue()
  out.range(json.view, start, json.at)
}

function convertValue(json: JsonReader, out: ByteWriter, convert: Convert | undefined): void {
  if (convert && json.peek() !== LETTER_N) convert(json, out)
  else copyValue(json, out)
}

function convertItems(json: JsonReader, out: ByteWriter, convertAt: (index: number) => Convert | undefined): void {
  json.enterArray()
  out.byte(OPEN_ARRAY)
  for (let index = 0; json.nextItem(); index++) {
    if (index > 0) out.byte(COMMA)
    convertValue(json, out, convertAt(index))
  }
  out.byte(CLOSE_ARRAY)
}

function convertFields(json: JsonReader, out: ByteWriter, convertOf: (name: string) => Convert | undefined): void {
  json.enterObject()
  out.byte(OPEN_OBJECT)
  for (let name = json.nextName(), separator = ''; name !== undefined; name = json.nextName(), separator = ',') {
    out.text(`${separator}${JSON.stringify(name)}:`)
    convertValue(json, out, convertOf(name))
  }
  out.byte(CLOSE_OBJECT)
}
