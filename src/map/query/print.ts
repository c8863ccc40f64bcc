import { parsePath, printPath } from './path.ts'
import type { Condition, Predicate, Scalar } from './predicate.ts'

/** Text that `parseWhere` reads as the same test. */
export function printWhere(predicate: Predicate): string {
  switch (predicate.op) {
    case 'and':
    case 'or':
      if (predicate.predicates.length === 0) return predicate.op === 'and' ? 'TRUE' : 'FALSE'
      return predicate.predicates.map(printPart).join(` ${predicate.op.toUpperCase()} `)
    case 'not':
      return `NOT ${printPart(predicate.predicate)}`
    default:
      return `${printPath(parsePath(predicate.attribute))} ${printTest(predicate)}`
  }
}

function printPart(predicate: Predicate): string {
  return 'predicates' in predicate ? `(${printWhere(predicate)})` : printWhere(predicate)
}

function printTest(condition: Condition): string {
  switch (condition.op) {
    case 'between':
      return `BETWEEN ${printValue(condition.from)} AND ${printValue(condition.to)}`
    case 'in':
      return `IN (${condition.values.map(printValue).join(', ')})`
    case 'like':
    case 'ilike':
      return `${condition.op.toUpperCase()} ${printValue(condition.pattern)}`
    default:
      return `${condition.op} ${printValue(condition.value)}`
  }
}

function printValue(value: Scalar): string {
  return typeof value === 'string' ? `'${value.replaceAll("'", "''")}'` : String(value)
}
