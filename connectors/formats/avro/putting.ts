// The common values of a row, put at a place that the caller keeps in a variable and has made room at. Each gives the
// hash that a scan of what it put would, and may write over a few bytes after that.

import { fourDigits, INVERSE_OF_11, MINUS, numberHash, QUOTE } from '../../../src/changelog/json-scanner.ts'
import { HASH_SEED, mixHash } from '../../../src/support/bytes.ts'
import { quotient } from '../types/digits.ts'

/** Room for any integer, or for what a text needs beyond its own bytes. */
export const SPARE_BYTES = 24

const HIGH_BITS = 0x80808080 | 0
const ZEROS = 0x30303030
/** Fills up a text's last word with bytes that need no escape. */
const LETTERS = 0x61616161

/** What else is known of the value that was put last. */
export const lastPut = { end: 0, isAscii: true, needsEscapes: false }

/** JSON text in units of eight bytes. They pass as doubles, which is exact, since no UTF-8 spells a NaN. */
export function unitsOf(text: Buffer): number[] {
  const padded = Buffer.concat([text], 8 * Math.ceil(text.length / 8))
  return Array.from({ length: padded.length / 8 }, (_, unit) => padded.readDoubleLE(8 * unit))
}

export function putUnits(units: readonly number[], view: DataView, at: number): void {
  for (let unit = 0; unit < units.length; unit++) view.setFloat64(at + 8 * unit, units[unit], true)
}

/** Puts a text between quotes as it is. Four bytes must lie before its end, as a message's frame makes sure. */
export function putText(from: DataView, start: number, end: number, view: DataView, opening: number): number {
  let at = start
  let to = (opening + 1) | 0
  let hash = HASH_SEED
  let seen = 0
  let stops = 0
  for (; at + 4 <= end; at = (at + 4) | 0, to = (to + 4) | 0) {
    const word = from.getInt32(at, true)
    view.setInt32(to, word, true)
    hash = mixHash(hash, word)
    seen |= word
    stops |= stopsIn(word)
  }
  const restBits = (end - at) << 3
  const rest = (from.getInt32(end - 4, true) >>> 8) >> (24 - restBits)
  view.setUint8(opening, QUOTE)
  view.setInt32(to, rest | (QUOTE << restBits), true)
  lastPut.end = (to + end - at + 1) | 0
  lastPut.isAscii = ((seen | rest) & HIGH_BITS) === 0
  lastPut.needsEscapes = ((stops | stopsIn(rest | (LETTERS << restBits))) & HIGH_BITS) !== 0
  return mixHash(hash, rest)
}

/** Has a high bit set if a byte of the word is a control character, a quote or a backslash. */
function stopsIn(word: number): number {
  return (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word
}

/** Puts a safe integer. */
export function putInteger(value: number, view: DataView, start: number): number {
  const at = value < 0 ? start + 1 : start
  if (value < 0) view.setUint8(start, MINUS)
  const size = Math.abs(value)
  let digits = size < 1e8 ? putShort(size | 0, view, at) : putLong(size, view, at)
  let power = 0
  for (let last = lastPut.end - 1; digits !== 0 && view.getUint8(last) === 0x30; last--, power++)
    digits = Math.imul(digits, INVERSE_OF_11)
  return numberHash(value < 0, digits, power)
}

/** Puts a number below 10^8, and gives its digits as read in base 11. */
function putShort(size: number, view: DataView, at: number): number {
  const high = (size / 10_000) | 0
  const first = high > 0 ? high : size
  const word = digitsOf(first)
  const width = first < 100 ? (first < 10 ? 1 : 2) : first < 1000 ? 3 : 4
  view.setInt32(at, (word >> (32 - 8 * width)) | ZEROS, true)
  lastPut.end = (at + width) | 0
  const digits = fourDigits(word, 11)
  return high > 0 ? appendFour(digits, size - Math.imul(high, 10_000), view) : digits
}

function putLong(size: number, view: DataView, at: number): number {
  const high = quotient(size, 1e8) | 0
  const low = (size - high * 1e8) | 0
  return appendFour(appendFour(putShort(high, view, at), (low / 10_000) | 0, view), low % 10_000, view)
}

function appendFour(digits: number, group: number, view: DataView): number {
  const word = digitsOf(group)
  view.setInt32(lastPut.end, word | ZEROS, true)
  lastPut.end = (lastPut.end + 4) | 0
  return (Math.imul(digits, 11 ** 4) + fourDigits(word, 11)) | 0
}

/** The four digits of a number below 10,000, each as its value, with the first in the lowest byte. */
function digitsOf(value: number): number {
  const hundreds = Math.imul(value, 5243) >> 19
  const pairs = hundreds | ((value - Math.imul(hundreds, 100)) << 16)
  const tens = (Math.imul(pairs, 103) >> 10) & 0x000f000f
  return tens | ((pairs - Math.imul(tens, 10)) << 8)
}
