import type { ColumnType } from '../../changelog/columns.ts'
import { likePrefix } from './like.ts'
import type { Condition, Scalar } from './predicate.ts'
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

/** The ranks that are within both. */
export function bothOf(a: Bounds, b: Bounds): Bounds {
  if (!('from' in a)) return new Set([...a].filter((rank) => isWithin(b, rank)))
  return 'from' in b ? overlap(a, b) : bothOf(b, a)
}
