import type { ColumnType } from '../../changelog/columns.ts'
import type { Attribute } from './attribute.ts'
import { likePrefix } from './like.ts'
import { parsePath, printPath } from './path.ts'
import type { Condition, Predicate, Scalar } from './predicate.ts'
import { overlap, PAST, type RankRange, rankOfScalar, ranksByMeaning, typeRange } from './rank.ts'

/** Some ranks, or all in a range. */
export type Bounds = ReadonlySet<string> | RankRange

/** The ranks that can pass a condition; for all but `like` they do. Undefined if they may be any. */
export function boundsOf(condition: Condition, type: ColumnType | undefined): Bounds | undefined {
  const rank = (value: Scalar): string => rankOfScalar(value, type)
  switch (condition.op) {
    case '=':
      return new Set([rank(condition.value)])
    case 'in':
      return new Set(condition.values.map(rank))
    case 'between':
      return overlap(rangeOf('>=', rank(condition.from)), rangeOf('<=', rank(condition.to)))
    case 'like': {
      // A string's rank ends in a terminator.
      const from = rank(likePrefix(condition.pattern)).slice(0, -1)
      return ranksByMeaning(type) || from.length === 1 ? undefined : { from, until: from + PAST }
    }
    case 'ilike':
    case '!=':
      return undefined
    default:
      return rangeOf(condition.op, rank(condition.value))
  }
}

function rangeOf(op: '<' | '<=' | '>' | '>=', rank: string): RankRange {
  const all = typeRange(rank)
  const edge = op === '<=' || op === '>' ? rank + PAST : rank
  return overlap(all, op[0] === '<' ? { ...all, until: edge } : { ...all, from: edge })
}

export function isWithin(bounds: Bounds, rank: string): boolean {
  return 'from' in bounds ? rank >= bounds.from && rank < bounds.until : bounds.has(rank)
}

/** The least range that holds them. */
export function spanOf(bounds: Bounds): RankRange {
  if ('from' in bounds) return bounds
  const ranks = [...bounds].sort()
  return ranks.length === 0 ? { from: '', until: '' } : { from: ranks[0], until: ranks[ranks.length - 1] + PAST }
}

/** The ranks that are within both. */
function bothOf(a: Bounds, b: Bounds): Bounds {
  if (!('from' in a)) return new Set([...a].filter((rank) => isWithin(b, rank)))
  return 'from' in b ? overlap(a, b) : bothOf(b, a)
}

/** The predicates that must all pass for this one to. */
export function partsOfAnd(predicate: Predicate): Predicate[] {
  return predicate.op === 'and' ? predicate.predicates.flatMap(partsOfAnd) : [predicate]
}

/** What the parts of an AND ask of one attribute: it has a value within each of these. */
export function boundsOn(attribute: Attribute, parts: readonly Predicate[]): Bounds[] {
  const all = parts
    .filter((part): part is Condition => 'attribute' in part && printPath(parsePath(part.attribute)) === attribute.name)
    .flatMap((condition) => boundsOf(condition, attribute.type) ?? [])
  // Of many values, one may pass one condition and another the next.
  return attribute.hasManyValues || all.length === 0 ? all : [all.reduce(bothOf)]
}
