import { ByteWriter } from '../support/bytes.ts'
import { JsonReader, rowOnOneLine } from './json-reader.ts'
import { CLOSE_OBJECT, COLON, COMMA, OPEN_OBJECT } from './json-scanner.ts'
import type { Row } from './row.ts'
import { RowTape, refuseRepeatedNames } from './row-tape.ts'

const BLOCK_BYTES = 64 * 1024
const NONE = -1

/**
 * Makes new rows out of other rows' fields and JSON text. Many rows share a buffer, so each costs little, and only
 * values that the caller writes are scanned: what comes from another row brings its hashes along.
 */
export class RowBuilder {
  readonly #reader = new JsonReader()
  readonly #tape = new RowTape()
  #block = new ByteWriter(256)
  #start = 0
  #hasLineBreak = false
  // The field that waits for its value.
  #nameStart = NONE
  #nameEnd = 0
  #nameHash = 0

  /** Where the current field's value goes, for a caller who writes JSON bytes itself. */
  get out(): ByteWriter {
    return this.#block
  }

  /** Starts a row, and forgets one that was left unfinished. */
  begin(): this {
    if (this.#block.length > BLOCK_BYTES * 0.9) this.#block = new ByteWriter(BLOCK_BYTES)
    this.#start = this.#block.length
    this.#nameStart = NONE
    this.#hasLineBreak = false
    this.#tape.begin()
    this.#block.byte(OPEN_OBJECT)
    return this
  }

  /** Starts a field; its value must follow. */
  name(name: string): this {
    const start = this.#separate()
    this.#block.text(JSON.stringify(name))
    return this.#endName(start, this.#scanFrom(start))
  }

  /** Starts a field with the name of another row's; its value must follow. */
  nameFrom(row: Row, field: number): this {
    const start = this.#separate()
    this.#block.range(row.view, row.nameStart(field), row.nameEnd(field))
    return this.#endName(start, row.nameHash(field))
  }

  json(value: string): this {
    this.#block.text(value)
    return this
  }

  valueFrom(row: Row, field: number): this {
    this.#block.range(row.view, row.valueStart(field), row.valueEnd(field))
    this.#endField(row.valueHash(field))
    return this
  }

  fieldFrom(row: Row, field: number): this {
    return this.fieldsFrom(row, field, field + 1)
  }

  /** Takes the fields from `first` up to `end` in one piece. */
  fieldsFrom(row: Row, first: number, end: number): this {
    if (first === end) return this
    const start = row.nameStart(first)
    const shift = this.#separate() - start
    this.#block.range(row.view, start, row.valueEnd(end - 1))
    for (let field = first; field < end; field++) {
      this.#tape.add(
        row.nameStart(field) + shift,
        row.nameEnd(field) + shift,
        row.nameHash(field),
        row.valueStart(field) + shift,
        row.valueEnd(field) + shift,
        row.valueHash(field),
      )
    }
    return this
  }

  finish(): Row {
    const row = this.finishDistinct()
    refuseRepeatedNames(row)
    return row
  }

  /** For a caller who knows that no name has come twice. */
  finishDistinct(): Row {
    if (this.#nameStart !== NONE) this.#endWrittenField()
    const block = this.#block
    block.byte(CLOSE_OBJECT)
    if (this.#hasLineBreak) return rowOnOneLine(block.bytes.toString('utf8', this.#start, block.length))
    return this.#tape.finish(block.bytes, block.view, this.#start, block.length)
  }

  /** A row of some of another's fields. */
  subset(row: Row, isKept: (row: Row, field: number) => boolean): Row {
    this.begin()
    let first = 0
    for (let field = 0; field < row.fieldCount; field++) {
      if (isKept(row, field)) continue
      this.fieldsFrom(row, first, field)
      first = field + 1
    }
    return this.fieldsFrom(row, first, row.fieldCount).finishDistinct()
  }

  /** A row that outlives the bytes it is read from. */
  copy(view: DataView, start: number, end: number): Row {
    const block = this.begin().#block
    block.range(view, start + 1, end)
    return this.#reader.reset(block.bytes, this.#start, block.length).readRow()
  }

  /** Ends the field before, and gives the start of the next. */
  #separate(): number {
    if (this.#nameStart !== NONE) this.#endWrittenField()
    if (this.#block.length > this.#start + 1) this.#block.byte(COMMA)
    return this.#block.length
  }

  #endName(start: number, hash: number): this {
    this.#nameStart = start
    this.#nameEnd = this.#block.length
    this.#nameHash = hash
    this.#block.byte(COLON)
    return this
  }

  #endWrittenField(): void {
    this.#endField(this.#scanFrom(this.#nameEnd + 1))
  }

  #endField(valueHash: number): void {
    const { bytes, length } = this.#block
    let start = this.#nameEnd + 1
    let end = length
    while (bytes[start] <= 0x20) start++
    while (bytes[end - 1] <= 0x20) end--
    this.#tape.add(this.#nameStart, this.#nameEnd, this.#nameHash, start, end, valueHash)
    this.#nameStart = NONE
  }

  /** Checks that all from here on is one JSON value, and gives its hash. */
  #scanFrom(start: number): number {
    const reader = this.#reader.reset(this.#block.bytes, start, this.#block.length)
    const hash = reader.skipValue(1)
    reader.finish()
    this.#hasLineBreak ||= reader.lineBreakAt >= 0
    return hash
  }
}
