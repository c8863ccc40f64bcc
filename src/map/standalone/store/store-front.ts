import { STORE_DESTINATION } from '../../../../connectors/destinations-of-maps.ts'
import type { Durability } from '../disk/durability.ts'
import type { EntryChange, StoreBackend } from './backend.ts'

/** A map's store as the map must see it: with the writes that are still behind. The caller holds the keys' locks. */
export class StoreFront {
  readonly backend: StoreBackend
  readonly #durability: () => Durability | undefined

  constructor(backend: StoreBackend, durability: () => Durability | undefined) {
    this.backend = backend
    this.#durability = durability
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

  /** The keys to load at the start: those that the store has yet to be given, then its own. */
  async *keyPages(): AsyncIterable<readonly Buffer[]> {
    const behind = this.#stored === undefined ? undefined : this.#durability()?.disk.behind
    for await (const page of behind?.pages() ?? []) yield page.filter(({ value }) => value).map(({ key }) => key)
    yield* this.backend.keyPages()
  }

  /** Writes that an earlier run left behind go first. */
  async writeThrough(changes: readonly EntryChange[]): Promise<void> {
    if (this.#stored !== undefined) await this.#durability()?.outbox.delivered(STORE_DESTINATION)
    await this.backend.write(changes)
  }
}
