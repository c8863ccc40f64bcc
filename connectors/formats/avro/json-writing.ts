import { BACKSLASH, JsonScanner, QUOTE } from '../../../src/changelog/json-scanner.ts'
import { requireUtf8 } from '../../../src/changelog/json-strings.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import { writeAscii } from '../types/digits.ts'
import type { AvroBytes } from './bytes.ts'
import { lastPut, putInteger, putText, SPARE_BYTES } from './putting.ts'

const ESCAPES = Array.from({ length: 0x80 }, (_, byte) => JSON.stringify(String.fromCharCode(byte)).slice(1, -1))

/** Takes one Avro value, writes the JSON that a row holds for it, and gives the hash that a scan of that would. */
export type Transcode = (avro: AvroBytes, out: ByteWriter, depth: number) => number

const json = new JsonScanner()

/** For the scalars that are too rare to hash as they are written. */
export function scanned(write: (avro: AvroBytes, out: ByteWriter) => void): Transcode {
  return (avro, out) => {
    const start = out.length
    write(avro, out)
    return json.reset(out.bytes, start, out.length).skipValue()
  }
}

export const transcodeInteger: Transcode = (avro, out) => {
  const count = avro.count()
  const start = out.length
  if (typeof count !== 'number') {
    writeAscii(String(count), out)
    return json.reset(out.bytes, start, out.length).skipValue()
  }
  out.reserve(SPARE_BYTES)
  const hash = putInteger(count, out.view, start)
  out.length = lastPut.end
  return hash
}

export const transcodeString: Transcode = (avro, out) => {
  const start = avro.takeSized()
  const { view: from, at: end } = avro
  const at = out.reserve(end - start + SPARE_BYTES)
  const hash = putText(from, start, end, out.view, at)
  if (lastPut.highBits !== 0) requireUtf8(from, start, end)
  out.length = lastPut.escapes !== 0 ? at : lastPut.end
  if (lastPut.escapes !== 0) writeEscaped(from, start, end, out)
  return hash
}

export function writeEscaped(from: DataView, start: number, end: number, out: ByteWriter): void {
  let to = out.reserve(end - start + 2)
  let { bytes } = out
  bytes[to++] = QUOTE
  for (let at = start; at < end; at++) {
    const byte = from.getUint8(at)
    if (byte >= 0x20 && byte !== QUOTE && byte !== BACKSLASH) {
      bytes[to++] = byte
      continue
    }
    out.length = to
    writeAscii(ESCAPES[byte], out)
    to = out.reserve(end - at)
    bytes = out.bytes
  }
  bytes[to] = QUOTE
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
