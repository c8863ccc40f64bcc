import type { ColumnKind, ColumnType } from '../../../src/changelog/columns.ts'
import { UpsinkError } from '../../../src/support/errors.ts'

/** A column type as a user writes it. */
export interface DeclaredType extends ColumnType {
  /** Of a time, timestamp or interval that comes as a count: the count's unit, as digits after the second's point. */
  readonly unitDigits?: 0 | 3 | 6 | 9
  readonly items?: DeclaredType
}

const NAMES: Record<Exclude<ColumnKind, 'array'>, string[]> = {
  boolean: ['bool'],
  int16: ['smallint', 'tinyint'],
  int32: ['int', 'integer'],
  int64: ['bigint', 'long'],
  float32: ['real', 'float'],
  float64: ['double'],
  decimal: ['numeric'],
  string: ['text', 'varchar', 'char'],
  bytes: ['bytea', 'binary'],
  date: [],
  time: [],
  timetz: [],
  timestamp: ['datetime'],
  timestamptz: [],
  interval: [],
  uuid: [],
  json: ['jsonb'],
  object: [],
}
const UNITS = new Map<string, DeclaredType['unitDigits']>([
  ['s', 0],
  ['ms', 3],
  ['us', 6],
  ['ns', 9],
])
const COUNTED: readonly string[] = ['time', 'timestamp', 'timestamptz', 'interval']
const MOST_DIGITS = 1000

/** Reads `decimal(12,2)`, `timestamp(us)`, `date[]` and the like. Throws CONFIG for anything else. */
export function parseColumnType(text: string): DeclaredType {
  const refusal = (cause: string): Error => new UpsinkError('CONFIG', `"${text}" is no column type: ${cause}`)
  const spelled = text.toLowerCase().replaceAll(' ', '')
  if (spelled.endsWith('[]')) return { kind: 'array', items: parseColumnType(spelled.slice(0, -2)) }
  const [, name, detail] = /^(\w+)(?:\((.+)\))?$/.exec(spelled) ?? []
  const kind = Object.entries(NAMES).find(([own, others]) => own === name || others.includes(name))?.[0] as ColumnKind
  if (!kind) throw refusal(`expected one of ${Object.keys(NAMES).join(', ')}, or one of them with [] after it`)
  if (detail === undefined || (kind === 'string' && /^\d+$/.test(detail))) return { kind }

  if (kind === 'decimal') {
    const [, precision, scale = '0'] = /^(\d+)(?:,(-?\d+))?$/.exec(detail) ?? []
    if (!(Number(precision) >= 1 && Number(precision) <= MOST_DIGITS && Math.abs(Number(scale)) <= MOST_DIGITS)) {
      throw refusal(`expected a precision and a scale of up to ${MOST_DIGITS}, as in decimal(12,2)`)
    }
    return { kind, precision: Number(precision), scale: Number(scale) }
  }
  if (!COUNTED.includes(kind)) throw refusal(`${name} takes nothing in brackets`)
  // Debezium picks the unit from the column's precision in this way.
  const unit = /^\d$/.test(detail) ? ['ms', 'ms', 'us', 'ns'][Math.ceil(Number(detail) / 3)] : detail
  if (!UNITS.has(unit)) throw refusal(`expected a unit (s, ms, us or ns) or a precision from 0 to 9, as in ${name}(us)`)
  return { kind, unitDigits: UNITS.get(unit) }
}
