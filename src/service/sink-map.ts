import type { TableShape } from '../changelog/columns.ts'
import type { ReadableMap } from '../map/map.ts'
import type { Where } from '../map/query/predicate.ts'
import type { RowSearch } from '../reading/local-calls.ts'
import { UpsinkError } from '../support/errors.ts'

export type SinkMapContext = object

/** A sink's map, if it has one, and its way of filtering rows either way. */
export class SinkMap<Row> implements RowSearch {
  readonly #name: string

  constructor(name: string, _context: SinkMapContext) {
    this.#name = name
  }

  get map(): ReadableMap<Row> {
    throw new UpsinkError('CONFIG', `The sink ${this.#name} has no map. For one, give it the setting map: {}`)
  }

  async textOf(where: Where | undefined): Promise<string | undefined> {
    if (where === undefined) return undefined
    throw new UpsinkError('CONFIG', 'There is no where yet.')
  }

  async filter(_where: string, _shape: TableShape): Promise<(key: Buffer, row: Buffer) => boolean> {
    throw new UpsinkError('CONFIG', 'There is no where yet.')
  }

  async close(): Promise<void> {}
}
