import { UpsinkError } from '../../support/errors.ts'
import type { EntryProcessor, Expiry } from '../map.ts'
import { checkExpiry, encodeValue } from './values.ts'

export interface Processed<Result> {
  readonly result: Result
  /** Undefined if it left the entry alone. With no value, it removed the entry. */
  readonly change: { readonly value: Buffer | undefined; readonly expiry?: Expiry | undefined } | undefined
}

/** Runs a processor on one entry, and gives what it asks for. Nothing is changed yet. */
export function runProcessor<V, K, Result>(
  processor: EntryProcessor<V, K, Result>,
  key: K,
  held: V | undefined,
): Processed<Result> {
  let value = held
  let change: Processed<Result>['change']
  const result = processor({
    key,
    get value() {
      return value
    },
    setValue(next, expiry) {
      change = { value: encodeValue(next), expiry: checkExpiry(expiry) }
      value = next
    },
    remove() {
      change = { value: undefined }
      value = undefined
    },
  })
  if (!(result instanceof Promise)) return { result, change }
  result.catch(() => undefined)
  throw new UpsinkError('CONFIG', 'An entry processor must not be async: its read and its write are one step.')
}
