import { isUtf8 } from 'node:buffer'
import { QUOTE } from '../../../src/changelog/json-scanner.ts'
import { type ByteWriter, HASH_SEED, mixHash, sliceOf } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { writeAscii } from '../types/digits.ts'

const HIGH_BITS = 0x80808080 | 0
/** Fills up a text's last word with bytes that need no escape. */
const LETTERS = 0x61616161
const ESCAPES = Array.from({ length: 0x80 }, (_, byte) => {
  const spelled = JSON.stringify(String.fromCharCode(byte)).slice(1, -1)
  return spelled.length > 1 ? spelled : undefined
})

/** Writes UTF-8 as a JSON string, and gives what `hashBytes` would for the text. */
export function writeJsonString(from: DataView, start: number, end: number, out: ByteWriter): number {
  const opening = out.reserve(end - start + 6)
  const { view } = out
  let to = opening + 1
  let at = start
  let hash = HASH_SEED
  let seen = 0
  let stops = 0
  for (; at + 4 <= end; at += 4, to += 4) {
    const word = from.getInt32(at, true)
    view.setInt32(to, word, true)
    hash = mixHash(hash, word)
    seen |= word
    stops |= stopsIn(word)
  }
  let rest = 0
  for (let last = end - 1; last >= at; last--) rest = (rest << 8) | from.getUint8(last)
  view.setInt32(to, rest, true)
  stops |= stopsIn(rest | (LETTERS << (8 * (end - at))))
  if (((seen | rest) & HIGH_BITS) !== 0 && !isUtf8(sliceOf(from, start, end))) throw badData('not valid UTF-8')
  view.setUint8(opening, QUOTE)
  out.length = stops === 0 ? to + end - at : opening + 1
  if (stops !== 0) writeEscaped(from, start, end, out)
  out.byte(QUOTE)
  return mixHash(hash, rest)
}

/** Not zero if a byte of the word is a control character, a quote or a backslash. */
function stopsIn(word: number): number {
  return (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & HIGH_BITS
}

function writeEscaped(from: DataView, start: number, end: number, out: ByteWriter): void {
  for (let at = start; at < end; at++) {
    const byte = from.getUint8(at)
    const escaped = byte < 0x80 ? ESCAPES[byte] : undefined
    if (escaped === undefined) out.byte(byte)
    else writeAscii(escaped, out)
  }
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
