import { isUtf8 } from 'node:buffer'
import { QUOTE } from '../../../src/changelog/json-scanner.ts'
import { type ByteWriter, sliceOf } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { writeAscii } from '../types/digits.ts'
import { lastPut, putText, SPARE_BYTES } from './putting.ts'

const ESCAPES = Array.from({ length: 0x80 }, (_, byte) => {
  const spelled = JSON.stringify(String.fromCharCode(byte)).slice(1, -1)
  return spelled.length > 1 ? spelled : undefined
})

/** Writes UTF-8 as a JSON string. */
export function writeJsonString(from: DataView, start: number, end: number, out: ByteWriter): void {
  const at = out.reserve(end - start + SPARE_BYTES)
  putText(from, start, end, out.view, at)
  if (!lastPut.isAscii) requireUtf8(from, start, end)
  out.length = lastPut.needsEscapes ? at : lastPut.end
  if (lastPut.needsEscapes) writeEscaped(from, start, end, out)
}

export function requireUtf8(view: DataView, start: number, end: number): void {
  if (!isUtf8(sliceOf(view, start, end))) throw badData('not valid UTF-8')
}

export function writeEscaped(from: DataView, start: number, end: number, out: ByteWriter): void {
  out.byte(QUOTE)
  let plainFrom = start
  for (let at = start; at < end; at++) {
    const byte = from.getUint8(at)
    const escaped = byte < 0x80 ? ESCAPES[byte] : undefined
    if (escaped === undefined) continue
    out.range(from, plainFrom, at)
    writeAscii(escaped, out)
    plainFrom = at + 1
  }
  out.range(from, plainFrom, end)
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
