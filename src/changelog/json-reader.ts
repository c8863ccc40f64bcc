import { hasCode } from '../support/errors.ts'
import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  JsonScanner,
  LETTER_N,
  MINUS,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
} from './json-scanner.ts'
import { Name, type Row } from './row.ts'
import { RowTape } from './row-tape.ts'

/** The words that a caller knows, such as an envelope's field names. */
export class Vocabulary<const Word extends string> {
  readonly #names: Name[]
  /** An open hash table, at most a quarter full, of each word's index plus one. */
  readonly #slots: Int32Array
  readonly #mask: number

  constructor(words: readonly Word[]) {
    this.#names = words.map((word) => new Name(word))
    this.#mask = -1 >>> Math.clz32(4 * words.length + 15)
    this.#slots = new Int32Array(this.#mask + 1)
    for (const [index, { hash }] of this.#names.entries()) {
      let slot = hash & this.#mask
      while (this.#slots[slot] !== 0) slot = (slot + 1) & this.#mask
      this.#slots[slot] = index + 1
    }
  }

  find(hash: number, view: DataView, start: number, end: number): Word | undefined {
    const index = this.#indexOf(hash, view, start, end)
    return index < 0 ? undefined : (this.#names[index].text as Word)
  }

  /** The place among the words of a field's name, or -1. */
  indexOfField(row: Row, field: number): number {
    return this.#indexOf(row.nameHash(field), row.view, row.nameStart(field), row.nameEnd(field))
  }

  #indexOf(hash: number, view: DataView, start: number, end: number): number {
    const slots = this.#slots
    for (let slot = hash & this.#mask; slots[slot] !== 0; slot = (slot + 1) & this.#mask) {
      const name = this.#names[slots[slot] - 1]
      if (name.hash === hash && name.isSpelledBy(view, start, end)) return slots[slot] - 1
    }
    return -1
  }
}

/** What `nextField` gives for a name that is not in the vocabulary. */
export const OTHER_FIELD = ' other'

/** All readers share one, since none reads a row inside another. */
const tape = new RowTape()

/**
 * Walks one JSON text from start to end without building objects. After `nextField` or `nextItem`
 * the caller takes exactly one value. An envelope reads as:
 *
 *     json.reset(bytes, start, end).enterObject()
 *     for (let field = json.nextField(FIELDS); field; field = json.nextField(FIELDS)) { ... }
 *     json.finish()
 */
export class JsonReader extends JsonScanner {
  /** Just past the bracket that was last opened: a member that starts here needs no comma. */
  #openedAt = -1

  enterObject(): void {
    this.expect(OPEN_OBJECT, 'an object')
    this.#openedAt = this.at
  }

  /** Takes the next field's name, or gives undefined at the end of the object. */
  nextField<Word extends string>(words: Vocabulary<Word>): Word | typeof OTHER_FIELD | undefined {
    if (!this.hasNextMember(CLOSE_OBJECT, this.at === this.#openedAt)) return undefined
    if (this.peek() !== QUOTE) throw this.unexpected('a field name')
    const word = this.readWord(words)
    this.expect(COLON, '":"')
    return word ?? OTHER_FIELD
  }

  /** As `nextField`, for a caller who wants every name. */
  nextName(): string | undefined {
    if (!this.hasNextMember(CLOSE_OBJECT, this.at === this.#openedAt)) return undefined
    const name = this.readString()
    this.expect(COLON, '":"')
    return name
  }

  enterArray(): void {
    this.expect(OPEN_ARRAY, 'an array')
    this.#openedAt = this.at
  }

  nextItem(): boolean {
    return this.hasNextMember(CLOSE_ARRAY, this.at === this.#openedAt)
  }

  /** Takes the next value only if it is null. */
  takeNull(): boolean {
    if (this.peek() !== LETTER_N) return false
    this.skipValue()
    return true
  }

  /** Takes a string, and gives it if the vocabulary has it. */
  readWord<Word extends string>(words: Vocabulary<Word>): Word | undefined {
    if (this.peek() !== QUOTE) throw this.unexpected('a string')
    const start = this.at
    return words.find(this.scanString(), this.view, start, this.at)
  }

  readString(): string {
    if (this.peek() !== QUOTE) throw this.unexpected('a string')
    const json = this.readJson()
    return json.includes('\\') ? JSON.parse(json) : json.slice(1, -1)
  }

  /** Takes a number as its nearest double: for times and positions, never for a row's values. */
  readNumber(): number {
    const first = this.peek()
    if (first !== MINUS && (first < 0x30 || first > 0x39)) throw this.unexpected('a number')
    const start = this.at
    this.skipValue()
    let value = 0
    for (let at = start; at < this.at; at++) {
      const digit = this.bytes[at] - 0x30
      if (digit >>> 0 > 9 || at - start >= 15) return Number(this.bytes.toString('latin1', start, this.at))
      value = value * 10 + digit
    }
    return value
  }

  /** Takes any value as its JSON text. */
  readJson(): string {
    this.peek()
    const start = this.at
    this.skipValue()
    return this.bytes.toString('utf8', start, this.at)
  }

  readRowOrNull(): Row | undefined {
    return this.takeNull() ? undefined : this.readRow()
  }

  /** Takes an object. The row refers to the reader's bytes, which must not change while it is in use. */
  readRow(): Row {
    if (this.peek() !== OPEN_OBJECT) throw this.unexpected('an object')
    const start = this.at++
    tape.begin()
    for (let isFirst = true; this.hasNextMember(CLOSE_OBJECT, isFirst); isFirst = false) {
      if (this.peek() !== QUOTE) throw this.unexpected('a field name')
      const nameStart = this.at
      const nameHash = this.scanString()
      const nameEnd = this.at
      this.expect(COLON, '":"')
      this.peek()
      const valueStart = this.at
      const valueHash = this.skipValue(1)
      tape.add(this.bytes, nameStart, nameEnd, nameHash, valueStart, this.at, valueHash)
    }
    if (this.lineBreakAt > start) return rowOnOneLine(this.bytes.toString('utf8', start, this.at))
    return tape.finish(this.bytes, this.view, start, this.at)
  }
}

const rowReader = new JsonReader()

/** Reads a text that is one JSON object. */
export function parseRow(bytes: Buffer, start = 0, end = bytes.length): Row {
  const row = rowReader.reset(bytes, start, end).readRow()
  rowReader.finish()
  return row
}

/** A raw line break can only be white space, since a string would have to escape it. */
export function rowOnOneLine(json: string): Row {
  return new JsonReader().reset(Buffer.from(json.replace(/[\r\n][ \t]*/g, ''))).readRow()
}

/** Whether a text is one JSON value, within the limits. */
export function isJson(bytes: Buffer, start = 0, end = bytes.length): boolean {
  try {
    rowReader.reset(bytes, start, end).skipValue()
    rowReader.finish()
    return true
  } catch (error) {
    if (hasCode(error, 'BAD_DATA')) return false
    throw error
  }
}
