import { inspect } from 'node:util'
import { isJson } from '../../changelog/json-reader.ts'
import { ExactNumber, stringifyValue } from '../../changelog/values.ts'
import { UpsinkError } from '../../support/errors.ts'
import { FILTER_LIMITS } from './limits.ts'
import { parseWhere } from './parse.ts'
import { parsePath } from './path.ts'
import type { Condition, Predicate, Where } from './predicate.ts'

function refusal(cause: string): UpsinkError {
  return new UpsinkError('CONFIG', `The predicate is not valid: ${cause}.`)
}

function described(value: unknown): string {
  return inspect(value, { depth: 0, maxStringLength: 40, maxArrayLength: 4, breakLength: Number.POSITIVE_INFINITY })
}

/** Parses a text, and checks a predicate, which may have come from untyped code. */
export function toPredicate(where: Where): Predicate {
  if (typeof where === 'string') return parseWhere(where)
  let conditions = 0
  const check = (predicate: Predicate, depth: number): void => {
    if (depth > FILTER_LIMITS.nestingDepth) {
      throw refusal(`it is nested deeper than the limit of ${FILTER_LIMITS.nestingDepth}`)
    }
    const parts = partsOf(predicate)
    if (!parts?.length && ++conditions > FILTER_LIMITS.conditions) {
      throw refusal(`it has more than the limit of ${FILTER_LIMITS.conditions} conditions; use in`)
    }
    if (!parts) checkCondition(predicate as Condition)
    for (const part of parts ?? []) check(part, depth + 1)
  }
  check(where, 0)
  return where
}

function partsOf(predicate: Predicate | undefined): readonly Predicate[] | undefined {
  if (predicate?.op === 'not') return [predicate.predicate]
  const isJoined = predicate?.op === 'and' || predicate?.op === 'or'
  return isJoined && Array.isArray(predicate.predicates) ? predicate.predicates : undefined
}

function checkCondition(condition: Condition): void {
  const values = typeof condition?.attribute === 'string' ? valuesOf(condition) : undefined
  if (!Array.isArray(values)) throw refusal(`expected a text filter or one of Predicates, not ${described(condition)}`)
  parsePath(condition.attribute)
  for (const value of values) {
    if (!isScalar(value)) throw refusal(`${condition.attribute} cannot be compared with ${described(value)}`)
  }
}

function valuesOf(condition: Condition): readonly unknown[] | undefined {
  switch (condition.op) {
    case 'between':
      return [condition.from, condition.to]
    case 'in':
      return condition.values
    case 'like':
    case 'ilike':
      if (typeof condition.pattern === 'string' && condition.pattern.length <= FILTER_LIMITS.patternCharacters)
        return []
      throw refusal(`a pattern is a string of at most ${FILTER_LIMITS.patternCharacters} characters`)
    default:
      return ['=', '!=', '<', '<=', '>', '>='].includes(condition.op) ? [condition.value] : undefined
  }
}

function isScalar(value: unknown): boolean {
  if (value instanceof ExactNumber) return /^-?\d/.test(value.text) && isJson(Buffer.from(stringifyValue(value)))
  return value === null || Number.isFinite(value) || ['string', 'boolean', 'bigint'].includes(typeof value)
}
