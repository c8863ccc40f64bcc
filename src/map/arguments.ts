// Checks of what untyped code gives a map, where JavaScript would otherwise quietly do something else.

import { stringifyValue } from '../changelog/values.ts'
import { UpsinkError } from '../support/errors.ts'

/** A string would pass for its characters, and a plain object for nothing at all. */
export function listOf<Item>(given: Iterable<Item>, expected: string): Item[] {
  if (typeof given === 'object' && given !== null && Symbol.iterator in given) return [...given]
  throw new UpsinkError('CONFIG', `Expected a list of ${expected}.`)
}

export function pairsOf<K, V>(given: Iterable<readonly [K, V]>): (readonly [K, V])[] {
  const expected = '[key, value] pairs, such as a Map or Object.entries(object)'
  const pairs = listOf(given, expected)
  if (pairs.every((pair) => Array.isArray(pair) && pair.length === 2)) return pairs
  throw new UpsinkError('CONFIG', `Expected a list of ${expected}.`)
}

export function checkFunction(given: unknown, role: string): void {
  if (typeof given !== 'function') throw new UpsinkError('CONFIG', `${role} must be a function.`)
}

/** As `stringifyValue`, but it refuses what would be spelled as `{}` with all of its content lost. */
export function losslessJson(value: unknown): string {
  const json = stringifyValue(value)
  if (json.includes('{}')) refuseOpaque(value)
  return json
}

function refuseOpaque(value: unknown): void {
  if (typeof value !== 'object' || value === null || 'toJSON' in value) return
  const kind = [Map, Set, Promise, RegExp, Error].find((opaque) => value instanceof opaque)
  if (kind) throw new UpsinkError('CONFIG', `Keys and values are JSON, which cannot hold a ${kind.name}.`)
  if (!ArrayBuffer.isView(value)) Object.values(value).forEach(refuseOpaque)
}
