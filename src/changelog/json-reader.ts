import { hasCode } from '../support/errors.ts'
import { type FieldHead, FieldHeads } from './field-heads.ts'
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
import { FIELD_WIDTH, type Row } from './row.ts'
import { noteField, RowTape, refuseRepeatedNames } from './row-tape.ts'
import type { OTHER_FIELD, Vocabulary } from './vocabulary.ts'

export { OTHER_FIELD, Vocabulary } from './vocabulary.ts'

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
  readonly #rowHeads = new FieldHeads(() => undefined)
  /** The current guesses are known to give this many different names in a row. */
  #distinctFields = 0

  enterObject(): void {
    this.expect(OPEN_OBJECT, 'an object')
    this.#openedAt = this.at
  }

  /** Takes the next field's name, or gives undefined at the end of the object. */
  nextField<Word extends string>(words: Vocabulary<Word>): Word | typeof OTHER_FIELD | undefined {
    const head = this.#nextHead(words.heads, this.at === this.#openedAt ? words.heads.beforeFirst : words.lastHead)
    if (head === undefined) return undefined
    words.lastHead = head
    return head.meaning
  }

  /** Takes all up to the next field's value, or the closing brace. */
  #nextHead<Meaning>(
    heads: FieldHeads<Meaning>,
    previous: FieldHead<Meaning> | undefined,
  ): FieldHead<Meaning> | undefined {
    const { at } = this
    const guess = previous?.next
    if (guess?.isAt(this.view, at, this.end)) {
      this.at = at + guess.length
      return guess
    }
    return this.hasNextMember(CLOSE_OBJECT, previous === heads.beforeFirst)
      ? this.#scanHead(heads, previous, at)
      : undefined
  }

  #scanHead<Meaning>(
    heads: FieldHeads<Meaning>,
    previous: FieldHead<Meaning> | undefined,
    start: number,
  ): FieldHead<Meaning> {
    this.peek()
    const name = { start: this.at, hash: this.scanName(), end: this.at }
    this.expect(COLON, '":"')
    this.peek()
    const head = heads.of(this.view, start, this.at, name)
    // A guess would pass over a line break without noting it.
    if (previous && head.isGuessable && this.lineBreakAt < start) previous.next = head
    return head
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
    this.scanValue(LETTER_N, 0)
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
    const count = this.scanCount()
    return count >= 0 ? count : Number(this.readJson())
  }

  /** Takes any value as its JSON text. */
  readJson(): string {
    this.peek()
    const start = this.at
    this.skipValue()
    return this.bytes.toString('utf8', start, this.at)
  }

  /**
   * Has another reader take the next value. A reader guesses each row's columns from its last row's, so rows that have
   * other columns are read sooner by one of their own.
   */
  readWith<T>(other: JsonReader, read: (json: JsonReader) => T): T {
    const value = read(other.reset(this.bytes, this.start, this.end).skipTo(this.at))
    this.at = other.at
    return value
  }

  readRowOrNull(): Row | undefined {
    return this.takeNull() ? undefined : this.readRow()
  }

  /** Takes an object. The row refers to the reader's bytes, which must not change while it is in use. */
  readRow(): Row {
    if (this.peek() !== OPEN_OBJECT) throw this.unexpected('an object')
    // This loop is most of the cost of a message. Its state is in variables, which makes it half again as fast as fields.
    const { bytes, view, end } = this
    const start = this.at
    let at = start + 1
    let { facts, first: next } = tape
    let hash = 0
    for (let head = this.#rowHeads.beforeFirst; ; next += FIELD_WIDTH) {
      let guess = head.next
      if (guess === undefined || !guess.isAt(view, at, end)) {
        this.at = at
        if (!this.hasNextMember(CLOSE_OBJECT, head === this.#rowHeads.beforeFirst)) break
        this.#distinctFields = 0
        guess = this.#scanHead(this.#rowHeads, head, at)
      }
      head = guess
      let valueStart = at + head.length
      let first = valueStart < end ? bytes[valueStart] : 0
      this.at = valueStart
      if (first <= 0x20) {
        first = this.peek()
        valueStart = this.at
      }
      const valueHash =
        first === QUOTE ? this.scanString() : first <= 0x39 ? this.scanNumber() : this.scanValue(first, 1)
      if (next === facts.length) {
        tape.next = next
        tape.moveToNewArray()
        facts = tape.facts
        next = tape.next
      }
      hash =
        (hash +
          noteField(
            facts,
            next,
            at + head.nameStart,
            at + head.nameEnd,
            head.nameHash,
            valueStart,
            this.at,
            valueHash,
          )) |
        0
      at = this.at
    }
    if (this.lineBreakAt > start) return rowOnOneLine(bytes.toString('utf8', start, this.at))
    tape.next = next
    tape.hash = hash
    const row = tape.finish(bytes, view, start, this.at)
    if (row.fieldCount > this.#distinctFields) this.#checkNames(row)
    return row
  }

  #checkNames(row: Row): void {
    refuseRepeatedNames(row)
    let guessed = 0
    let head = this.#rowHeads.beforeFirst.next
    for (; head && guessed < row.fieldCount && head.nameHash === row.nameHash(guessed); head = head.next) guessed++
    this.#distinctFields = guessed
  }
}

const rowReader = new JsonReader()
const oneLineReader = new JsonReader()

/** Reads a text that is one JSON object. */
export function parseRow(bytes: Buffer, start = 0, end = bytes.length): Row {
  const row = rowReader.reset(bytes, start, end).readRow()
  rowReader.finish()
  return row
}

/** A raw line break can only be white space, since a string would have to escape it. */
export function rowOnOneLine(json: string): Row {
  return oneLineReader.reset(Buffer.from(json.replace(/[\r\n][ \t]*/g, ''))).readRow()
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
