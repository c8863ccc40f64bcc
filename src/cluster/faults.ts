import { type ErrorCode, hasCode } from '../support/errors.ts'

/** Kafka has all of a shard, so opening it afresh mends a lost fence and a bad copy alike. */
export const MENDED_BY_REOPENING: readonly ErrorCode[] = ['UNAVAILABLE', 'CONFLICT', 'STATE_DAMAGED']

export function isMendedByReopening(error: unknown): boolean {
  return MENDED_BY_REOPENING.some((code) => hasCode(error, code))
}
