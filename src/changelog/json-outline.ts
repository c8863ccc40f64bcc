import { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, MINUS, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from './json-scanner.ts'

/** A double holds every number of up to this many digits that has no exponent. */
export const MOST_PLAIN_DIGITS = 15

const [PLUS, POINT, ZERO, NINE, LETTER_E] = Buffer.from('+.09e')
const LOWER_CASE = 0x20

export interface Outline {
  /** How deep its values nest. */
  readonly depth: number
  /** Where the numbers lie that a double may not hold. */
  readonly longNumbers: readonly (readonly [start: number, end: number])[]
}

/** What `JSON.parse` cannot be trusted with in a text. It checks nothing. */
export function outlineOf(bytes: Buffer, start: number, end: number): Outline {
  const longNumbers: [number, number][] = []
  let depth = 0
  let deepest = 0
  for (let at = start; at < end; ) {
    const first = at
    let byte = bytes[at++]
    if (byte === QUOTE) {
      while (at < end) {
        byte = bytes[at++]
        if (byte === QUOTE) break
        if (byte === BACKSLASH) at++
      }
    } else if (byte === MINUS || (byte >= ZERO && byte <= NINE)) {
      let hasExponent = false
      for (; at < end; at++) {
        byte = bytes[at]
        if (byte >= ZERO && byte <= NINE) continue
        if ((byte | LOWER_CASE) === LETTER_E) hasExponent = true
        else if (byte !== POINT && byte !== MINUS && byte !== PLUS) break
      }
      if (hasExponent || at - first > MOST_PLAIN_DIGITS) longNumbers.push([first, at])
    } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) deepest = Math.max(deepest, ++depth)
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--
  }
  return { depth: deepest, longNumbers }
}
