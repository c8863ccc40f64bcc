import { NO_TYPES, type TableShape } from '../changelog/columns.ts'
import { encodeKeyPart, keyJson, keyValuesJson } from '../changelog/key.ts'
import { parseValue, type Value } from '../changelog/values.ts'
import { UpsinkError } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'
import { losslessJson } from './arguments.ts'

/** A standalone map seen as a table: its key is one column, which holds any JSON value. */
export const ANY_KEY: TableShape = { key: ['key'], types: NO_TYPES }

/** Of a table that has had no row. */
export const UNKNOWN_SHAPE: TableShape = { key: [], types: NO_TYPES }

export function encodeAnyKey(key: unknown): Buffer {
  const json = losslessJson(key)
  if (json === 'null') throw new UpsinkError('CONFIG', 'A key must be a JSON value other than null.')
  const encoded = encodeKeyPart(json, false)
  if (encoded.length > LIMITS.keyBytes) {
    throw new UpsinkError('CONFIG', `The key is longer than the limit of ${LIMITS.keyBytes} bytes.`)
  }
  return encoded
}

/** The bare value of a key of one column, or else an object. */
export function bareKeyJson(shape: TableShape, key: Buffer): string {
  if (shape.key.length > 1) return keyJson(shape, key)
  const [json] = keyValuesJson(shape, key)
  return json[0] === '{' || json[0] === '[' ? json.replace(STRING_OR_NUMBER, plainlySpelled) : json
}

/** Within an object or an array, a key's numbers are kept as 15e-1 or 2e0. */
const STRING_OR_NUMBER = /"(?:[^"\\]|\\.)*"|-?\d+e-?\d+/g

function plainlySpelled(token: string): string {
  return token[0] === '"' ? token : keyValuesJson(ANY_KEY, encodeKeyPart(token, false))[0]
}

/** A key as maps give it to their users. */
export function decodeKey(shape: TableShape, key: Buffer): Value {
  return parseValue(Buffer.from(bareKeyJson(shape, key)))
}

/** An encoded key as a string with a character for each byte, which a `Map` can hold and `<` puts in key order. */
export function idOf(key: Buffer, start = 0, end = key.length): string {
  return key.toString('latin1', start, end)
}

export function keyOfId(id: string): Buffer {
  return Buffer.from(id, 'latin1')
}

/** Starts the alias of a key that is a list, and so of no string. */
const LIST_MARK = '\0'

function isPlainPart(part: unknown): boolean {
  return typeof part === 'string' || Number.isFinite(part)
}

/** A stand-in for a user's key that a `Map` can hold, and that is far quicker to make than an id. Not all keys have one. */
export function aliasOf(key: unknown): unknown {
  if (typeof key === 'string') return key.startsWith(LIST_MARK) ? undefined : key
  if (typeof key !== 'object') return key
  return Array.isArray(key) && key.every(isPlainPart) ? LIST_MARK + JSON.stringify(key) : undefined
}
