import { z } from 'zod'

const BYTES: Record<string, number> = {
  b: 1,
  kb: 1e3,
  mb: 1e6,
  gb: 1e9,
  tb: 1e12,
  kib: 2 ** 10,
  mib: 2 ** 20,
  gib: 2 ** 30,
  tib: 2 ** 40,
}
const MILLISECONDS: Record<string, number> = { ms: 1, s: 1000, m: 60_000, min: 60_000, h: 3_600_000, d: 86_400_000 }

/** A unit is required, since a bare 512 or 30 could mean either of two. Zero needs none. */
function quantity(units: Record<string, number>, expected: string): z.ZodType<number, string | 0> {
  const parse = (given: unknown): number => {
    if (given === 0) return 0
    const [, amount, unit = ''] = (typeof given === 'string' && /^(\d+(?:\.\d+)?) ?([a-z]+)$/i.exec(given.trim())) || []
    return Object.hasOwn(units, unit.toLowerCase())
      ? Math.round(Number(amount) * units[unit.toLowerCase()])
      : Number.NaN
  }
  return z.custom<string | 0>((given) => !Number.isNaN(parse(given)), `expected ${expected}`).transform(parse)
}

/** Gives bytes. */
export const size = quantity(BYTES, 'a size with its unit, such as 512MiB or 2GB')

/** Gives milliseconds. */
export const duration = quantity(MILLISECONDS, 'a duration with its unit, such as 500ms, 30s, 10m, 12h or 7d')

/** For sinks and destinations, whose names become parts of paths, groups and URLs. */
export const plainName = z
  .string()
  .regex(/^[A-Za-z0-9][A-Za-z0-9_.-]{0,99}$/, 'expected up to 100 letters, digits, "_", "-" or ".", and no sign first')
