// Counts since the epoch or midnight, written as ISO 8601 in JSON strings. A fraction of a second has no trailing
// zeros, so that a value has one spelling whatever its unit.

import { QUOTE } from '../../../src/changelog/json-scanner.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { quotient, writeAscii, writeInteger, writePadded, writePair } from './digits.ts'

/** A bigint only where no double holds it. */
export type Count = number | bigint
export type CountedKind = 'time' | 'timestamp' | 'timestamptz' | 'interval'

const DAY_SECONDS = 86_400
const DASH = 0x2d
const COLON = 0x3a
const POWERS = [1, 10, 100, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9]
/** Postgres's driver stands for the infinities by counts just short of 2^63, and Debezium sends them in any unit. */
const INFINITE_FROM = 9_223_372_036_825_200_000n
/** What is left of the infinite dates in Debezium's 32 bits, by its version. No database has these days. */
const INFINITE_DAYS = new Map([
  [2_146_033_979, '"infinity"'],
  [-2_147_472_692, '"infinity"'],
  [-2_147_472_691, '"-infinity"'],
])

export function writeDate(days: Count, out: ByteWriter): void {
  if (typeof days === 'bigint' || Math.abs(days) > 2 ** 31) throw badData(`${days} days is no date`)
  const infinity = Math.abs(days) > 2e9 ? INFINITE_DAYS.get(days) : undefined
  if (infinity) {
    writeAscii(infinity, out)
    return
  }
  out.byte(QUOTE)
  writeDay(days, out)
  out.byte(QUOTE)
}

/** The count's unit is 10^-unitDigits seconds. */
export function writeCounted(kind: CountedKind, count: Count, unitDigits: number, out: ByteWriter): void {
  const isNegative = count < 0
  const size = isNegative ? -count : count
  const unit = POWERS[unitDigits]
  let seconds: number
  let fraction: number
  if (typeof size === 'number') {
    seconds = quotient(size, unit)
    fraction = size - seconds * unit
  } else if (size >= INFINITE_FROM) {
    writeAscii(isNegative ? '"-infinity"' : '"infinity"', out)
    return
  } else {
    fraction = Number(size % BigInt(unit))
    seconds = Number(size / BigInt(unit))
    if (!Number.isSafeInteger(seconds)) throw badData(`${count} is no ${kind}`)
  }

  out.byte(QUOTE)
  if (kind === 'interval') writeDuration(isNegative ? '-' : '', seconds, fraction, unitDigits, out)
  else if (kind === 'time') {
    // MySQL's times may be negative, and longer than a day.
    if (isNegative) out.byte(DASH)
    writeClock(seconds, fraction, unitDigits, out)
  } else {
    if (isNegative) {
      seconds = fraction > 0 ? -seconds - 1 : -seconds
      fraction = (unit - fraction) % unit
    }
    const days = Math.floor(seconds / DAY_SECONDS)
    writeDay(days, out)
    out.byte(0x54)
    writeClock(seconds - days * DAY_SECONDS, fraction, unitDigits, out)
    if (kind === 'timestamptz') out.byte(0x5a)
  }
  out.byte(QUOTE)
}

/** Counts in eras of 400 years that start on 1 March, which puts each leap day at the end of its year. */
function writeDay(epochDays: number, out: ByteWriter): void {
  const days = epochDays + 719_468
  const era = Math.floor(days / 146_097)
  const dayOfEra = (days - era * 146_097) | 0
  const leapDays = ((dayOfEra / 1460) | 0) - ((dayOfEra / 36_524) | 0) + ((dayOfEra / 146_096) | 0)
  const yearOfEra = ((dayOfEra - leapDays) / 365) | 0
  const dayOfYear = dayOfEra - (365 * yearOfEra + (yearOfEra >> 2) - ((yearOfEra / 100) | 0))
  const monthFromMarch = ((5 * dayOfYear + 2) / 153) | 0
  const year = era * 400 + yearOfEra + (monthFromMarch >= 10 ? 1 : 0)
  if (year > 9999) out.byte(0x2b)
  writeInteger(year, out, year >= 0 && year <= 9999 ? 4 : 6)
  writePair(DASH, ((monthFromMarch + 2) % 12) + 1, out)
  writePair(DASH, dayOfYear - (((153 * monthFromMarch + 2) / 5) | 0) + 1, out)
}

function writeClock(seconds: number, fraction: number, unitDigits: number, out: ByteWriter): void {
  const hours = Math.floor(seconds / 3600)
  const rest = (seconds - hours * 3600) | 0
  writeInteger(hours, out, 2)
  writePair(COLON, (rest / 60) | 0, out)
  writePair(COLON, rest % 60, out)
  writeFraction(fraction, unitDigits, out)
}

/** In hours at most, since a count of seconds knows no calendar. Each part has its own sign, as Postgres reads it. */
function writeDuration(sign: string, seconds: number, fraction: number, unitDigits: number, out: ByteWriter): void {
  const hours = Math.floor(seconds / 3600)
  const minutes = Math.floor(seconds / 60) % 60
  writeAscii(`PT${hours ? `${sign}${hours}H` : ''}${minutes ? `${sign}${minutes}M` : ''}`, out)
  if (seconds > 0 && seconds % 60 === 0 && fraction === 0) return
  writeAscii(`${sign}${seconds % 60}`, out)
  writeFraction(fraction, unitDigits, out)
  writeAscii('S', out)
}

function writeFraction(fraction: number, unitDigits: number, out: ByteWriter): void {
  if (fraction === 0) return
  out.byte(0x2e)
  writePadded(fraction, unitDigits, out)
  while (out.bytes[out.length - 1] === 0x30) out.length--
}
