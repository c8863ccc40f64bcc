import type { ColumnTypes } from '../changelog/columns.ts'
import { KeyEncoder } from '../changelog/key.ts'
import type { Row } from '../changelog/row.ts'
import { Space } from '../state/spaces.ts'
import { hashBytes } from '../support/bytes.ts'
import { matchColumns, type Rules } from './catalog.ts'
import { writeProvenance } from './provenance.ts'
import type { RowEntry } from './row-entry.ts'
import { RowEquality } from './row-equality.ts'
import { includesAll } from './settings.ts'
import type { Step } from './step.ts'

/** Works out each step's key and match under one set of rules. */
export class EntryEncoder {
  readonly rules: Rules
  readonly key: KeyEncoder
  readonly #identity: KeyEncoder | undefined
  readonly #unmatched: readonly string[] | undefined
  readonly #equalities = new WeakMap<ColumnTypes, RowEquality>()
  #lastTypes: ColumnTypes | undefined
  #lastEquality: RowEquality | undefined

  constructor(rules: Rules, unmatched: readonly string[] | undefined) {
    this.rules = rules
    this.key = new KeyEncoder(rules.key, 'key')
    const columns = matchColumns(rules)
    const addsToKey = columns !== undefined && !includesAll(rules.key, columns)
    this.#identity = addsToKey ? new KeyEncoder(rules.sourceKey ?? columns, 'match', { allowsNull: true }) : undefined
    this.#unmatched = unmatched
  }

  /** Throws BAD_DATA for a row that lacks a column of the key or the match. */
  fill(entry: RowEntry, step: Step, partitionId: number): void {
    const { row, table, change } = step
    const { parts } = entry
    parts.length = 0
    parts.byte(Space.history)
    this.key.write(row, table.types, parts)
    entry.keyEnd = parts.length
    if (this.rules.sourceKey) this.#identity?.write(step.sourceRow, change.table.types, parts)
    else this.#identity?.write(row, table.types, parts)
    entry.identityEnd = parts.length
    this.finish(entry, row, table.types)
    entry.tableId = table.id
    entry.isNeededToFill = table.fillsFromSink
    writeProvenance(parts, partitionId, table.id, change)
  }

  /** Sets what follows from the entry's key, row and identity. */
  finish(entry: RowEntry, row: Row, types: ColumnTypes): void {
    this.finishRouted(entry, types)
    const { equality } = entry
    entry.row = row
    entry.replaces = equality === undefined
    entry.hash = equality ? equality.hash(row) : hashBytes(entry.parts.view, entry.keyEnd, entry.identityEnd)
  }

  /** Sets what an entry does not bring along from another shard. */
  finishRouted(entry: RowEntry, types: ColumnTypes): void {
    entry.keyHash = hashBytes(entry.parts.view, 0, entry.keyEnd)
    entry.equality = this.rules.match === 'row' ? this.#equality(types) : undefined
  }

  #equality(types: ColumnTypes): RowEquality {
    if (types !== this.#lastTypes) {
      this.#lastTypes = types
      this.#lastEquality = this.#equalities.get(types) ?? new RowEquality(this.#unmatched, types)
      this.#equalities.set(types, this.#lastEquality)
    }
    return this.#lastEquality as RowEquality
  }
}
