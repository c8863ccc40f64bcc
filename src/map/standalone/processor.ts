import { UpsinkError } from '../../support/errors.ts'
import type { EntryProcessor, Expiry } from '../map.ts'
import type { QueryContext } from '../query/attribute.ts'
import { rowFilter } from '../query/filter.ts'
import type { Predicate, Where } from '../query/predicate.ts'
import { toPredicate } from '../query/where.ts'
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

/** Asked in the step that processes an entry, with the value that it has then. */
export type IsDue = (key: Buffer, held: Buffer | undefined) => boolean

/** What `executeOnEntries` needs of an engine. */
export interface Processing<Outcome> {
  readonly context: QueryContext
  rows(predicate: Predicate | undefined): AsyncIterable<readonly { readonly key: Buffer }[]>
  execute(keys: readonly Buffer[], isDue: IsDue): Promise<Outcome[]>
}

/** Processes the entries that pass, a page at a time. Each must still be there, and pass, when its turn comes. */
export async function processWhere<Outcome>(where: Where | undefined, engine: Processing<Outcome>): Promise<Outcome[]> {
  const predicate = where === undefined ? undefined : toPredicate(where)
  const passes = predicate && rowFilter(predicate, engine.context)
  const isDue: IsDue = (key, held) => held !== undefined && (passes?.(key, held) ?? true)
  const pages: Outcome[][] = []
  for await (const rows of engine.rows(predicate)) {
    const keys = rows.map(({ key }) => key)
    pages.push(await engine.execute(keys, isDue))
  }
  return pages.flat()
}
