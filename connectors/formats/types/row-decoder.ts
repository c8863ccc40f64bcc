import { type ColumnType, type ColumnTypes, NO_TYPES } from '../../../src/changelog/columns.ts'
import { JsonReader, Vocabulary } from '../../../src/changelog/json-reader.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { RowBuilder } from '../../../src/changelog/row-builder.ts'
import { faultIn } from '../messages.ts'
import type { ValueTypes } from './declared-types.ts'
import type { Convert } from './value-type.ts'

/** Says whether a field holds a stand-in for its value, which must not be decoded. */
export interface StandIns {
  isAt(row: Row, field: number): boolean
  /** Also knows those that these columns' types cannot tell from values, and so do decode. */
  forColumns(columns: ValueTypes): StandIns
}

const json = new JsonReader()
const builder = new RowBuilder()

/** Rewrites the columns of a row that travel in another spelling than their types have. */
export class RowDecoder {
  readonly types: ColumnTypes
  readonly #names: Vocabulary<string>
  readonly #converts: Convert[] = []
  readonly #standIns: StandIns | undefined

  constructor(columns: ValueTypes, standIns?: StandIns) {
    const types = new Map<string, ColumnType>()
    const converted: string[] = []
    for (const [name, { type, fromJson }] of columns) {
      if (type) types.set(name, type)
      if (!fromJson) continue
      converted.push(name)
      this.#converts.push(fromJson)
    }
    this.types = types.size > 0 ? types : NO_TYPES
    this.#names = new Vocabulary(converted)
    this.#standIns = standIns?.forColumns(columns)
  }

  decode(row: Row): Row {
    return this.#converts.length === 0 ? row : this.#rewrite(row)
  }

  /** The columns of a decoded row that hold a stand-in, if any do. */
  unavailableIn(row: Row): string[] | undefined {
    let columns: string[] | undefined
    for (let field = 0; field < row.fieldCount; field++) {
      if (!this.#standIns?.isAt(row, field)) continue
      columns ??= []
      columns.push(row.name(field))
    }
    return columns
  }

  #rewrite(row: Row): Row {
    builder.begin()
    let keptFrom = 0
    for (let field = 0; field < row.fieldCount; field++) {
      const column = this.#names.indexOfField(row, field)
      if (column < 0 || row.isNull(field) || this.#standIns?.isAt(row, field)) continue
      builder.fieldsFrom(row, keptFrom, field)
      keptFrom = field + 1
      json.reset(row.bytes, row.valueStart(field), row.valueEnd(field))
      try {
        this.#converts[column](json, builder.nameFrom(row, field).out)
      } catch (error) {
        throw faultIn(`column ${JSON.stringify(row.name(field))}:`, error)
      }
    }
    return builder.fieldsFrom(row, keptFrom, row.fieldCount).finishDistinct()
  }
}

/** A schema's columns, with the declared type for each that the schema leaves a plain number, string or bytes. */
export function withDeclared(columns: ValueTypes, declared: ValueTypes): ValueTypes {
  return new Map([...columns].map(([name, own]) => [name, own.fromJson ? own : (declared.get(name) ?? own)]))
}
