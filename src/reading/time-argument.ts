import { UpsinkError } from '../support/errors.ts'
import { parseTime } from '../support/times.ts'

/** A date, milliseconds since 1970, or ISO 8601. */
export type Time = Date | number | string

/** `name` is what the caller calls it. */
export function timeMsOf(time: Time | undefined, name: string): number | undefined {
  if (time === undefined) return undefined
  // In a query string, the plus of an offset arrives as a space.
  const timeMs = typeof time === 'string' ? parseTime(time.replace(/(?<=:[\d.]+) (?=\d\d:?\d\d$)/, '+')) : Number(time)
  if (Number.isFinite(timeMs)) return timeMs
  throw new UpsinkError('CONFIG', `${name} must be a time, such as 2027-01-31T14:05:00Z.`)
}
