import { badData } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'
import { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, COMMA, MINUS, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from './json-scanner.ts'

/** A double holds every number of up to this many digits that has no exponent. */
export const MOST_PLAIN_DIGITS = 15

/** Each takes up to a hundred bytes as an object, however short its text. */
const MOST_PARSED_VALUES = 1_000_000

const [PLUS, POINT, ZERO, NINE, LETTER_E] = Buffer.from('+.09e')
const LOWER_CASE = 0x20

export interface Outline {
  /** How deep its values nest. */
  readonly depth: number
  /** Where the numbers lie that a double may not hold. */
  readonly longNumbers: readonly (readonly [start: number, end: number])[]
}

/** `JSON.parse` for a part of a message that is no row, such as a schema. Throws BAD_DATA for one that would fill the memory. */
export function parseBounded(bytes: Buffer, start = 0, end = bytes.length): unknown {
  const { depth } = outlineOf(bytes, start, end, MOST_PARSED_VALUES)
  if (depth > LIMITS.nestingDepth) throw badData(`values nest deeper than the limit of ${LIMITS.nestingDepth}`)
  return JSON.parse(bytes.toString('utf8', start, end))
}

/** What `JSON.parse` cannot be trusted with in a text. It checks nothing but the count of values. */
export function outlineOf(bytes: Buffer, start: number, end: number, mostValues = Number.POSITIVE_INFINITY): Outline {
  const longNumbers: [number, number][] = []
  let depth = 0
  let deepest = 0
  let values = 1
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
    } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) {
      deepest = Math.max(deepest, ++depth)
      values++
    } else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--
    else if (byte === COMMA) values++
    if (values > mostValues) throw badData(`a part that is no row holds more values than the limit of ${mostValues}`)
  }
  return { depth: deepest, longNumbers }
}
