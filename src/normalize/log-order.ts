import type { LogPosition } from '../changelog/change.ts'

/** Where and when a change happened in the source database, as far as its message says. */
export interface Moment {
  readonly position?: LogPosition | undefined
  readonly sourceTimeMs?: number | undefined
}

export function comparePositions(a: LogPosition, b: LogPosition): number {
  for (let i = 0; i < a.length && i < b.length; i++) if (a[i] !== b[i]) return a[i] - b[i]
  return a.length - b.length
}

export function isNotLater(a: Moment, b: Moment): boolean {
  return a.sourceTimeMs === undefined || b.sourceTimeMs === undefined || a.sourceTimeMs <= b.sourceTimeMs
}

/**
 * Whether `a` surely came before `b`. A lower position alone does not show it, since a failover may reset positions;
 * with no positions to compare, only an earlier time does.
 */
export function isBefore(a: Moment, b: Moment): boolean {
  if (a.position && b.position) return comparePositions(a.position, b.position) < 0 && isNotLater(a, b)
  return a.sourceTimeMs !== undefined && b.sourceTimeMs !== undefined && a.sourceTimeMs < b.sourceTimeMs
}
