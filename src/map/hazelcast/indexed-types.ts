// For each indexed attribute, the notes map has the key "types/ATTRIBUTE/KIND" for each kind of value that it has had.

import { stringData } from '../../../connectors/hazelcast/data.ts'
import type { RawMap } from '../../../connectors/hazelcast/link.ts'
import { parseValue, type Value } from '../../changelog/values.ts'
import { UpsinkError } from '../../support/errors.ts'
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
  readonly #ordered: readonly string[]
  readonly #map: RawMap
  readonly #notes: RawMap
  readonly #noted = new Set<string>()

  constructor(map: RawMap, notes: RawMap, config: MapConfig) {
    this.#map = map
    this.#notes = notes
    const names = Object.keys(config.indexes).map((attribute) => memberAttribute(attribute, config) ?? '__key')
    this.attributes = new Set(names.filter((name) => !name.startsWith('__key') && !name.includes('[')))
    this.#ordered = Object.values(config.indexes).flatMap(({ ordered }, at) => (ordered ? names[at] : []))
  }

  /**
   * Comes before a caller's values are written. A member stores a value and only then finds that its ordered index cannot
   * take it, with no backup made and no listener told, so such a value is refused here.
   */
  async admit(rows: readonly (Buffer | undefined)[]): Promise<void> {
    const found = this.#newKinds(rows)
    for (const attribute of this.#ordered) {
      const rivals = [`${attribute}/string`, `${attribute}/number`]
      const others = rivals.filter((name) => !found.has(name))
      if (others.length === 2) continue
      if (others.length === 1 && (!(await this.#hasHad(others[0])) || (await this.#map.isEmpty()))) continue
      const message = `An ordered index of Hazelcast's cannot take both strings and numbers, as ${attribute} would have.`
      throw new UpsinkError('REJECTED', message)
    }
    await this.#record(found)
  }

  /** Comes before values from the store are written. */
  note(rows: readonly (Buffer | undefined)[]): Promise<void> {
    return this.#record(this.#newKinds(rows))
  }

  #newKinds(rows: readonly (Buffer | undefined)[]): Set<string> {
    const found = new Set<string>()
    for (const row of this.attributes.size > 0 ? rows : []) {
      const value = row && parseValue(row)
      for (const attribute of this.attributes) {
        const kind = kindOf(attribute.split('.').reduce(fieldOf, value))
        if (kind && !this.#noted.has(`${attribute}/${kind}`)) found.add(`${attribute}/${kind}`)
      }
    }
    return found
  }

  #hasHad(name: string): Promise<boolean> {
    return this.#notes.containsKey(stringData(`types/${name}`))
  }

  async #record(found: ReadonlySet<string>): Promise<void> {
    await Promise.all([...found].map((name) => this.#notes.set(stringData(`types/${name}`), stringData(''))))
    for (const name of found) this.#noted.add(name)
  }

  async onlyKind(attribute: string): Promise<Kind | undefined> {
    const had = await Promise.all(KINDS.map((kind) => this.#hasHad(`${attribute}/${kind}`)))
    const kinds = KINDS.filter((_, index) => had[index])
    return kinds.length === 1 ? kinds[0] : undefined
  }

  /** For when the notes may have been lost. */
  forget(): void {
    this.#noted.clear()
  }
}
