// The common values of a row, put at a place that the caller keeps in a variable and has made room at. Each gives the
// hash that a scan of what it put would, and may write over a few bytes after that.

import {
  fourDigits,
  HIGH_BITS,
  INVERSE_OF_11,
  MINUS,
  numberHash,
  QUOTE,
  stopsIn,
} from '../../../src/changelog/json-scanner.ts'
import { HASH_SEED, mixHash } from '../../../src/support/bytes.ts'
import { quotient } from '../types/digits.ts'

/** Room for any integer, or for what a text needs beyond its own bytes. */
export const SPARE_BYTES = 24

const ZEROS = 0x30303030
/** Fills up a text's last word with bytes that need no escape. */
const LETTERS = 0x61616161

/** The four digits of each number below 10,000, as their values, with the first in the lowest byte. */
const DIGITS = new Int32Array(10_000)
for (let value = 1; value < DIGITS.length; value++)
  DIGITS[value] = (DIGITS[(value / 10) | 0] >> 8) | ((value % 10) << 24)

/** What else is known of the value that was put last. Of a text, `highBits` is 0 for ASCII, and `escapes` if it needs none. */
export const lastPut = { end: 0, highBits: 0, escapes: 0 }

/** JSON text in units of eight bytes, two at least. They pass as doubles, which is exact, since no UTF-8 spells a NaN. */
export function unitsOf(text: Buffer): number[] {
  const padded = Buffer.concat([text], 8 * Math.max(2, Math.ceil(text.length / 8)))
  return Array.from({ length: padded.length / 8 }, (_, unit) => padded.readDoubleLE(8 * unit))
}

export function putUnits(units: readonly number[], view: DataView, at: number): void {
  view.setFloat64(at, units[0], true)
  view.setFloat64(at + 8, units[1], true)
  for (let unit = 2; unit < units.length; unit++) view.setFloat64(at + 8 * unit, units[unit], true)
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
  lastPut.highBits = (seen | rest) & HIGH_BITS
  lastPut.escapes = stops | stopsIn(rest | (LETTERS << restBits))
  return mixHash(hash, rest)
}

/** Puts a safe integer. */
export function putInteger(value: number, view: DataView, start: number): number {
  const at = value < 0 ? start + 1 : start
  if (value < 0) view.setUint8(start, MINUS)
  const size = Math.abs(value)
  let digits = size < 1e8 ? putShort(size | 0, view, at) : putLong(size, view, at)
  let power = 0
  if (size >= 1e8 || (size | 0) % 10 === 0) {
    for (let last = lastPut.end - 1; digits !== 0 && view.getUint8(last) === 0x30; last--, power++)
      digits = Math.imul(digits, INVERSE_OF_11)
  }
  return numberHash(value < 0, digits, power)
}

/** Puts a number below 10^8, and gives its digits as read in base 11. */
function putShort(size: number, view: DataView, at: number): number {
  const high = (size / 10_000) | 0
  const highWord = DIGITS[high]
  const lowWord = DIGITS[size - Math.imul(high, 10_000)]
  // Widths differ at random, so masks take the place of branches. This one has all bits set if one word is enough.
  const isShort = (high - 1) >> 31
  const first = highWord | (lowWord & isShort)
  const marks = first | (1 << 24)
  const zeroBits = (31 - Math.clz32(marks & (0 - marks))) & 24
  const next = (at + 4 - (zeroBits >> 3)) | 0
  view.setInt32(at, (first >> zeroBits) | ZEROS, true)
  view.setInt32(next, lowWord | ZEROS, true)
  lastPut.end = (next + (4 & ~isShort)) | 0
  return (Math.imul(fourDigits(highWord, 11), 11 ** 4) + fourDigits(lowWord, 11)) | 0
}

function putLong(size: number, view: DataView, at: number): number {
  const high = quotient(size, 1e8) | 0
  const low = (size - high * 1e8) | 0
  return appendFour(appendFour(putShort(high, view, at), (low / 10_000) | 0, view), low % 10_000, view)
}

function appendFour(digits: number, group: number, view: DataView): number {
  const word = DIGITS[group]
  view.setInt32(lastPut.end, word | ZEROS, true)
  lastPut.end = (lastPut.end + 4) | 0
  return (Math.imul(digits, 11 ** 4) + fourDigits(word, 11)) | 0
}
