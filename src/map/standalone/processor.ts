import { parseValue } from '../../changelog/values.ts'
import { UpsinkError } from '../../support/errors.ts'
import { checkFunction, listOf } from '../arguments.ts'
import { ANY_KEY, decodeKey, encodeAnyKey } from '../keys.ts'
import type { EntryProcessor, Expiry } from '../map.ts'
import type { QueryContext } from '../query/attribute.ts'
import { rowFilter } from '../query/filter.ts'
import type { Predicate, Where } from '../query/predicate.ts'
import { toPredicate } from '../query/where.ts'
import { checkExpiry, encodeValue, lastByKey } from './values.ts'

interface Processed<Result> {
  readonly result: Result
  /** Undefined if it left the entry alone. With no value, it removed the entry. */
  readonly change: { readonly value: Buffer | undefined; readonly expiry?: Expiry | undefined } | undefined
}

/** Runs a processor on one entry, and gives what it asks for. Nothing is changed yet. */
function runProcessor<V, K, Result>(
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

/** Gives what comes of an entry with the value that it has now, or undefined to pass it over. It may be asked again. */
export type Step<Outcome> = (key: Buffer, held: Buffer | undefined) => Processed<Outcome> | undefined

/** What entry processors need of an engine. */
export interface Processing {
  context(): QueryContext
  rows(predicate: Predicate | undefined): AsyncIterable<readonly { readonly key: Buffer }[]>
  /** Takes each key's step, and makes its change, atomically. Gives the results in the order of the keys. */
  execute<Outcome>(keys: readonly Buffer[], step: Step<Outcome>): Promise<Outcome[]>
}

function stepOf<V, K, Result>(processor: EntryProcessor<V, K, Result>): Step<[K, Result]> {
  checkFunction(processor, 'An entry processor')
  return (encoded, held) => {
    const key = decodeKey(ANY_KEY, encoded) as K
    const { result, change } = runProcessor(processor, key, held && (parseValue(held) as V))
    return { result: [key, result], change: change?.value || held ? change : undefined }
  }
}

export async function processKeys<V, K, Result>(
  engine: Processing,
  keys: Iterable<K>,
  processor: EntryProcessor<V, K, Result>,
): Promise<[K, Result][]> {
  const encoded = listOf(keys, 'keys').map(encodeAnyKey)
  return engine.execute(
    lastByKey(encoded, (key) => key),
    stepOf(processor),
  )
}

/** Processes the entries that pass, a page at a time. Each must still be there, and pass, when its turn comes. */
export async function processWhere<V, K, Result>(
  engine: Processing,
  where: Where | undefined,
  processor: EntryProcessor<V, K, Result>,
): Promise<[K, Result][]> {
  const predicate = where === undefined ? undefined : toPredicate(where)
  const passes = predicate && rowFilter(predicate, engine.context())
  const step = stepOf(processor)
  const stepIfDue: typeof step = (key, held) => (held && (passes?.(key, held) ?? true) ? step(key, held) : undefined)
  const pages: [K, Result][][] = []
  for await (const rows of engine.rows(predicate)) {
    const keys = rows.map(({ key }) => key)
    pages.push(await engine.execute(keys, stepIfDue))
  }
  return pages.flat()
}
