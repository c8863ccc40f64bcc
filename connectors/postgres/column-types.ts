import type { ColumnKind, ColumnType } from '../../src/changelog/columns.ts'

/** The kinds of JSON value, as bits, so that a number can say which ones a column has held. Null is none. */
export const [NUMBER, STRING, BOOLEAN, ARRAY, OBJECT] = [1, 2, 4, 8, 16]

/** A column that has held only nulls. It is text until its first value. */
export const UNDECIDED = 'undecided'

/** Spelled as format_type does. A decimal gets no precision, so that a source which widens it rounds nothing. */
const TYPES: Record<ColumnKind, string> = {
  boolean: 'boolean',
  int16: 'smallint',
  int32: 'integer',
  int64: 'bigint',
  float32: 'real',
  float64: 'double precision',
  decimal: 'numeric',
  string: 'text',
  bytes: 'bytea',
  date: 'date',
  time: 'time without time zone',
  timetz: 'time with time zone',
  timestamp: 'timestamp without time zone',
  timestamptz: 'timestamp with time zone',
  interval: 'interval',
  uuid: 'uuid',
  json: 'jsonb',
  array: 'jsonb',
  object: 'jsonb',
}

/** In each, a type holds every value of those before it. */
const LADDERS = [
  [TYPES.int16, TYPES.int32, TYPES.int64, TYPES.decimal],
  [TYPES.float32, TYPES.float64, TYPES.decimal],
  [TYPES.date, TYPES.timestamp],
]

const isNumeric = (type: string): boolean => LADDERS[0].includes(type) || LADDERS[1].includes(type)

/**
 * The type for a column that upsink makes, or has made as `current`: one that holds all the old values and the new.
 * These have the `declared` type or, if there is none, the `kinds` seen.
 */
export function fittingType(current: string, declared: ColumnType | undefined, kinds: number): string {
  if (declared) return current === UNDECIDED ? typeOf(declared) : widerType(current, typeOf(declared))
  if (kinds === 0) return current
  if (current === UNDECIDED) return { [NUMBER]: 'numeric', [STRING]: 'text', [BOOLEAN]: 'boolean' }[kinds] ?? 'jsonb'
  if (kinds !== kindsIn(current)) return 'jsonb'
  return isNumeric(current) ? 'numeric' : current
}

/** Postgres's arrays must be rectangular, so nested ones are JSON. */
function typeOf({ kind, items }: ColumnType): string {
  const hasScalars = kind === 'array' && items && items.kind !== 'array' && items.kind !== 'object'
  return hasScalars ? `${TYPES[items.kind]}[]` : TYPES[kind]
}

function kindsIn(type: string): number {
  if (type.endsWith('[]')) return ARRAY
  return isNumeric(type) ? NUMBER : type === 'boolean' ? BOOLEAN : STRING
}

function widerType(current: string, wanted: string): string {
  if (current === wanted || current === 'jsonb' || current === 'text') return current
  if (current.endsWith('[]') && wanted.endsWith('[]'))
    return `${widerType(current.slice(0, -2), wanted.slice(0, -2))}[]`
  const ladder = LADDERS.find((types) => types.includes(current) && types.includes(wanted))
  if (ladder) return ladder[Math.max(ladder.indexOf(current), ladder.indexOf(wanted))]
  if (isNumeric(current) && isNumeric(wanted)) return 'numeric'
  return current.endsWith('[]') || wanted.endsWith('[]') || wanted === 'jsonb' ? 'jsonb' : 'text'
}

/** The SQL that turns a column's values into a fitting type. Going by text keeps a float's digits as they were sent. */
export function conversion(column: string, from: string, to: string): string {
  const value = from === 'bytea' ? `translate(encode(${column}, 'base64'), chr(10), '')` : column
  if (to === 'jsonb') return `to_jsonb(${value})`
  return to === 'text' ? `to_jsonb(${value}) #>> '{}'` : `${column}::text::${to}`
}
