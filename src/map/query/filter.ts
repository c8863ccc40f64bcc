import { Attribute, type QueryContext, type Subject, subjectOf } from './attribute.ts'
import { type Bounds, boundsOf, isWithin } from './bounds.ts'
import { likeTest } from './like.ts'
import type { Condition, Predicate, Where } from './predicate.ts'
import { toPredicate } from './where.ts'

export type Filter = (subject: Subject) => boolean

/** Tests a row as JSON, with its encoded key. A filter that is not valid is refused here, before any row. */
export function rowFilter(where: Where, context: QueryContext): (key: Buffer, row: Buffer) => boolean {
  const passes = compileFilter(toPredicate(where), context)
  return (key, row) => passes(subjectOf(key, row))
}

export function compileFilter(whole: Predicate, context: QueryContext): Filter {
  const attributes = new Map<string, Attribute>()
  const compile = (predicate: Predicate): Filter => {
    switch (predicate.op) {
      case 'and':
      case 'or': {
        const parts = predicate.predicates.map(compile)
        if (predicate.op === 'or') return (subject) => parts.some((passes) => passes(subject))
        return (subject) => parts.every((passes) => passes(subject))
      }
      case 'not':
        return opposite(compile(predicate.predicate))
      case '!=':
        return opposite(compile({ ...predicate, op: '=' }))
      default: {
        const attribute = attributes.get(predicate.attribute) ?? new Attribute(predicate.attribute, context)
        attributes.set(predicate.attribute, attribute)
        return compileCondition(predicate, attribute)
      }
    }
  }
  return compile(whole)
}

function opposite(passes: Filter): Filter {
  return (subject) => !passes(subject)
}

function compileCondition(condition: Condition, attribute: Attribute): Filter {
  if (condition.op === 'like' || condition.op === 'ilike') {
    const matches = likeTest(condition.pattern, condition.op === 'ilike')
    return (subject) => attribute.texts(subject).some(matches)
  }
  const bounds = boundsOf(condition, attribute.type) as Bounds
  const passes = (rank: string): boolean => isWithin(bounds, rank)
  return (subject) => attribute.ranks(subject).some(passes)
}
