import { guessKeyColumns } from '../../connectors/formats/plain-keys.ts'
import { keyOf } from '../changelog/message.ts'
import { canonicalJson, ExactNumber, type RowObject, type Value } from '../changelog/values.ts'
import { isSameSet, type MatchSetting } from '../materializer/settings.ts'
import { UpsinkError } from '../support/errors.ts'
import type { SampledChange } from './init-sample.ts'

const ID_LIKE = /(?:^|_)(?:id|key|uuid|guid|pk|no|code|sku)$|[a-z]Id$/i
const MOST_PAIRED_COLUMNS = 12
/** A sample ends anywhere, so a few keys have an add whose retraction is yet to come. */
const TOLERATED_SHARED_KEYS = 0.05
const MOST_ROWS_COMPARED = 100

/** A setting, with where it came from or, if it is a guess, what to check. */
export interface Finding<T> {
  readonly value: T
  readonly reason: string
  readonly isGuess?: boolean
}

export interface MatchFinding extends Finding<MatchSetting> {
  readonly unmatched?: readonly string[]
}

const isRetraction = ({ op }: SampledChange): boolean => op === '-U' || op === '-D'

function namedKey(changes: readonly SampledChange[]): readonly string[] | undefined {
  return changes.find(({ table }) => table.key)?.table.key
}

function textOf(row: RowObject, columns: readonly string[]): string {
  return canonicalJson(columns.map((column) => (Object.hasOwn(row, column) ? row[column] : null)))
}

function canBeKey(value: Value | undefined): boolean {
  return value instanceof ExactNumber || (value !== undefined && typeof value !== 'object')
}

/** Whether a `+U` replaces its row, as in a stream that has no `-U`. */
function hasNoOldImages(changes: readonly SampledChange[]): boolean {
  return changes.some(({ op }) => op === '+U') && !changes.some(({ op }) => op === '-U')
}

/** Of the changes of one table. */
export function findKey(changes: readonly SampledChange[], given?: readonly string[]): Finding<readonly string[]> {
  const usable = Object.keys(changes[0].row).filter((column) => changes.every(({ row }) => canBeKey(row[column])))
  const absent = given?.find((column) => !changes.some(({ row }) => Object.hasOwn(row, column)))
  if (absent !== undefined) throw new UpsinkError('CONFIG', `--key: no row of the sample has the column ${absent}.`)
  if (given) return { value: given, reason: 'As given.' }
  const named = namedKey(changes)
  if (named) return { value: named, reason: 'The messages name it.' }
  if (usable.length === 0)
    throw new UpsinkError(
      'BAD_DATA',
      'The messages name no key, and no column has a plain value in every row: give --key.',
    )

  const keyBytes = changes.map(({ message }) => keyOf(message)).find(Boolean)
  const ofMessages = keyBytes && guessKeyColumns(keyBytes)
  const id = usable.find((column) => column.toLowerCase() === 'id')
  const candidates = [
    ...(ofMessages?.every((column) => usable.includes(column)) ? [ofMessages] : []),
    ...(id === undefined ? likelyKeys(usable) : [[id]]),
  ]
  const unique = candidates.find((columns) => isUnique(changes, columns))
  const check = unique
    ? 'No two live rows of the sample share it'
    : 'Live rows of the sample share it, and the newest wins'
  const reason = `The messages name no key, so this is a guess. ${check}; make it the table's primary key.`
  return { value: unique ?? candidates[0], reason, isGuess: true }
}

/** Names count for most, and then places, since a price or a time is often unique by chance. */
function likelyKeys(columns: readonly string[]): string[][] {
  const singles = (names: readonly string[]): string[][] => names.map((name) => [name])
  const pairs = (names: readonly string[]): string[][] =>
    names.slice(0, MOST_PAIRED_COLUMNS).flatMap((second, i) => names.slice(0, i).map((first) => [first, second]))
  const idLike = columns.filter((column) => ID_LIKE.test(column))
  const leading = columns.slice(0, 2)
  return [...singles(idLike), ...pairs(idLike), [columns[0]], leading, ...singles(columns), ...pairs(columns)]
}

function isUnique(changes: readonly SampledChange[], columns: readonly string[]): boolean {
  const replacing = ['update', ...(hasNoOldImages(changes) ? ['+U'] : [])]
  const counts = new Map<string, number>()
  for (const change of changes) {
    const key = textOf(change.row, columns)
    const count = counts.get(key) ?? 0
    counts.set(key, isRetraction(change) ? count - 1 : replacing.includes(change.op) ? Math.max(count, 1) : count + 1)
  }
  return [...counts.values()].filter((count) => count > 1).length <= TOLERATED_SHARED_KEYS * counts.size
}

export function findMatch(changes: readonly SampledChange[], key: readonly string[]): MatchFinding {
  const { style } = changes[0].table
  if (style === 'retract') return matchOfRetractions(changes, key)
  const sourceKey = namedKey(changes)
  if (!sourceKey) {
    const reason = "The last write wins. If key is not the source table's own key, list that one's columns here."
    return { value: 'key', reason, isGuess: true }
  }
  if (style === 'upsert' && isSameSet(sourceKey, key)) return { value: 'key', reason: 'The last write wins.' }
  return { value: sourceKey, reason: "A row is known by the source's own key." }
}

function matchOfRetractions(changes: readonly SampledChange[], key: readonly string[]): MatchFinding {
  if (hasNoOldImages(changes)) {
    const reason = 'The sample has updates but no -U, so the last write wins. If a -U can come, use row.'
    return { value: 'key', reason, isGuess: true }
  }
  const retractions = changes.filter(isRetraction)
  const isBare = ({ row }: SampledChange): boolean =>
    Object.entries(row).every(([column, value]) => value === null || key.includes(column))
  if (retractions.length > 0 && retractions.every(isBare) && !changes.every(isBare))
    return { value: 'key', reason: 'Retractions hold only the key, so the last write wins.' }
  const differences = retractionDifferences(changes, key)
  const misses = differences.filter((columns) => columns.length > 0)
  if (differences.length === 0)
    return {
      value: 'row',
      reason: 'Whole rows are compared. The sample retracts none of its rows, so that is untested.',
      isGuess: true,
    }
  if (2 * misses.length <= differences.length) return { value: 'row', reason: 'Retractions repeat their rows whole.' }
  const unmatched = [...new Set(misses.flat())]
  const reason = `Retractions differ from their rows in ${unmatched.join(', ')}, so columns.unmatched leaves that out of the comparison.`
  return { value: 'row', unmatched, reason, isGuess: true }
}

/** For each retraction of a key that has live rows, the columns in which the nearest of them differs. */
function retractionDifferences(changes: readonly SampledChange[], key: readonly string[]): string[][] {
  const live = new Map<string, RowObject[]>()
  const found: string[][] = []
  for (const change of changes) {
    const { row } = change
    const rows = live.get(textOf(row, key)) ?? []
    live.set(textOf(row, key), rows)
    if (!isRetraction(change)) rows.push(row)
    else if (rows.length > 0 && rows.length <= MOST_ROWS_COMPARED) {
      const all = rows.map((other) =>
        Object.keys({ ...other, ...row }).filter((column) => textOf(row, [column]) !== textOf(other, [column])),
      )
      const [nearest] = all.toSorted((a, b) => a.length - b.length)
      rows.splice(all.indexOf(nearest), 1)
      found.push(nearest)
    }
  }
  return found
}
