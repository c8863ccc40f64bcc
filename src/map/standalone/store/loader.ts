import type { Logger } from 'pino'
import { messageOf, UpsinkError } from '../../../support/errors.ts'
import { idOf } from '../../keys.ts'
import type { MapRow } from '../../map-base.ts'
import type { Keeper } from '../keeper.ts'
import { pagesOf } from '../key-locks.ts'
import type { StoreFront } from './store-front.ts'

/** Reads a map's store: the keys that a reader misses, all of them at the start, and for a query those not in memory. */
export class Loader {
  /** The owner counts them, so that a load of everything can end once the map is full. */
  evictions = 0
  isLoaded = false
  readonly #keeper: Keeper
  readonly #store: StoreFront
  readonly #name: string
  readonly #misses = new Map<string, Promise<Buffer | undefined>>()
  #initialLoad: Promise<void> | undefined

  constructor(keeper: Keeper, store: StoreFront, name: string) {
    this.#keeper = keeper
    this.#store = store
    this.#name = name
  }

  /** Readers who miss one key at once share one load. */
  readThrough(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    this.#keeper.throwIfRefusing()
    const fresh = new Map(keys.map((key) => [idOf(key), key] as const).filter(([id]) => !this.#misses.has(id)))
    const ids = [...fresh.keys()]
    // The loads are forgotten while the locks are held, or a reader could be given a value from before a later write.
    const loading = this.#keeper.locks.run(ids, () =>
      this.#keeper.read([...fresh.values()]).finally(() => {
        for (const id of ids) this.#misses.delete(id)
      }),
    )
    for (const [index, id] of ids.entries())
      this.#misses.set(
        id,
        loading.then((values) => values[index]),
      )
    return Promise.all(keys.map((key) => this.#misses.get(idOf(key))))
  }

  /** Without keys, it takes those that the store lists, for as long as the map has room. */
  async loadAll(keys: readonly Buffer[] | undefined, replaces: boolean): Promise<void> {
    const { evictions } = this
    const { gaps } = this.#store
    for await (const listed of keys ? [keys] : this.#store.keyPages()) {
      for (const some of pagesOf(listed)) {
        this.#keeper.throwIfRefusing()
        const page = new Map(some.map((key) => [idOf(key), key]))
        await this.#keeper.locks.run([...page.keys()], () =>
          this.#keeper.read([...page.values()], { prefersStore: replaces }),
        )
        if (!keys && this.evictions > evictions) return
      }
    }
    if (!keys) this.#store.wholeAtGaps = gaps
  }

  /** The entries other than those with these ids. They stay out of memory, so a query evicts nothing. */
  async *rowsBeyond(known: ReadonlySet<string>): AsyncIterable<MapRow[]> {
    for await (const keys of this.#store.keyPages(known)) {
      this.#keeper.throwIfRefusing()
      const ids = keys.map((key) => idOf(key))
      const values = await this.#keeper.locks.run(ids, () => this.#keeper.peek(keys))
      yield keys.flatMap((key, index) => (values[index] ? { key, row: values[index] } : []))
    }
  }

  /** Starts the initial load unless it is running or done. After a failure, the next call starts it again. */
  whenLoaded(): Promise<void> {
    this.#initialLoad ??= this.loadAll(undefined, false).then(
      () => {
        this.isLoaded = true
      },
      (cause: unknown) => {
        this.#initialLoad = undefined
        this.#keeper.throwIfRefusing()
        throw new UpsinkError(
          'UNAVAILABLE',
          `The map ${this.#name} cannot be loaded from its store: ${messageOf(cause)}`,
          { cause },
        )
      },
    )
    return this.#initialLoad
  }

  loadInBackground(log: Logger): void {
    this.whenLoaded().catch((error: unknown) => {
      if (!this.#keeper.refusal) log.error(`${messageOf(error)}. The next call that needs all entries tries again.`)
    })
  }
}
