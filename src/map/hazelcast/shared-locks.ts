import type { Data } from '../../../connectors/hazelcast/library.ts'
import type { RawMap } from '../../../connectors/hazelcast/link.ts'
import { Stopwatch } from '../../coordination/session-lease.ts'
import { UpsinkError } from '../../support/errors.ts'
import { allEnded } from './entries.ts'

/** Whether the locks can still be counted on. */
export type IsHeld = () => boolean

/**
 * Hazelcast's locks on keys, which keep other processes out. All the tasks of one process are one owner to it, so the
 * caller must keep those apart itself. A lock ends with its lease, in case its process dies.
 */
export class SharedLocks {
  readonly #map: RawMap
  readonly #lockOf: (key: Buffer) => Data
  readonly #leaseMs: number

  constructor(map: RawMap, lockOf: (key: Buffer) => Data, leaseMs: number) {
    this.#map = map
    this.#lockOf = lockOf
    this.#leaseMs = leaseMs
  }

  /** Runs the task on those items whose keys are free, and then on the rest. It waits only while it holds none. */
  async run<Item extends { readonly key: Buffer }>(
    items: readonly Item[],
    task: (locked: Item[], isHeld: IsHeld) => Promise<void>,
  ): Promise<void> {
    let left = items
    let mustWait = false
    while (left.length > 0) {
      const tried: readonly Item[] = mustWait ? left.slice(0, 1) : left
      const locked: Map<Item, Data> = await this.#runOnFree(tried, mustWait ? 2 * this.#leaseMs : 0, task)
      if (mustWait && locked.size === 0)
        throw new UpsinkError('UNAVAILABLE', 'Another process has kept a key of the map locked for too long.')
      left = left.filter((item) => !locked.has(item))
      mustWait = locked.size === 0
    }
  }

  async #runOnFree<Item extends { readonly key: Buffer }>(
    items: readonly Item[],
    waitMs: number,
    task: (locked: Item[], isHeld: IsHeld) => Promise<void>,
  ): Promise<Map<Item, Data>> {
    const locked = new Map<Item, Data>()
    const sinceAsked = new Stopwatch()
    const lock = async (item: Item): Promise<void> => {
      const key = this.#lockOf(item.key)
      if (await this.#map.tryLock(key, waitMs, this.#leaseMs)) locked.set(item, key)
    }
    try {
      await allEnded(items.map(lock))
      const isHeld = (): boolean => sinceAsked.elapsedMs < this.#leaseMs
      if (locked.size > 0)
        await task(
          items.filter((item) => locked.has(item)),
          isHeld,
        )
      return locked
    } finally {
      // One that cannot be unlocked has ended, or soon will.
      await Promise.allSettled([...locked.values()].map((key) => this.#map.unlock(key)))
    }
  }
}
