const ISO_TIME = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d(?::\d\d(?:\.\d{1,9})?)?)(Z|[+-]\d\d:?\d\d)?)?$/i

/** An ISO 8601 date, or date and time, in milliseconds. With no zone it is in UTC, whatever the machine's zone is. */
export function parseTime(text: string): number | undefined {
  const [, date, time = '00:00', zone = 'Z'] = ISO_TIME.exec(text) ?? []
  const timeMs = Date.parse(`${date}T${time}${zone}`.toUpperCase())
  // Date takes 30 February for a day in March.
  return Number.isNaN(timeMs) || !new Date(`${date}T00:00Z`).toISOString().startsWith(date) ? undefined : timeMs
}
