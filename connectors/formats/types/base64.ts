import { ByteWriter } from '../../../src/support/bytes.ts'

const PADDING = 0x3d
const SEXTETS = new Int8Array(256).fill(-1)
for (const [value, letter] of [...'ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/'].entries()) {
  SEXTETS[letter.charCodeAt(0)] = value
}

const scratch = new ByteWriter()

/** The bytes that padded base64 stands for, valid until the next call. Node's own decoder skips what is not base64. */
export function decodeBase64(text: Buffer, start: number, end: number): ByteWriter | undefined {
  if ((end - start) % 4 !== 0) return undefined
  let last = end
  while (last > start && last > end - 2 && text[last - 1] === PADDING) last--
  scratch.length = 0
  scratch.reserve(((last - start) * 3) >> 2)
  const out = scratch.bytes
  let length = 0
  let bits = 0
  let bitCount = 0
  for (let at = start; at < last; at++) {
    const sextet = SEXTETS[text[at]]
    if (sextet < 0) return undefined
    bits = (bits << 6) | sextet
    bitCount += 6
    if (bitCount >= 8) {
      bitCount -= 8
      out[length++] = bits >> bitCount
    }
  }
  return scratch
}
