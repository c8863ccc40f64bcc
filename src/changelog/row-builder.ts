import { ByteWriter } from '../support/bytes.ts'
import { JsonReader } from './json-reader.ts'
import { CLOSE_OBJECT, COLON, COMMA, OPEN_OBJECT } from './json-scanner.ts'
import type { Row } from './row.ts'

const BLOCK_BYTES = 64 * 1024

/** Makes new rows out of other rows' fields and JSON text. Many rows share a buffer, so each costs little. */
export class RowBuilder {
  readonly #reader = new JsonReader()
  #block = new ByteWriter(256)
  #start = 0

  /** Where the current field's value goes, for a caller who writes JSON bytes itself. */
  get out(): ByteWriter {
    return this.#block
  }

  /** Starts a row, and forgets one that was left unfinished. */
  begin(): this {
    if (this.#block.length > BLOCK_BYTES * 0.9) this.#block = new ByteWriter(BLOCK_BYTES)
    this.#start = this.#block.length
    this.#block.byte(OPEN_OBJECT)
    return this
  }

  /** Starts a field; its value must follow. */
  name(name: string): this {
    this.#separate()
    this.#block.text(JSON.stringify(name))
    this.#block.byte(COLON)
    return this
  }

  /** Starts a field with the name of another row's; its value must follow. */
  nameFrom(row: Row, field: number): this {
    this.#separate()
    this.#block.range(row.view, row.nameStart(field), row.nameEnd(field))
    this.#block.byte(COLON)
    return this
  }

  json(value: string): this {
    this.#block.text(value)
    return this
  }

  valueFrom(row: Row, field: number): this {
    this.#block.range(row.view, row.valueStart(field), row.valueEnd(field))
    return this
  }

  fieldFrom(row: Row, field: number): this {
    this.#separate()
    this.#block.range(row.view, row.nameStart(field), row.valueEnd(field))
    return this
  }

  finish(): Row {
    this.#block.byte(CLOSE_OBJECT)
    return this.#reader.reset(this.#block.bytes, this.#start, this.#block.length).readRow()
  }

  /** A row that outlives the bytes it is read from. */
  copy(view: DataView, start: number, end: number): Row {
    this.begin().out.range(view, start + 1, end - 1)
    return this.finish()
  }

  #separate(): void {
    if (this.#block.length > this.#start + 1) this.#block.byte(COMMA)
  }
}
