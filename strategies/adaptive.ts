import type { Strategy } from './history.ts'

export const DEFAULT_THRESHOLDS = { high: 50, low: 40 } as const

/** The gap between the two thresholds keeps a history that hovers near one from being rewritten at each change. */
export function adaptive(high: number, low: number): Strategy {
  return ({ value, map }, rows, current) => (rows >= high || (current === map && rows > low) ? map : value)
}
