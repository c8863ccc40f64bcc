import { ByteWriter, viewOf } from '../../src/support/bytes.ts'

const [TAB, NEWLINE, BACKSLASH, LETTER_N] = [0x09, 0x0a, 0x5c, 0x4e]

/** The letter that follows a backslash in place of a byte, or 0. */
const ESCAPES = new Uint8Array(256)
for (const [byte, letter] of ['\tt', '\nn', '\rr', '\\\\']) ESCAPES[byte.charCodeAt(0)] = letter.charCodeAt(0)

/** The rows of these text[] parameters, whose items start at `firstItem`, in COPY's text format. */
export function copyText(arrays: readonly Buffer[], firstItem: number, rowCount: number): Buffer {
  const views = arrays.map(viewOf)
  const cursors = arrays.map(() => firstItem)
  const out = new ByteWriter(arrays.reduce((sum, { length }) => sum + length, 0))
  for (let row = 0; row < rowCount; row++) {
    for (let column = 0; column < arrays.length; column++) {
      const from = arrays[column]
      const length = views[column].getInt32(cursors[column])
      const start = cursors[column] + 4
      const end = start + Math.max(length, 0)
      cursors[column] = end
      let at = out.reserve(2 * (end - start) + 3)
      const to = out.bytes
      if (length < 0) {
        to[at++] = BACKSLASH
        to[at++] = LETTER_N
      }
      for (let i = start; i < end; i++) {
        const letter = ESCAPES[from[i]]
        if (letter !== 0) to[at++] = BACKSLASH
        to[at++] = letter === 0 ? from[i] : letter
      }
      to[at++] = column + 1 < arrays.length ? TAB : NEWLINE
      out.length = at
    }
  }
  return out.written()
}
