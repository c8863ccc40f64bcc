import { HASH_SEED, hashBytes, mixHash, viewOf } from '../support/bytes.ts'
import { badData, type UpsinkError } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'
import { requireUtf8, unescapeJson } from './json-strings.ts'

export const QUOTE = 0x22
export const COMMA = 0x2c
export const MINUS = 0x2d
export const COLON = 0x3a
export const OPEN_ARRAY = 0x5b
export const CLOSE_ARRAY = 0x5d
export const LETTER_F = 0x66
export const LETTER_N = 0x6e
export const LETTER_T = 0x74
export const OPEN_OBJECT = 0x7b
export const CLOSE_OBJECT = 0x7d
const END_OF_TEXT = -1

export const BACKSLASH = 0x5c
const ZERO = 0x30
export const HIGH_BITS = 0x80808080 | 0
const [NULL_WORD, TRUE_WORD, ALSE_WORD] = ['null', 'true', 'alse'].map((word) => Buffer.from(word).readInt32LE())
const NUMBER_SEED = 0x3c6ef372
export const ARRAY_SEED = 0x1b873593
/** Multiplying by this undoes multiplying by 11, in 32 bits. */
export const INVERSE_OF_11 = 0xba2e8ba3 | 0
const SHORT_STRING_BYTES = 48
const NOTHING = Buffer.alloc(0)

/** What one field adds to its object's hash. Adding them up makes the order of fields count for nothing. */
export function fieldHash(nameHash: number, valueHash: number): number {
  return mixHash(mixHash(nameHash, HASH_SEED), valueHash)
}

/** Of a number with these digits, read in base 11 and without their trailing zeros, times ten to this power. */
export function numberHash(isNegative: boolean, digits: number, power: number): number {
  return digits === 0 ? NUMBER_SEED : mixHash(mixHash(isNegative ? ~NUMBER_SEED : NUMBER_SEED, digits), power)
}

/** Sets the high bit of the word's lowest byte that is a control character, a quote or a backslash. 0 if it has none. */
export function stopsIn(word: number): number {
  return (((word ^ 0x02020202) - 0x21212121) | ((word ^ 0x5c5c5c5c) - 0x01010101)) & ~word & HIGH_BITS
}

function isFourDigits(word: number): boolean {
  return (((word + 0x46464646) | (word - 0x30303030)) & HIGH_BITS) === 0
}

/** The value in this base of four digits, of which the first is the word's lowest byte. */
export function fourDigits(word: number, base: number): number {
  const pairs = (word & 0x0f000f) * base + ((word >> 8) & 0x0f000f)
  return (pairs & 0xffff) * base * base + (pairs >> 16)
}

/**
 * Checks JSON text in place, and hashes each value so that its spelling does not count: `1.0` as `1`,
 * `"\u0061"` as `"a"`, fields in any order. Every fault is a BAD_DATA error that names the byte.
 */
export class JsonScanner {
  bytes: Buffer = NOTHING
  view: DataView = viewOf(NOTHING)
  /** The next byte to read. */
  at = 0
  end = 0
  protected start = 0
  #isKnownUtf8 = false
  /** Where the last line break between two tokens was. */
  lineBreakAt = -1

  reset(bytes: Buffer, start = 0, end = bytes.length): this {
    if (bytes !== this.bytes) {
      this.bytes = bytes
      this.view = viewOf(bytes)
    }
    this.start = start
    this.at = start
    this.end = end
    this.#isKnownUtf8 = false
    this.lineBreakAt = -1
    return this
  }

  skipTo(at: number): this {
    this.at = at
    return this
  }

  /** Skips white space, and gives the next byte without taking it. */
  peek(): number {
    const byte = this.at < this.end ? this.bytes[this.at] : END_OF_TEXT
    return byte > 0x20 ? byte : this.#skipSpace()
  }

  #skipSpace(): number {
    for (; this.at < this.end; this.at++) {
      const byte = this.bytes[this.at]
      if (byte === 0x0a || byte === 0x0d) this.lineBreakAt = this.at
      else if (byte !== 0x20 && byte !== 0x09) return byte
    }
    return END_OF_TEXT
  }

  /** Takes one value of any kind, and gives its hash. */
  skipValue(depth = 0): number {
    return this.scanValue(this.peek(), depth)
  }

  /** `first` is what `peek` has just given. */
  protected scanValue(first: number, depth: number): number {
    if (first === QUOTE) return this.scanString()
    if (first <= 0x39) return this.scanNumber()
    return this.#scanOther(first, depth)
  }

  /** Takes a value whose hash nobody needs, which spares a short string the work of undoing its escapes. */
  passValue(): void {
    const first = this.peek()
    if (first === QUOTE) {
      const { bytes } = this
      const end = Math.min(this.end, this.at + SHORT_STRING_BYTES)
      for (let at = this.at + 1; at < end; at++) {
        const byte = bytes[at]
        if (byte === QUOTE) {
          this.at = at + 1
          return
        }
        if ((byte - 0x20) >>> 0 >= 0x60 || (byte === BACKSLASH && bytes[++at] !== QUOTE)) break
      }
    }
    this.scanValue(first, 0)
  }

  /** Takes a field's number if it is plain digits that a double holds. Gives -1, and takes nothing, for any other. */
  protected scanCount(): number {
    const { bytes, view, end, at: start } = this
    let at = start
    let value = 0
    for (; at + 4 <= end; at += 4) {
      const word = view.getInt32(at, true)
      if (!isFourDigits(word)) break
      value = value * 10_000 + fourDigits(word, 10)
    }
    for (; at < end && (bytes[at] - ZERO) >>> 0 <= 9; at++) value = value * 10 + (bytes[at] - ZERO)
    const isWhole = at === end || bytes[at] === COMMA || bytes[at] === CLOSE_OBJECT
    if (!isWhole || value > Number.MAX_SAFE_INTEGER || (bytes[start] === ZERO && at > start + 1)) return -1
    this.at = at
    return value
  }

  #scanOther(first: number, depth: number): number {
    if (first === LETTER_N) return this.#scanWord(this.at, NULL_WORD)
    if (first === LETTER_T) return this.#scanWord(this.at, TRUE_WORD)
    if (first === LETTER_F) return this.#scanWord(this.at + 1, ALSE_WORD)
    if (depth >= LIMITS.nestingDepth) throw badData(`values nest deeper than the limit of ${LIMITS.nestingDepth}`)
    if (first === OPEN_OBJECT) return this.#scanObject(depth + 1)
    if (first === OPEN_ARRAY) return this.#scanArray(depth + 1)
    throw this.unexpected('a value')
  }

  /** Requires that only white space is left. */
  finish(): void {
    if (this.peek() !== END_OF_TEXT) throw this.unexpected('the end of the message')
  }

  protected expect(byte: number, what: string): void {
    if (this.peek() !== byte) throw this.unexpected(what)
    this.at++
  }

  /** Takes the comma before the next member, or the bracket that says there is none. */
  protected hasNextMember(close: number, isFirst: boolean): boolean {
    const byte = this.peek()
    if (byte === close) {
      this.at++
      return false
    }
    if (isFirst) return true
    if (byte !== COMMA) throw this.unexpected(close === CLOSE_OBJECT ? '"," or "}"' : '"," or "]"')
    this.at++
    return true
  }

  protected scanName(): number {
    if (this.peek() !== QUOTE) throw this.unexpected('a field name')
    return this.scanString()
  }

  /** Reads four bytes at a time, and must give what `hashBytes` gives for the string's text. */
  protected scanString(): number {
    const { view } = this
    const lastWordAt = this.end - 4
    let at = this.at + 1
    let hash = HASH_SEED
    let seen = 0
    for (;;) {
      const word = at <= lastWordAt ? view.getInt32(at, true) : this.#lastBytes(at)
      const stops = stopsIn(word)
      seen |= word
      if (stops === 0) {
        hash = mixHash(hash, word)
        at += 4
        continue
      }
      if ((seen & HIGH_BITS) !== 0 && !this.#isKnownUtf8) this.#requireUtf8()
      const bitsBefore = 24 - Math.clz32(stops & -stops)
      if (((word >> bitsBefore) & 0xff) !== QUOTE) return this.#scanEscapedString()
      this.at = at + (bitsBefore >> 3) + 1
      return mixHash(hash, word & ~(-1 << bitsBefore))
    }
  }

  /** Pads with zeros, which stop a string as any control character does. */
  #lastBytes(start: number): number {
    let word = 0
    for (let at = this.end - 1; at >= start; at--) word = (word << 8) | this.bytes[at]
    return word
  }

  #scanEscapedString(): number {
    const { bytes, end } = this
    const start = this.at + 1
    let at = start
    let seen = 0
    while (at < end && bytes[at] !== QUOTE && bytes[at] >= 0x20) {
      seen |= bytes[at]
      at += bytes[at] === BACKSLASH ? 2 : 1
    }
    this.at = Math.min(at, end)
    if (at >= end || bytes[at] !== QUOTE) throw this.unexpected('the closing quote of a string')
    if (seen >= 0x80 && !this.#isKnownUtf8) this.#requireUtf8()
    this.at++
    const plain = unescapeJson(this.view, start, at)
    return hashBytes(plain.view, 0, plain.length)
  }

  #requireUtf8(): void {
    requireUtf8(this.view, this.start, this.end)
    this.#isKnownUtf8 = true
  }

  /** Hashes the sign, the digits without their trailing zeros, and the power of ten that is left. */
  protected scanNumber(): number {
    const { bytes, end } = this
    const isNegative = this.at < end && bytes[this.at] === MINUS
    const first = isNegative ? this.at + 1 : this.at
    let at = first
    let digits = 0
    let pointAt = -1
    let byte = 0
    for (; at + 4 <= end; at += 4) {
      const word = this.view.getInt32(at, true)
      if (!isFourDigits(word)) break
      digits = (Math.imul(digits, 11 ** 4) + fourDigits(word, 11)) | 0
    }
    for (; at < end; at++) {
      byte = bytes[at]
      if ((byte - ZERO) >>> 0 <= 9) digits = (Math.imul(digits, 11) + byte - ZERO) | 0
      else if (byte === 0x2e && pointAt < 0 && at > first) pointAt = at
      else break
    }
    this.at = at
    if (at === first || pointAt === at - 1 || (bytes[first] === ZERO && at > first + 1 && pointAt !== first + 1)) {
      throw this.#badNumber(first, isNegative, pointAt)
    }
    let power = pointAt < 0 ? 0 : pointAt + 1 - at
    if (at < end && (byte | 0x20) === 0x65) power += this.#scanExponent()
    // Undoing the trailing zeros here keeps a branch that is hard to predict out of the loop.
    for (let last = at - 1; digits !== 0 && bytes[last] <= ZERO; last--) {
      if (last === pointAt) continue
      digits = Math.imul(digits, INVERSE_OF_11)
      power++
    }
    return numberHash(isNegative, digits, power)
  }

  #badNumber(first: number, isNegative: boolean, pointAt: number): UpsinkError {
    if (this.at === first) return this.unexpected(isNegative ? 'a digit' : 'a value')
    if (pointAt === this.at - 1) return this.unexpected('a digit')
    this.at = first + 1
    return this.unexpected('no digit after a leading zero')
  }

  #scanExponent(): number {
    const { bytes, end } = this
    const sign = ++this.at < end ? bytes[this.at] : END_OF_TEXT
    if (sign === MINUS || sign === 0x2b) this.at++
    const first = this.at
    let exponent = 0
    for (; this.at < end && (bytes[this.at] - ZERO) >>> 0 <= 9; this.at++) {
      exponent = exponent * 10 + bytes[this.at] - ZERO
      if (exponent > LIMITS.exponent) throw badData(`a number's exponent is past the limit of ${LIMITS.exponent}`)
    }
    if (this.at === first) throw this.unexpected('a digit')
    return sign === MINUS ? -exponent : exponent
  }

  #scanWord(at: number, word: number): number {
    if (at + 4 > this.end || this.view.getInt32(at, true) !== word) throw this.unexpected('a value')
    this.at = at + 4
    return word
  }

  #scanObject(depth: number): number {
    this.at++
    let hash = 0
    for (let isFirst = true; this.hasNextMember(CLOSE_OBJECT, isFirst); isFirst = false) {
      const nameHash = this.scanName()
      this.expect(COLON, '":"')
      hash = (hash + fieldHash(nameHash, this.skipValue(depth))) | 0
    }
    return hash
  }

  #scanArray(depth: number): number {
    this.at++
    let hash = ARRAY_SEED
    for (let isFirst = true; this.hasNextMember(CLOSE_ARRAY, isFirst); isFirst = false) {
      hash = mixHash(hash, this.skipValue(depth))
    }
    return hash
  }

  /** The error for finding something else than `expected` at the next byte. */
  unexpected(expected: string): UpsinkError {
    const ahead = this.bytes.toString('utf8', this.at, Math.min(this.at + 12, this.end))
    const found = ahead === '' ? 'the end of the message' : JSON.stringify(ahead)
    return badData(`expected ${expected} at byte ${this.at - this.start + 1} of the JSON, but found ${found}`)
  }
}
