import { STORE_DESTINATION } from '../../../../connectors/destinations-of-maps.ts'
import { idOf } from '../../keys.ts'
import type { Durability } from '../disk/durability.ts'
import type { EntryChange, StoreBackend } from './backend.ts'

/** A map's store as the map must see it: with the writes that are still behind. The caller holds the keys' locks. */
export class StoreFront {
  readonly backend: StoreBackend
  /** How often memory has come to lack an entry that the store may have. */
  gaps = 0
  /** What `gaps` was when memory last had all that the store lists. */
  wholeAtGaps: number | undefined
  readonly #durability: () => Durability | undefined

  constructor(backend: StoreBackend, durability: () => Durability | undefined) {
    this.backend = backend
    this.#durability = durability
  }

  /** Whether memory has every entry, and so can answer for the map. */
  get isInMemory(): boolean {
    return this.gaps === this.wholeAtGaps
  }

  /** The last commit that the store has, if it may lack any. */
  get #stored(): number | undefined {
    const durability = this.#durability()
    return durability?.disk.state.value.hasBehind ? (durability.outbox.store?.delivered ?? 0) : undefined
  }

  async load(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    const stored = this.#stored
    const behind = keys.map((key) => {
      const record = stored === undefined ? undefined : this.#durability()?.disk.behind.get(key)
      return record && record.head.sequence > (stored as number) ? record : undefined
    })
    const others = keys.filter((_, index) => !behind[index])
    const loaded = (others.length > 0 ? await this.backend.load(others) : []).values()
    return behind.map((record) => (record ? record.value : loaded.next().value))
  }

  /** The keys that the store is to have, but for those with these ids. It needs no locks. */
  async *keyPages(known: ReadonlySet<string> = new Set()): AsyncIterable<readonly Buffer[]> {
    const pending = new Set<string>()
    const stored = this.#stored
    for await (const page of (stored !== undefined && this.#durability()?.disk.behind.pages()) || []) {
      const records = page.filter(({ key, head }) => head.sequence > (stored as number) && !known.has(idOf(key)))
      for (const { key } of records) pending.add(idOf(key))
      yield records.filter(({ value }) => value).map(({ key }) => key)
    }
    for await (const page of this.backend.keyPages()) {
      yield page.filter((key) => !known.has(idOf(key)) && !pending.has(idOf(key)))
    }
  }

  /** Writes that an earlier run left behind go first. */
  async writeThrough(changes: readonly EntryChange[]): Promise<void> {
    if (this.#stored !== undefined) await this.#durability()?.outbox.delivered(STORE_DESTINATION)
    await this.backend.write(changes)
  }
}
