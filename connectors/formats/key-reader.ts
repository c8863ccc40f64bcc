import { OPEN_OBJECT } from '../../src/changelog/json-scanner.ts'
import { Name, type Row } from '../../src/changelog/row.ts'
import { RowBuilder } from '../../src/changelog/row-builder.ts'
import { columnsOf, valueTypeOf } from './connect/schema.ts'
import { SchemaWrapper } from './connect/wrapper.ts'
import type { ValueTypes } from './types/declared-types.ts'
import { RowDecoder, withDeclared } from './types/row-decoder.ts'

const MOST_SHAPES = 256

/** Reads messages' keys. Most are wanted only for their names, which a schema gives with no row built. */
export interface KeyReader {
  /**
   * Checks a key, which the other members then speak of, and gives its fields' names: the same array for the same names.
   * Gives undefined for a null, and for a plain value that no column has been named for.
   */
  open(bytes: Buffer, start: number, end: number): readonly string[] | undefined
  row(): Row
  /** Finishes the decoding of the row, and has its types. */
  readonly decoder: RowDecoder
  /** Decodes a row of the same columns that comes as JSON, as a key in a header does. */
  readonly jsonDecoder: RowDecoder
}

const builder = new RowBuilder()

/** JSON, with or without Kafka Connect's schema around it, or plain text. */
export class JsonKeys implements KeyReader {
  decoder: RowDecoder
  readonly #wrapper: SchemaWrapper<RowDecoder>
  readonly #plainColumn: string | undefined
  readonly #shapes: { readonly names: readonly string[]; readonly fields: readonly Name[] }[] = []
  #row: Row | undefined

  /** `plainColumn` is the column that a key belongs to if it is no object. */
  constructor(declared: ValueTypes = new Map(), plainColumn?: string) {
    this.#plainColumn = plainColumn
    this.decoder = new RowDecoder(declared)
    this.#wrapper = new SchemaWrapper((schema) => {
      const isPlain = schema.type !== 'struct' && plainColumn !== undefined
      const columns = isPlain ? new Map([[plainColumn, valueTypeOf(schema)]]) : columnsOf(schema)
      return new RowDecoder(withDeclared(columns, declared))
    }, this.decoder)
  }

  get jsonDecoder(): RowDecoder {
    return this.decoder
  }

  open(bytes: Buffer, start: number, end: number): readonly string[] | undefined {
    this.#row = this.#read(bytes, start, end)
    return this.#row && this.#namesOf(this.#row)
  }

  row(): Row {
    return this.#row as Row
  }

  #read(bytes: Buffer, start: number, end: number): Row | undefined {
    this.decoder = this.#wrapper.open(bytes, start, end)
    const { json } = this.#wrapper
    if (json.peek() === OPEN_OBJECT) {
      const row = json.readRow()
      this.#wrapper.close()
      return row
    }
    if (this.#plainColumn === undefined) return undefined
    const text = json.at > start ? json.readJson() : plainKeyJson(bytes.toString('utf8', start, end))
    return text === 'null' ? undefined : builder.begin().name(this.#plainColumn).json(text).finish()
  }

  #namesOf(key: Row): readonly string[] {
    for (const { names, fields } of this.#shapes) if (hasFields(key, fields)) return names
    const names = key.names()
    if (this.#shapes.unshift({ names, fields: names.map((name) => new Name(name)) }) > MOST_SHAPES) this.#shapes.pop()
    return names
  }
}

function hasFields(row: Row, fields: readonly Name[]): boolean {
  if (row.fieldCount !== fields.length) return false
  for (let field = 0; field < fields.length; field++) if (row.find(fields[field]) !== field) return false
  return true
}

/** A plain key is a JSON number or string, or else text with no quotes. */
function plainKeyJson(text: string): string {
  return /^(?:-?(?:0|[1-9]\d*)(?:\.\d+)?|".*")$/s.test(text) ? text : JSON.stringify(text)
}
