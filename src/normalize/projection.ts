import type { ColumnTypes } from '../changelog/columns.ts'
import { Name, type Row } from '../changelog/row.ts'
import { RowBuilder } from '../changelog/row-builder.ts'
import { type ColumnSettings, sinkName } from '../materializer/settings.ts'

/** Picks, drops and renames columns. */
export class Projection {
  readonly #settings: ColumnSettings
  /** Every column that the settings name, by its name's hash. */
  readonly #named = new Map<number, Name[]>()
  readonly #builder = new RowBuilder()

  constructor(settings: ColumnSettings) {
    this.#settings = settings
    const { pick = [], drop = [], rename = {} } = settings
    for (const name of [...new Set([...pick, ...drop, ...Object.keys(rename)])].map((column) => new Name(column))) {
      this.#named.set(name.hash, [...(this.#named.get(name.hash) ?? []), name])
    }
  }

  /** What the sink calls a column of the source, if it keeps it. */
  column(name: string): string | undefined {
    const { pick, drop } = this.#settings
    return (pick && !pick.includes(name)) || drop?.includes(name) ? undefined : sinkName(this.#settings, name)
  }

  columns(names: readonly string[]): string[] {
    return names.flatMap((name) => this.column(name) ?? [])
  }

  types(types: ColumnTypes): ColumnTypes {
    return new Map([...types].flatMap(([name, type]) => this.columns([name]).map((column) => [column, type] as const)))
  }

  row(row: Row): Row {
    if (this.#named.size === 0) return row
    const builder = this.#builder.begin()
    for (let field = 0; field < row.fieldCount; field++) {
      const name = this.#nameOf(row, field)
      const column = name === undefined ? undefined : this.column(name)
      if (name === undefined ? !this.#settings.pick : column === name) builder.fieldFrom(row, field)
      else if (column !== undefined) builder.name(column).valueFrom(row, field)
    }
    return builder.finish()
  }

  #nameOf(row: Row, field: number): string | undefined {
    const candidates = this.#named.get(row.nameHash(field))
    return candidates?.find((name) => name.isSpelledBy(row.view, row.nameStart(field), row.nameEnd(field)))?.text
  }
}
