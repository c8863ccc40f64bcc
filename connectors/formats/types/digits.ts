import type { ByteWriter } from '../../../src/support/bytes.ts'

/** For short texts, where a loop beats the native call. */
export function writeAscii(text: string, out: ByteWriter): void {
  const start = out.reserve(text.length)
  const { bytes } = out
  for (let i = 0; i < text.length; i++) bytes[start + i] = text.charCodeAt(i)
}

/** Writes a separator, and a whole number below 100 in two digits. */
export function writePair(separator: number, value: number, out: ByteWriter): void {
  const at = out.reserve(3)
  const { bytes } = out
  const tens = (value / 10) | 0
  bytes[at] = separator
  bytes[at + 1] = 0x30 + tens
  bytes[at + 2] = 0x30 + value - tens * 10
}

/** Writes a whole number below 2^31 in exactly `width` digits. */
export function writePadded(value: number, width: number, out: ByteWriter): void {
  const start = out.reserve(width)
  const { bytes } = out
  let rest = value | 0
  for (let at = start + width - 1; at >= start; at--) {
    const tens = (rest / 10) | 0
    bytes[at] = 0x30 + rest - tens * 10
    rest = tens
  }
}

/** Writes a safe integer in at least `leastWidth` digits. */
export function writeInteger(value: number, out: ByteWriter, leastWidth = 1): void {
  if (value < 0) out.byte(0x2d)
  const size = Math.abs(value)
  if (size >= 1e9) {
    const high = quotient(size, 1e9)
    writeInteger(high, out, leastWidth - 9)
    writePadded(size - high * 1e9, 9, out)
    return
  }
  let width = 1
  for (let bound = 10; size >= bound; bound *= 10) width++
  writePadded(size, Math.max(width, leastWidth), out)
}

/** Of two safe integers that are not negative, rounded down. `%` on doubles is slow, and `/` alone may round up. */
export function quotient(dividend: number, divisor: number): number {
  const estimate = Math.floor(dividend / divisor)
  return estimate * divisor > dividend ? estimate - 1 : estimate
}
