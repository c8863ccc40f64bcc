import { z } from 'zod'
import { EXPECTED_DURATION, EXPECTED_SIZE, parseBytes, parseMilliseconds } from './quantities.ts'

function quantity(parse: (given: unknown) => number | undefined, expected: string): z.ZodType<number, string | 0> {
  return z
    .custom<string | 0>((given) => parse(given) !== undefined, expected)
    .transform((given) => parse(given) as number)
}

/** Gives bytes. */
export const size = quantity(parseBytes, EXPECTED_SIZE)

/** Gives milliseconds. */
export const duration = quantity(parseMilliseconds, EXPECTED_DURATION)

/** For sinks and destinations, whose names become parts of paths, groups and URLs. */
export const plainName = z
  .string()
  .regex(/^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$/, 'expected up to 100 letters, digits, "_", "-" or ".", and no sign first')
