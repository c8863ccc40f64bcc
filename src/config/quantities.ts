const BYTES: Readonly<Record<string, number>> = {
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
const MILLISECONDS: Readonly<Record<string, number>> = {
  ms: 1,
  s: 1000,
  m: 60_000,
  min: 60_000,
  h: 3_600_000,
  d: 86_400_000,
}

export const EXPECTED_SIZE = 'expected a size with its unit, such as 512MiB or 2GB'
export const EXPECTED_DURATION = 'expected a duration with its unit, such as 500ms, 30s, 10m, 12h or 7d'

/** A unit is required, since a bare 512 or 30 could mean either of two. Zero needs none. */
function parseQuantity(given: unknown, units: Readonly<Record<string, number>>): number | undefined {
  if (given === 0) return 0
  const [, amount, unit = ''] = (typeof given === 'string' && /^(\d+(?:\.\d+)?) ?([a-z]+)$/i.exec(given.trim())) || []
  return Object.hasOwn(units, unit.toLowerCase()) ? Math.round(Number(amount) * units[unit.toLowerCase()]) : undefined
}

export function parseBytes(given: unknown): number | undefined {
  return parseQuantity(given, BYTES)
}

export function parseMilliseconds(given: unknown): number | undefined {
  return parseQuantity(given, MILLISECONDS)
}

function formatQuantity(amount: number, units: Readonly<Record<string, number>>): string {
  const [unit, size] = Object.entries(units).findLast(([, one]) => amount % one === 0) ?? Object.entries(units)[0]
  return `${amount / size}${unit}`
}

/** As a config would write it. */
export function formatBytes(bytes: number): string {
  return formatQuantity(bytes, { B: 1, KiB: BYTES.kib, MiB: BYTES.mib, GiB: BYTES.gib })
}

export function formatMilliseconds(durationMs: number): string {
  return formatQuantity(durationMs, MILLISECONDS)
}
