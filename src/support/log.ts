import { destination, type Logger, pino, stdTimeFunctions } from 'pino'

export const LOG_LEVELS = ['debug', 'info', 'warn', 'error', 'silent'] as const

/** JSON lines on standard error, written at once so that an exit loses none. */
export function createLog(level: (typeof LOG_LEVELS)[number]): Logger {
  const formatters = { level: (label: string) => ({ level: label }) }
  return pino(
    { level, base: null, timestamp: stdTimeFunctions.isoTime, formatters },
    destination({ fd: 2, sync: true }),
  )
}
