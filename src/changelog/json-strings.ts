import { isUtf8 } from 'node:buffer'
import { ByteWriter } from '../support/bytes.ts'
import { badData } from '../support/errors.ts'

const BACKSLASH = 0x5c
const LETTER_U = 0x75

const ESCAPED = new Int8Array(256).fill(-1)
for (const letter of '"\\/bfnrt') ESCAPED[letter.charCodeAt(0)] = JSON.parse(`"\\${letter}"`).charCodeAt(0)

const HEX_DIGIT = new Int8Array(256).fill(-1)
for (const digit of '0123456789abcdefABCDEF') HEX_DIGIT[digit.charCodeAt(0)] = Number.parseInt(digit, 16)

const scratch = new ByteWriter()

/**
 * The UTF-8 that the inside of a JSON string stands for, valid until the next call.
 * A lone surrogate takes three bytes of its own, so that strings which differ only there stay different.
 */
export function unescapeJson(view: DataView, start: number, end: number): ByteWriter {
  scratch.length = 0
  scratch.reserve(end - start)
  const out = scratch.bytes
  let length = 0
  for (let at = start; at < end; ) {
    const byte = view.getUint8(at++)
    if (byte !== BACKSLASH) {
      out[length++] = byte
      continue
    }
    const letter = view.getUint8(at++)
    if (letter !== LETTER_U) {
      if (ESCAPED[letter] < 0) throw badData('not valid JSON: a string holds an unknown escape')
      out[length++] = ESCAPED[letter]
      continue
    }
    let point = readCodeUnit(view, at, end)
    at += 4
    if (point >> 10 === 0x36 && at + 1 < end && view.getUint16(at) === ((BACKSLASH << 8) | LETTER_U)) {
      const low = readCodeUnit(view, at + 2, end)
      if (low >> 10 === 0x37) {
        point = 0x10000 + ((point & 0x3ff) << 10) + (low & 0x3ff)
        at += 6
      }
    }
    length = writeCodePoint(point, out, length)
  }
  scratch.length = length
  return scratch
}

/** The string whose bytes `unescapeJson` gave, lone surrogates included. */
export function unescapedText(bytes: Buffer): string {
  let text = ''
  let from = 0
  for (let at = bytes.indexOf(0xed); at >= 0; at = bytes.indexOf(0xed, at + 3)) {
    const unit = 0xd000 | ((bytes[at + 1] & 0x3f) << 6) | (bytes[at + 2] & 0x3f)
    text += bytes.toString('utf8', from, at) + String.fromCharCode(unit)
    from = at + 3
  }
  return text + bytes.toString('utf8', from)
}

function readCodeUnit(view: DataView, start: number, end: number): number {
  let unit = 0
  for (let at = start; at < start + 4; at++) {
    const digit = at < end ? HEX_DIGIT[view.getUint8(at)] : -1
    if (digit < 0) throw badData('not valid JSON: \\u needs four hexadecimal digits')
    unit = (unit << 4) | digit
  }
  return unit
}

function writeCodePoint(point: number, out: Buffer, start: number): number {
  let at = start
  if (point < 0x80) {
    out[at++] = point
    return at
  }
  const following = point < 0x800 ? 1 : point < 0x10000 ? 2 : 3
  out[at++] = (0xff80 >> following) | (point >> (6 * following))
  for (let shift = 6 * (following - 1); shift >= 0; shift -= 6) out[at++] = 0x80 | ((point >> shift) & 0x3f)
  return at
}

export function requireUtf8(view: DataView, start: number, end: number): void {
  // A plain array is made in half the time that a Buffer is.
  if (!isUtf8(new Uint8Array(view.buffer, view.byteOffset + start, end - start))) throw badData('not valid UTF-8')
}

/** Whether the text of a JSON string, between its quotes, has a backslash. */
export function hasEscapes(view: DataView, start: number, end: number): boolean {
  let at = start
  let found = 0
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(at, true) ^ 0x5c5c5c5c
    found |= (word - 0x01010101) & ~word
  }
  for (; at < end; at++) if (view.getUint8(at) === BACKSLASH) return true
  return (found & 0x80808080) !== 0
}
