import { MINUS, QUOTE } from '../../../src/changelog/json-scanner.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { writeAscii, writeInteger } from './digits.ts'

/** More than any database's decimal holds; Postgres stops at 147,455. */
const MOST_DIGITS = 200_000
const POINT = 0x2e
const ZERO = 0x30
const NUMBER = /^([+-]?)(?=\.?\d)(\d*)(?:\.(\d*))?(?:e([+-]?\d+))?$/i
const NOT_FINITE = new Map([
  ['nan', 'NaN'],
  ['infinity', 'Infinity'],
  ['positive_infinity', 'Infinity'],
  ['-infinity', '-Infinity'],
  ['negative_infinity', '-Infinity'],
])

/** Writes a big-endian two's-complement integer, divided by 10^scale, as a JSON string. */
export function writeUnscaled(bytes: Buffer, start: number, end: number, scale: number, out: ByteWriter): void {
  const length = end - start
  if (length === 0) throw badData('a decimal has no bytes')
  if (length > MOST_DIGITS / 2) throw tooManyDigits()
  const isNegative = bytes[start] >= 0x80
  const first = open(isNegative, out)
  if (length <= 6) {
    let unscaled = (bytes[start] << 24) >> 24
    for (let at = start + 1; at < end; at++) unscaled = unscaled * 256 + bytes[at]
    writeInteger(Math.abs(unscaled), out)
  } else {
    const unscaled = BigInt.asIntN(8 * length, BigInt(`0x${bytes.toString('hex', start, end)}`))
    writeAscii(String(isNegative ? -unscaled : unscaled), out)
  }
  closeScaled(first, scale, out)
}

/** Writes a number's text as a JSON string with no exponent and `scale` decimals, or more where it needs them. */
export function writeDecimalText(text: string, scale: number | undefined, out: ByteWriter): void {
  const match = NUMBER.exec(text)
  if (!match) {
    const word = notFinite(text)
    if (!word) throw badData(`${JSON.stringify(text.slice(0, 40))} is no decimal`)
    writeAscii(`"${word}"`, out)
    return
  }
  const [, sign, whole, fraction = '', exponent = '0'] = match
  let digits = (whole + fraction).replace(/^0+/, '')
  const ownScale = fraction.length - Number(exponent)
  if (Math.abs(ownScale) > MOST_DIGITS) throw tooManyDigits()
  const wanted = scale ?? ownScale
  if (digits === '') {
    writeDigits(false, '0', wanted, out)
    return
  }
  let kept = digits.length
  while (digits.length - kept < ownScale - wanted && digits[kept - 1] === '0') kept--
  const finalScale = Math.max(wanted, ownScale - (digits.length - kept))
  digits = digits.slice(0, kept) + '0'.repeat(Math.max(0, wanted - ownScale))
  writeDigits(sign === '-', digits, finalScale, out)
}

/** The one spelling of NaN or an infinity, for any of those that producers use. */
export function notFinite(text: string): string | undefined {
  return NOT_FINITE.get(text.toLowerCase())
}

function writeDigits(isNegative: boolean, digits: string, scale: number, out: ByteWriter): void {
  const first = open(isNegative, out)
  writeAscii(digits, out)
  closeScaled(first, scale, out)
}

/** Gives where the digits go. */
function open(isNegative: boolean, out: ByteWriter): number {
  out.byte(QUOTE)
  if (isNegative) out.byte(MINUS)
  return out.length
}

/** Divides the digits that have been written since `first` by 10^scale, and ends the string. */
function closeScaled(first: number, scale: number, out: ByteWriter): void {
  if (!Number.isInteger(scale) || Math.abs(scale) > MOST_DIGITS) throw tooManyDigits()
  if (scale > 0) {
    let from = out.length
    out.reserve(Math.max(1, scale + 2 - (from - first)))
    const { bytes, length } = out
    const pointAt = length - 1 - scale
    for (let at = length - 1; at > pointAt; at--) bytes[at] = from > first ? bytes[--from] : ZERO
    bytes[pointAt] = POINT
    if (from === first) bytes[first] = ZERO
  } else if (scale < 0 && out.bytes[first] !== ZERO) writeAscii('0'.repeat(-scale), out)
  out.byte(QUOTE)
}

function tooManyDigits(): Error {
  return badData(`a decimal has more digits than the limit of ${MOST_DIGITS}`)
}
