import { badData } from '../../../src/support/errors.ts'

export type TimeKind = 'date' | 'time' | 'timetz' | 'timestamp' | 'timestamptz'

const DAY = String.raw`(?<day>(?:\d{4}|[+-]\d{4,9})-[01]\d-[0-3]\d)`
const CLOCK = String.raw`(?<minute>-?\d{2,3}:[0-5]\d)(?<second>:[0-6]\d)?(?:\.(?<fraction>\d{1,12}))?`
const ZONE = String.raw` ?(?:Z|(?<zoneHours>[+-]\d\d)(?::?(?<zoneMinutes>\d\d))?)`
// GoldenGate parts the day from the time with a colon. Debezium's ISO strings end in Z even for types with no zone.
const PATTERNS: Record<TimeKind, RegExp> = {
  date: new RegExp(`^${DAY}(?:[T :]00:00:00(?:\\.0+)?)?Z?$`),
  time: new RegExp(`^${CLOCK}Z?$`),
  timetz: new RegExp(`^${CLOCK}${ZONE}$`),
  timestamp: new RegExp(`^${DAY}[T :]${CLOCK}Z?$`),
  timestamptz: new RegExp(`^${DAY}[T :]${CLOCK}${ZONE}$`),
}

/** Turns SQL's and ISO's spellings of a date or a time into the one that rows hold. */
export function isoText(kind: TimeKind, text: string): string {
  const parts = PATTERNS[kind].exec(text)?.groups
  if (!parts) {
    if (/^-?infinity$/i.test(text)) return text.toLowerCase()
    const hint = kind.endsWith('tz') ? ', which needs a zone' : ''
    throw badData(`${JSON.stringify(text.slice(0, 40))} is no ${kind}${hint}`)
  }
  const { day, minute, second = ':00', fraction = '', zoneHours = '+00', zoneMinutes = '00' } = parts
  if (kind === 'date') return day
  const clock = minute + second + `.${fraction}`.replace(/\.?0*$/, '')
  const zone = `${zoneHours}:${zoneMinutes}`.replace(/^.00:00$/, 'Z')
  return (day ? `${day}T` : '') + clock + (kind.endsWith('tz') ? zone : '')
}
