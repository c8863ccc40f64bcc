import { QUOTE } from '../../../src/changelog/json-scanner.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import { writeAscii } from '../types/digits.ts'

const HIGH_BITS = 0x80808080 | 0
const ESCAPES = Array.from({ length: 0x80 }, (_, byte) => {
  const spelled = JSON.stringify(String.fromCharCode(byte)).slice(1, -1)
  return spelled.length > 1 ? spelled : undefined
})

/** Writes UTF-8 as a JSON string. Whether it is valid UTF-8 is left to the reader of the row. */
export function writeJsonString(from: DataView, start: number, end: number, out: ByteWriter): void {
  let to = out.reserve(end - start + 1)
  const { view } = out
  view.setUint8(to++, QUOTE)
  let at = start
  for (; at + 4 <= end; at += 4, to += 4) {
    const word = from.getInt32(at, true)
    // Any byte that is a control character, a quote or a backslash sets a high bit.
    if (((((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & HIGH_BITS) !== 0) break
    view.setInt32(to, word, true)
  }
  out.length = to
  for (; at < end; at++) {
    const byte = from.getUint8(at)
    const escaped = byte < 0x80 ? ESCAPES[byte] : undefined
    if (escaped === undefined) out.byte(byte)
    else writeAscii(escaped, out)
  }
  out.byte(QUOTE)
}

/** JSON has no NaN or infinity, so they are strings, as Kafka Connect writes them. */
export function writeDouble(value: number, out: ByteWriter): void {
  writeAscii(Number.isFinite(value) ? String(value) : `"${value}"`, out)
}

/** With few digits, where they read back as the same 32 bits: 0.1, and not 0.10000000149011612. */
export function writeFloat(value: number, out: ByteWriter): void {
  for (let digits = 6; digits <= 9; digits++) {
    const short = Number(value.toPrecision(digits))
    if (Math.fround(short) === value) {
      writeDouble(short, out)
      return
    }
  }
  writeDouble(value, out)
}
