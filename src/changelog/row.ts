import { equalBytes, hashBytes, viewOf } from '../support/bytes.ts'
import { unescapeJson } from './json-strings.ts'
import { Literal } from './literal.ts'

/** Where each fact about a field lies among its entries on a row's tape. */
export const NAME_START = 0
export const NAME_END = 1
export const NAME_HASH = 2
export const VALUE_START = 3
export const VALUE_END = 4
export const VALUE_HASH = 5
export const FIELD_WIDTH = 6

/** A column's or a field's name, prepared so that finding it builds no string. */
export class Name {
  readonly text: string
  readonly hash: number
  /** As a JSON string. */
  readonly json: DataView
  readonly spelling: Literal
  readonly #plain: DataView

  constructor(text: string) {
    this.text = text
    this.json = viewOf(Buffer.from(JSON.stringify(text)))
    this.spelling = new Literal(this.json)
    this.#plain = viewOf(unescapeJson(this.json, 1, this.json.byteLength - 1).copy())
    this.hash = hashBytes(this.#plain, 0, this.#plain.byteLength)
  }

  /** Whether the JSON string between `start` and `end`, quotes included, spells this name. */
  isSpelledBy(view: DataView, start: number, end: number): boolean {
    return this.spelling.isAt(view, start, end) || this.#isEscaped(view, start, end)
  }

  #isEscaped(view: DataView, start: number, end: number): boolean {
    const plain = unescapeJson(view, start + 1, end - 1)
    return plain.length === this.#plain.byteLength && equalBytes(this.#plain, 0, plain.view, 0, plain.length)
  }
}

/** Where a row's JSON lies. */
export interface RowText {
  readonly view: DataView
  readonly start: number
  readonly end: number
}

/**
 * A valid JSON object on one line, left in the buffer that it came in, with the place of each field.
 * Fields are numbered from 0. Rows come from `JsonReader.readRow` and `RowBuilder`, and never change.
 */
export class Row implements RowText {
  readonly bytes: Buffer
  readonly view: DataView
  readonly start: number
  readonly end: number
  readonly fieldCount: number
  /** Equal for rows that are equal by value. */
  readonly hash: number
  readonly #tape: ArrayLike<number>
  readonly #first: number

  constructor(
    bytes: Buffer,
    view: DataView,
    start: number,
    end: number,
    hash: number,
    tape: ArrayLike<number>,
    first: number,
    fieldCount: number,
  ) {
    this.bytes = bytes
    this.view = view
    this.start = start
    this.end = end
    this.fieldCount = fieldCount
    this.hash = hash
    this.#tape = tape
    this.#first = first
  }

  /** The field with this name, or -1. */
  find(name: Name): number {
    for (let field = 0; field < this.fieldCount; field++) {
      if (this.nameHash(field) !== name.hash) continue
      if (name.isSpelledBy(this.view, this.nameStart(field), this.nameEnd(field))) return field
    }
    return -1
  }

  /** At the opening quote. */
  nameStart(field: number): number {
    return this.#fact(field, NAME_START)
  }

  /** Past the closing quote. */
  nameEnd(field: number): number {
    return this.#fact(field, NAME_END)
  }

  nameHash(field: number): number {
    return this.#fact(field, NAME_HASH)
  }

  valueStart(field: number): number {
    return this.#fact(field, VALUE_START)
  }

  valueEnd(field: number): number {
    return this.#fact(field, VALUE_END)
  }

  /** Equal for values that are equal, however they are spelled. */
  valueHash(field: number): number {
    return this.#fact(field, VALUE_HASH)
  }

  isNull(field: number): boolean {
    return this.bytes[this.valueStart(field)] === 0x6e
  }

  name(field: number): string {
    return JSON.parse(this.bytes.toString('utf8', this.nameStart(field), this.nameEnd(field)))
  }

  names(): string[] {
    return Array.from({ length: this.fieldCount }, (_, field) => this.name(field))
  }

  /** The value as JSON text. */
  valueJson(field: number): string {
    return this.bytes.toString('utf8', this.valueStart(field), this.valueEnd(field))
  }

  toString(): string {
    return this.bytes.toString('utf8', this.start, this.end)
  }

  #fact(field: number, fact: number): number {
    return this.#tape[this.#first + field * FIELD_WIDTH + fact]
  }
}
