import type { Change, SourceTable } from '../changelog/change.ts'
import type { Document, Documents } from '../state/documents.ts'

const SEVERAL = false

/** A tombstone is only a key, and names no table. Where its partition has only ever carried one, it is that one's. */
export class TombstoneTables {
  /** By partition id. */
  readonly #document: Document<(string | typeof SEVERAL | null)[]>
  readonly #lastOps: Change['op'][] = []
  readonly #named = new WeakMap<SourceTable, Map<string, SourceTable>>()

  constructor(documents: Documents) {
    this.#document = documents.open('partition-tables', [])
  }

  /** Call it for each change that names its table. */
  note(partitionId: number, { table, op }: Change): void {
    const names = this.#document.value
    this.#lastOps[partitionId] = op
    if (names[partitionId] === table.name || names[partitionId] === SEVERAL) return
    names[partitionId] = typeof names[partitionId] === 'string' ? SEVERAL : table.name
    this.#document.changed()
  }

  /** Undefined where it could be one of several. */
  tableOf(partitionId: number, { table }: Change): SourceTable | undefined {
    const name = this.#document.value[partitionId]
    if (name === SEVERAL) return undefined
    if (!name) return table
    const byName = this.#named.get(table) ?? new Map<string, SourceTable>()
    if (!byName.has(name)) this.#named.set(table, byName.set(name, { ...table, name }))
    return byName.get(name)
  }

  /** Whether a delete has just done the tombstone's work, as far as this run has seen. */
  followsDelete(partitionId: number): boolean {
    return (this.#lastOps[partitionId] ?? '-D') === '-D'
  }
}
