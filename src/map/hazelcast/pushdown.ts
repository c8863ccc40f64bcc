import type { Predicate as MemberPredicate } from 'hazelcast-client'
import { library } from '../../../connectors/hazelcast/library.ts'
import type { RawMap } from '../../../connectors/hazelcast/link.ts'
import type { RawEntry } from '../../../connectors/hazelcast/scan.ts'
import type { MapConfig } from '../config/schema.ts'
import type { Condition, Predicate } from '../query/predicate.ts'
import { type IndexedTypes, kindOf } from './indexed-types.ts'
import { memberAttribute } from './member-attribute.ts'

const LONE_SURROGATE = /\p{Surrogate}/u

/** At least the entries that pass, or undefined if the members cannot narrow them down. */
export async function lookUp(
  map: RawMap,
  predicate: Predicate,
  config: MapConfig,
  types: IndexedTypes,
): Promise<RawEntry[] | undefined> {
  const narrowed = await pushDown(predicate, config, types)
  try {
    return narrowed && (await map.entrySetWithPredicate(narrowed))
  } catch (error) {
    // Some value is one that Java cannot read, such as the number 1e400.
    if (error instanceof library().api.QueryError) return undefined
    throw error
  }
}

/**
 * What the members' indexes can answer of a filter: a predicate that passes at least the same entries, or undefined.
 * Members compare by rules of their own, so whatever they give is tested again here.
 */
async function pushDown(
  predicate: Predicate,
  config: MapConfig,
  types: IndexedTypes,
): Promise<MemberPredicate | undefined> {
  const { Predicates } = library().api
  if (predicate.op === 'not') return undefined
  if ('predicates' in predicate) {
    const parts = await Promise.all(predicate.predicates.map((part) => pushDown(part, config, types)))
    const known = parts.filter((part) => part !== undefined)
    if (known.length === 0 || (predicate.op === 'or' && known.length < parts.length)) return undefined
    return Predicates[predicate.op](...known)
  }
  const attribute = memberAttribute(predicate.attribute, config)
  if (attribute === undefined || !types.attributes.has(attribute)) return undefined
  const kind = await types.onlyKind(attribute)
  const values = operandsOf(predicate)
  if (values.length === 0 || kind === 'other' || !values.every((value) => kind && kindOf(value) === kind))
    return undefined
  const isEquality = predicate.op === '=' || predicate.op === 'in'
  if (kind === 'number') return numberRange(attribute, predicate.op, values as number[])
  // Java orders strings by their UTF-16, and we by their UTF-8.
  if (!isEquality || values.some((value) => LONE_SURROGATE.test(value as string))) return undefined
  return Predicates.inPredicate(attribute, ...values)
}

function operandsOf(condition: Condition): readonly unknown[] {
  if (condition.op === 'in') return condition.values
  if (condition.op === 'between') return [condition.from, condition.to]
  return 'value' in condition && condition.op !== '!=' ? [condition.value] : []
}

/** A member may cut a fraction off a bound, so the bounds are whole numbers and are included. */
function numberRange(attribute: string, op: Condition['op'], values: readonly number[]): MemberPredicate {
  const { Predicates } = library().api
  const between = (from: number, to: number): MemberPredicate =>
    Predicates.between(attribute, Math.floor(from), Math.ceil(to))
  if (op === 'between') return between(values[0], values[1])
  if (op === '<' || op === '<=') return Predicates.lessEqual(attribute, Math.ceil(values[0]))
  if (op === '>' || op === '>=') return Predicates.greaterEqual(attribute, Math.floor(values[0]))
  if (values.every(Number.isInteger)) return Predicates.inPredicate(attribute, ...values)
  return Predicates.or(...values.map((value) => between(value, value)))
}
