import { QUOTE } from '../../../src/changelog/json-scanner.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { writeAscii } from './digits.ts'

/** More than any database's decimal holds; Postgres stops at 147,455. */
const MOST_DIGITS = 200_000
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
  let unscaled: number | bigint = (bytes[start] << 24) >> 24
  if (length <= 6) for (let at = start + 1; at < end; at++) unscaled = unscaled * 256 + bytes[at]
  else unscaled = BigInt.asIntN(8 * length, BigInt(`0x${bytes.toString('hex', start, end)}`))
  const isNegative = unscaled < 0
  writeDigits(isNegative, String(isNegative ? -unscaled : unscaled), scale, out)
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
  if (!Number.isInteger(scale) || Math.abs(scale) > MOST_DIGITS) throw tooManyDigits()
  const zerosBefore = Math.max(0, scale + 1 - digits.length)
  const zerosAfter = scale < 0 && digits !== '0' ? -scale : 0
  const count = zerosBefore + digits.length + zerosAfter
  let at = out.reserve(count + 4)
  const { bytes } = out
  bytes[at++] = QUOTE
  if (isNegative) bytes[at++] = 0x2d
  for (let i = 0; i < count; i++) {
    if (i === count - scale) bytes[at++] = 0x2e
    const digit = i - zerosBefore
    bytes[at++] = digit >= 0 && digit < digits.length ? digits.charCodeAt(digit) : 0x30
  }
  bytes[at++] = QUOTE
  out.length = at
}

function tooManyDigits(): Error {
  return badData(`a decimal has more digits than the limit of ${MOST_DIGITS}`)
}
