// For each indexed attribute, the notes map has the key "types/ATTRIBUTE/KIND" for each kind of value that it has had.

import { stringData } from '../../../connectors/hazelcast/data.ts'
import type { RawMap } from '../../../connectors/hazelcast/link.ts'
import { parseValue, type Value } from '../../changelog/values.ts'
import type { MapConfig } from '../config/schema.ts'
import { memberAttribute } from './member-attribute.ts'

const KINDS = ['string', 'number', 'other'] as const
export type Kind = (typeof KINDS)[number]

/** Undefined for null. A number that Hazelcast would round is of no kind that it can be asked about. */
export function kindOf(value: unknown): Kind | undefined {
  if (value === null || value === undefined) return undefined
  if (typeof value === 'string') return 'string'
  return typeof value === 'number' && Math.abs(value) <= Number.MAX_SAFE_INTEGER ? 'number' : 'other'
}

function fieldOf(value: Value | undefined, name: string): Value | undefined {
  const isObject = typeof value === 'object' && value !== null && Object.getPrototypeOf(value) === Object.prototype
  return isObject && Object.hasOwn(value, name) ? (value as Record<string, Value>)[name] : undefined
}

/**
 * A member's index converts all to the type of the first value that it sees, and then misses the values of other types.
 * So an attribute is looked up there only while all its values have been of one kind.
 */
export class IndexedTypes {
  /** Those that lead through fields alone. */
  readonly attributes: ReadonlySet<string>
  readonly #notes: RawMap
  readonly #noted = new Set<string>()

  constructor(notes: RawMap, config: MapConfig) {
    this.#notes = notes
    const names = Object.keys(config.indexes).map((attribute) => memberAttribute(attribute, config) ?? '__key')
    this.attributes = new Set(names.filter((name) => !name.startsWith('__key') && !name.includes('[')))
  }

  /** Comes before the values are written. */
  async note(rows: readonly (Buffer | undefined)[]): Promise<void> {
    if (this.attributes.size === 0) return
    const found = new Set<string>()
    for (const row of rows) {
      const value = row && parseValue(row)
      for (const attribute of this.attributes) {
        const kind = kindOf(attribute.split('.').reduce(fieldOf, value))
        if (kind && !this.#noted.has(`${attribute}/${kind}`)) found.add(`${attribute}/${kind}`)
      }
    }
    await Promise.all([...found].map((name) => this.#notes.set(stringData(`types/${name}`), stringData(''))))
    for (const name of found) this.#noted.add(name)
  }

  async onlyKind(attribute: string): Promise<Kind | undefined> {
    const had = await Promise.all(
      KINDS.map((kind) => this.#notes.containsKey(stringData(`types/${attribute}/${kind}`))),
    )
    const kinds = KINDS.filter((_, index) => had[index])
    return kinds.length === 1 ? kinds[0] : undefined
  }

  /** For when the notes may have been lost. */
  forget(): void {
    this.#noted.clear()
  }
}
