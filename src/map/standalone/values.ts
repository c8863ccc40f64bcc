import { isJson } from '../../changelog/json-reader.ts'
import { isSameJson } from '../../outbox/comparison.ts'
import { UpsinkError } from '../../support/errors.ts'
import { LIMITS } from '../../support/limits.ts'
import { checkOptionNames } from '../../support/option-names.ts'
import { listOf, losslessJson } from '../arguments.ts'
import { encodeAnyKey, idOf } from '../keys.ts'
import type { Expiry, LoadOptions } from '../map.ts'

const TOO_DEEP = `A value must be JSON that has no cycle, and nests at most ${LIMITS.nestingDepth} deep.`

/** A user's value as JSON. */
export function encodeValue(value: unknown): Buffer {
  const text = spell(value)
  if (text === 'null') throw new UpsinkError('CONFIG', 'A value must be a JSON value other than null.')
  const json = Buffer.from(text)
  if (json.length > LIMITS.messageBytes) {
    throw new UpsinkError('CONFIG', `The value is larger than the limit of ${LIMITS.messageBytes} bytes.`)
  }
  if (!isJson(json)) throw new UpsinkError('CONFIG', TOO_DEEP)
  return json
}

function spell(value: unknown): string {
  try {
    return losslessJson(value)
  } catch (error) {
    throw error instanceof RangeError ? new UpsinkError('CONFIG', TOO_DEEP) : error
  }
}

/** A copy with nothing else in it. */
export function checkExpiry(expiry: Expiry | undefined): Expiry | undefined {
  if (expiry === undefined) return undefined
  if (typeof expiry !== 'object' || expiry === null)
    throw new UpsinkError('CONFIG', 'An expiry is { ttlMs, maxIdleMs }.')
  checkOptionNames(expiry, ['ttlMs', 'maxIdleMs'])
  const { ttlMs, maxIdleMs } = expiry
  for (const [name, ms] of Object.entries({ ttlMs, maxIdleMs })) {
    if (ms === undefined || (Number.isFinite(ms) && ms >= 0)) continue
    throw new UpsinkError('CONFIG', `${name} must be a number of milliseconds, or 0 for no limit.`)
  }
  return { ttlMs, maxIdleMs }
}

/** The encoded keys that `loadAll` is asked for, if any, and whether they replace those in memory. */
export function loadingOf(options: LoadOptions<unknown>): [keys: Buffer[] | undefined, replace: boolean] {
  checkOptionNames(options, ['keys', 'replace'])
  return [options.keys && listOf(options.keys, 'keys').map(encodeAnyKey), options.replace ?? false]
}

/** Tests whether a key's JSON is equal to a user's value. */
export function matcher(expected: unknown): (held: Buffer | undefined) => boolean {
  const json = encodeValue(expected)
  return (held) => held !== undefined && isSameJson(held, json)
}

/** The last item of each key, in the order that the keys first came. */
export function lastByKey<Item>(items: readonly Item[], keyOf: (item: Item) => Buffer): Item[] {
  return [...new Map(items.map((item) => [idOf(keyOf(item)), item])).values()]
}
