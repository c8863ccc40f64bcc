import { hasCode, UpsinkError } from '../../src/support/errors.ts'
import { library } from './library.ts'

/** The outbox takes an UpsinkError for a fault that no retry mends. */
export function asOutage(error: unknown): unknown {
  return hasCode(error, 'UNAVAILABLE') ? new Error(error.message) : error
}

/** Undefined unless the members will never take the value. */
export function asRejection(error: unknown): UpsinkError | undefined {
  if (!(error instanceof library().api.ClassCastError)) return undefined
  const cause = error.message.split(' (')[0]
  return new UpsinkError('REJECTED', `an ordered index of Hazelcast's takes values of one type only (${cause})`)
}

/** For the callers of a map, who know nothing of the client's classes. */
export function asMapError(error: unknown, map: string): unknown {
  if (!(error instanceof library().api.HazelcastError)) return error
  const message = `Hazelcast cannot answer for the map ${map}: ${error.message.split('\n')[0]}`
  return asRejection(error) ?? new UpsinkError('UNAVAILABLE', message, { cause: error })
}
