import type { SourceTable } from '../../src/changelog/change.ts'
import type { ColumnTypes } from '../../src/changelog/columns.ts'

const MOST_TABLES = 10_000
/** A table may come in a few forms at once: around a schema change, and with or without its key. */
const MOST_FORMS = 4

type Part = string | undefined

/** Hands out one object for each source table, for as long as nothing about it changes. */
export class Tables {
  readonly #style: SourceTable['style']
  readonly #hasWholeRows: boolean
  readonly #forms = new Map<string, SourceTable[]>()
  #lastParts: [Part, Part, Part] = [undefined, undefined, undefined]
  #last: SourceTable | undefined

  constructor(style: SourceTable['style'], { hasWholeRows = false } = {}) {
    this.#hasWholeRows = hasWholeRows
    this.#style = style
  }

  get(database: Part, schema: Part, table: Part, key: SourceTable['key'], types: ColumnTypes): SourceTable {
    const last = this.#last
    const parts = this.#lastParts
    const isSameName = parts[2] === table && parts[1] === schema && parts[0] === database
    if (last && isSameName && last.key === key && last.types === types) return last
    this.#lastParts = [database, schema, table]
    this.#last = this.#find(this.#lastParts.filter(Boolean).join('.'), key, types)
    return this.#last
  }

  unnamed(key: SourceTable['key'], types: ColumnTypes): SourceTable {
    return this.get(undefined, undefined, undefined, key, types)
  }

  #find(name: string, key: SourceTable['key'], types: ColumnTypes): SourceTable {
    const forms = this.#forms.get(name) ?? []
    const known = forms.find((form) => form.types === types && isSameList(form.key, key))
    if (known) return known
    if (this.#forms.size >= MOST_TABLES) this.#forms.clear()
    const table = { name, style: this.#style, key, types, hasWholeRows: this.#hasWholeRows }
    this.#forms.set(name, [table, ...forms.slice(0, MOST_FORMS - 1)])
    return table
  }
}

function isSameList(a: SourceTable['key'], b: SourceTable['key']): boolean {
  return a === b || (a !== undefined && a.length === b?.length && a.every((name, i) => name === b[i]))
}
