import fc from 'fast-check'
import { type Predicate, Predicates } from '../../../src/map/query/predicate.ts'

const text = fc.string({ unit: fc.constantFrom('a', 'b', 'A', '\0', "'", '%', '\\', 'é', '😀'), maxLength: 3 })
/** Around the length at which an index cuts a value short. */
const longText = text.map((end) => 'a'.repeat(61) + end)
const scalar = fc.oneof(
  longText,
  fc.constantFrom(null, true, false, 1.5, -0.25, 1e21, 100),
  fc.integer({ min: -2, max: 3 }),
  text,
)
const list = fc.array(fc.oneof(scalar, fc.record({ x: scalar })), { maxLength: 3 })

export const ATTRIBUTES = ['a', 'b', 'inner.x', 'list[any]', 'list[1]', 'list[any].x']
export const rows = fc.record(
  { a: scalar, inner: fc.oneof(scalar, fc.record({ y: list, x: scalar })), list: fc.oneof(list, scalar), b: scalar },
  { requiredKeys: [], noNullPrototype: true },
)

const attribute = fc.constantFrom(...ATTRIBUTES)
const pattern = fc.string({ unit: fc.constantFrom('a', 'b', '%', '_', '\\', '\0', 'é', '.'), maxLength: 4 })

export const predicates = fc.letrec<{ any: Predicate }>((tie) => ({
  any: fc.oneof(
    { maxDepth: 3 },
    fc.record({ op: fc.constantFrom('=', '!=', '<', '<=', '>', '>='), attribute, value: scalar }),
    fc.record({ op: fc.constant('between'), attribute, from: scalar, to: scalar }),
    fc.record({ op: fc.constant('in'), attribute, values: fc.array(scalar, { maxLength: 4 }) }),
    fc.record({ op: fc.constantFrom('like', 'ilike'), attribute, pattern }),
    fc.record({ op: fc.constantFrom('and', 'or'), predicates: fc.array(tie('any'), { maxLength: 3 }) }),
    tie('any').map(Predicates.not),
  ),
})).any

function valuesAt(row: any, attribute: string) {
  let values = [row]
  for (const step of attribute.match(/\w+/g)!) {
    values = values.flatMap((value) => {
      if (step === 'any') return Array.isArray(value) ? value : [null]
      return [typeof value === 'object' ? (value?.[step] ?? null) : null]
    })
  }
  return values.length > 0 ? values : [null]
}

/** NaN where the two do not compare. */
function order(a: any, b: any) {
  if (a === null || b === null || typeof a !== typeof b) return Number.NaN
  return typeof a === 'string' ? Buffer.from(a).compare(Buffer.from(b)) : a - b
}

function isLike([first, ...pattern]: string[], text: string[]): boolean {
  if (first === undefined) return text.length === 0
  if (first === '%') return [...text, ''].some((_, i) => isLike(pattern, text.slice(i)))
  if (first === '\\' && pattern.length > 0) return text[0] === pattern[0] && isLike(pattern.slice(1), text.slice(1))
  return text.length > 0 && (first === '_' || first === text[0]) && isLike(pattern, text.slice(1))
}

/** The obvious way, on objects. */
export function passes(predicate: any, row: unknown): boolean {
  const { op, value } = predicate
  if (op === 'and') return predicate.predicates.every((part: any) => passes(part, row))
  if (op === 'or') return predicate.predicates.some((part: any) => passes(part, row))
  if (op === 'not') return !passes(predicate.predicate, row)
  if (op === '!=') return !passes({ ...predicate, op: '=' }, row)
  return valuesAt(row, predicate.attribute).some((found) => {
    if (op === '=') return found === value
    if (op === 'in') return predicate.values.includes(found)
    if (op === 'between') return order(found, predicate.from) >= 0 && order(found, predicate.to) <= 0
    if (op === 'like') return typeof found === 'string' && isLike([...predicate.pattern], [...found])
    if (op === 'ilike') return typeof found === 'string' && isLike([...predicate.pattern], [...found.toLowerCase()])
    const sign = order(found, value)
    return { '<': sign < 0, '<=': sign <= 0, '>': sign > 0, '>=': sign >= 0 }[op as string]
  })
}
