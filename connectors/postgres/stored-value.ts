import type { ColumnType } from '../../src/changelog/columns.ts'
import { canonicalJson, canonicalNumber, parseValue } from '../../src/changelog/values.ts'
import { hasCode } from '../../src/support/errors.ts'
import { INTEGERS, inputText, itemsOf, JSON_TYPES, type ValueType } from './input-text.ts'

const MOMENT =
  /^(?:(\d{4,})-(\d\d)-(\d\d))?[T ]?(?:(\d\d):(\d\d)(?::(\d\d)(\.\d+)?)?)? ?(?:Z|([+-])(\d\d):?(\d\d)?)?( BC)?$/
const DURATION =
  /^P(?:(-?\d+)Y)?(?:(-?\d+)M)?(?:(-?\d+)W)?(?:(-?\d+)D)?(?:T(?:(-?\d+)H)?(?:(-?\d+)M)?(?:(-?[\d.]+)S)?)?$/
/** As MySQL spells a TIME, which may be negative or longer than a day. */
const CLOCK_DURATION = /^(-?)(\d+):(\d\d):([\d.]+)$/

/**
 * Text that is the same for two JSON values if a column of this type stores them as one: for a value as it was sent,
 * and as `row_to_json` gives it back. A type that is not known here is compared as it is spelled.
 */
export function storedValue(json: string, type: ValueType, declared: ColumnType | undefined): string | null {
  if (type.isArray && json[0] === '[') {
    const itemType = { scalar: type.scalar, isArray: !JSON_TYPES.includes(type.scalar) }
    const ofItem = (item: string) =>
      storedValue(item, item[0] === '[' ? itemType : { ...type, isArray: false }, declared?.items)
    return JSON.stringify(itemsOf(json).map(ofItem))
  }
  const text = inputText(json, type, declared)
  const normal = text === null ? null : (normalForm(text, type.scalar) ?? text)
  // A listing spells JSON's null as it does SQL's.
  return normal === 'null' && JSON_TYPES.includes(type.scalar) ? null : normal
}

function normalForm(text: string, scalar: string): string | undefined {
  if (scalar === 'numeric' || INTEGERS.includes(scalar)) return canonicalNumber(text.trim().replace(/^\+/, ''))
  switch (scalar) {
    case 'float4':
      return String(Math.fround(Number(text)))
    case 'float8':
      return String(Number(text))
    case 'bool':
      return String(/^(t|true|y|yes|on|1)$/i.test(text.trim()))
    case 'bpchar':
      return text.replace(/ +$/, '')
    case 'uuid':
      return text.replace(/[-{}]/g, '').toLowerCase()
    case 'json':
    case 'jsonb':
      return normalJson(text)
    case 'date':
    case 'time':
    case 'timetz':
    case 'timestamp':
    case 'timestamptz':
      return normalMoment(text, scalar)
    case 'interval':
      return normalDuration(text)
    default:
      return undefined
  }
}

function normalJson(text: string): string | undefined {
  try {
    return canonicalJson(parseValue(Buffer.from(text)))
  } catch (error) {
    if (hasCode(error, 'BAD_DATA')) return undefined
    throw error
  }
}

/** Postgres keeps microseconds, and rounds a half to the even one. */
function microseconds(seconds: number): number {
  const exact = seconds * 1e6
  return Math.abs(exact % 1) === 0.5 ? 2 * Math.round(exact / 2) : Math.round(exact)
}

function normalMoment(text: string, scalar: string): string | undefined {
  const match = MOMENT.exec(text)
  if (!match) return undefined
  const [year, month, day, hour, minute, second, fraction, , zoneHours, zoneMinutes] = match
    .slice(1)
    .map((part) => Number(part ?? 0))
  const dayMs =
    scalar === 'time' || scalar === 'timetz'
      ? 0
      : new Date(0).setUTCFullYear(match[11] ? 1 - year : year, month - 1, day)
  if (Number.isNaN(dayMs)) return undefined
  if (scalar === 'date') return String(dayMs)
  const zone = scalar.endsWith('tz') ? (match[8] === '-' ? -1 : 1) * (60 * zoneHours + zoneMinutes) : 0
  const seconds = dayMs / 1000 + 3600 * hour + 60 * (minute - zone) + second
  return String(BigInt(seconds) * 1_000_000n + BigInt(microseconds(fraction)))
}

function normalDuration(text: string): string | undefined {
  const parts = DURATION.exec(text.replace(CLOCK_DURATION, 'PT$1$2H$1$3M$1$4S'))
    ?.slice(1)
    .map((part) => Number(part ?? 0))
  if (!parts) return undefined
  const [years, months, weeks, days, hours, minutes, seconds] = parts
  return [12 * years + months, 7 * weeks + days, (60 * hours + minutes) * 60e6 + microseconds(seconds)].join()
}
