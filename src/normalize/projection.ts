import type { ColumnTypes } from '../changelog/columns.ts'
import type { Row } from '../changelog/row.ts'
import { RowBuilder } from '../changelog/row-builder.ts'
import { Vocabulary } from '../changelog/vocabulary.ts'
import { type ColumnSettings, sinkName } from '../materializer/settings.ts'

const KEPT = true

/** A column is kept as it is, gets a new name, or is dropped. */
type Fate = typeof KEPT | string | undefined

/** Picks, drops and renames columns. */
export class Projection {
  readonly #settings: ColumnSettings
  /** Every column that the settings name, and what becomes of each. */
  readonly #named: Vocabulary<string>
  readonly #fates: Fate[]
  readonly #fateOfOthers: Fate
  readonly #builder = new RowBuilder()

  constructor(settings: ColumnSettings) {
    this.#settings = settings
    const { pick, drop = [], rename = {} } = settings
    const names = [...new Set([...(pick ?? []), ...drop, ...Object.keys(rename)])]
    this.#named = new Vocabulary(names)
    this.#fates = names.map((name) => (this.column(name) === name ? KEPT : this.column(name)))
    this.#fateOfOthers = pick ? undefined : KEPT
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
    if (this.#fates.length === 0) return row
    const builder = this.#builder.begin()
    let keptFrom = 0
    for (let field = 0; field < row.fieldCount; field++) {
      const named = this.#named.indexOfField(row, field)
      const fate = named < 0 ? this.#fateOfOthers : this.#fates[named]
      if (fate === KEPT) continue
      builder.fieldsFrom(row, keptFrom, field)
      keptFrom = field + 1
      if (fate !== undefined) builder.name(fate).valueFrom(row, field)
    }
    return builder.fieldsFrom(row, keptFrom, row.fieldCount).finish()
  }
}
