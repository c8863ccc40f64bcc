import type { ScanRange } from '../../pipeline/table-reader.ts'
import { keyOfId } from '../keys.ts'
import { Attribute, type QueryContext } from './attribute.ts'
import { type Bounds, boundsOn, partsOfAnd } from './bounds.ts'
import { printPath } from './path.ts'
import type { Predicate } from './predicate.ts'
import { isMoment } from './rank.ts'

/** What a predicate asks of the first column of a table's key. That column's rank is the start of the encoded key. */
export function keyBounds(predicate: Predicate, context: QueryContext): Bounds | undefined {
  const { key } = context.shape
  if (key.length === 0) return undefined
  const names = [
    printPath({ root: 'this', steps: [key[0]] }),
    printPath({ root: '__key', steps: key.length === 1 ? [] : [key[0]] }),
  ]
  return names
    .map((name) => new Attribute(name, context))
    .filter(({ type, hasManyValues }) => !hasManyValues && !isMoment(type))
    .flatMap((attribute) => boundsOn(attribute, partsOfAnd(predicate)))[0]
}

/** In key order, the ids of the only rows that can pass, if the predicate names them. */
export function namedIds(predicate: Predicate, context: QueryContext): string[] | undefined {
  const bounds = context.shape.key.length === 1 ? keyBounds(predicate, context) : undefined
  return bounds && !('from' in bounds) ? [...bounds].sort() : undefined
}

/** The part of a range of a table in which rows can pass. */
export function narrowedRange(range: ScanRange, predicate: Predicate, context: QueryContext): ScanRange {
  const bounds = keyBounds(predicate, context)
  const ends = !bounds ? [] : 'from' in bounds ? [bounds.from, bounds.until] : [...bounds].sort()
  if (ends.length === 0) return range
  const [from, to] = [keyOfId(ends[0]), keyOfId(ends[ends.length - 1])]
  return { ...range, from: range.from && range.from.compare(from) > 0 ? range.from : from, to: range.to ?? to }
}
