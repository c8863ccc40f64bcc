// The notes map has "gaps/expiry" once any entry has had an expiry of its own, and "gaps/eviction", with a random value,
// from an eviction on request until all has been loaded again.

import { randomUUID } from 'node:crypto'
import { stringData } from '../../../../connectors/hazelcast/data.ts'
import type { RawMap } from '../../../../connectors/hazelcast/link.ts'

/** Knows, for all processes, whether the store may have entries that the members lack. */
export class Gaps {
  readonly #notes: RawMap
  readonly #membersEvict: boolean
  readonly #expiry = stringData('gaps/expiry')
  readonly #eviction = stringData('gaps/eviction')

  constructor(notes: RawMap, membersEvict: boolean) {
    this.#notes = notes
    this.#membersEvict = membersEvict
  }

  async mayExist(): Promise<boolean> {
    return this.#membersEvict || (await this.#notes.getAll([this.#expiry, this.#eviction])).length > 0
  }

  beforeExpiry(): Promise<void> {
    return this.#notes.set(this.#expiry, stringData(''))
  }

  /** It is noted again afterwards, for a load that began in between. */
  async evicting<T>(evict: () => Promise<T>): Promise<T> {
    const note = (): Promise<void> => this.#notes.set(this.#eviction, stringData(randomUUID()))
    await note()
    return evict().finally(note)
  }

  async filling(loadAll: () => Promise<void>): Promise<void> {
    const noted = await this.#notes.get(this.#eviction)
    await loadAll()
    if (noted) await this.#notes.remove(this.#eviction, noted)
  }
}
