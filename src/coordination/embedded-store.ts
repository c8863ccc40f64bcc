import { randomUUID } from 'node:crypto'
import { EventEmitter, on } from 'node:events'
import { UpsinkError } from '../support/errors.ts'
import type { CoordinationStore, Entry, Lease, Put, PutOutcome, Range, Snapshot, StoreEvent } from './store.ts'

/** Enough to bridge a read and the watch that follows it. */
const REMEMBERED_REVISIONS = 1000

function covers({ key, isPrefix }: Range, other: string): boolean {
  return isPrefix ? other.startsWith(key) : other === key
}

/** The key itself, and each of its prefixes that ends with "/". */
function placesOf(key: string): string[] {
  return [...Array.from(key.matchAll(/\//g), ({ index }) => key.slice(0, index + 1)), key]
}

/** The store of one process. Its clients cannot die without it, so its leases never run out. */
export class EmbeddedStore implements CoordinationStore {
  /** The entries at each place, in the order of their creation, so that a read costs by its result. */
  readonly #places = new Map<string, Map<string, Entry>>()
  readonly #leasedKeys = new Map<string, Set<string>>()
  readonly #leaseOfKey = new Map<string, string>()
  readonly #recent: StoreEvent[][] = []
  readonly #changes = new EventEmitter().setMaxListeners(0)
  /** Starts from the time in microseconds, so that fences go on rising after a restart. */
  #revision = BigInt(Date.now()) * 1000n

  async read(range: Range): Promise<Snapshot> {
    return { entries: this.#within(range), revision: this.#revision }
  }

  async put({ key, value, leaseId, ifRevision }: Put): Promise<PutOutcome> {
    const [old] = this.#within({ key })
    if (ifRevision !== undefined && ifRevision !== (old?.modifiedRevision ?? 0n)) return 'refused'
    if (leaseId !== undefined) {
      if (!this.#leasedKeys.get(leaseId)?.add(key)) return 'lease-gone'
      this.#leaseOfKey.set(key, leaseId)
    }
    const revision = ++this.#revision
    const entry = { key, value, createdRevision: old?.createdRevision ?? revision, modifiedRevision: revision }
    for (const place of placesOf(key)) this.#places.set(place, (this.#places.get(place) ?? new Map()).set(key, entry))
    this.#publish([{ key, revision, entry }])
    return revision
  }

  async delete(range: Range): Promise<void> {
    this.#remove(this.#within(range).map(({ key }) => key))
  }

  async *watch(range: Range, afterRevision: bigint, signal: AbortSignal): AsyncIterable<readonly StoreEvent[]> {
    const missed = this.#recent.filter(([{ revision }]) => revision > afterRevision)
    if (missed.length < this.#revision - afterRevision)
      throw new UpsinkError('UNAVAILABLE', 'The changes since that revision are no longer known.')
    const live = on(this.#changes, 'change', { signal }) as AsyncIterableIterator<[StoreEvent[]]>
    try {
      for (const batches of [missed.map((events) => [events]), live]) {
        for await (const [events] of batches) {
          const within = events.filter(({ key }) => covers(range, key))
          if (within.length > 0) yield within
        }
      }
    } finally {
      await live.return?.()
    }
  }

  async grant(): Promise<Lease> {
    const id = randomUUID()
    this.#leasedKeys.set(id, new Set())
    return { id, ttlMs: Number.POSITIVE_INFINITY }
  }

  async renew(leaseId: string): Promise<boolean> {
    return this.#leasedKeys.has(leaseId)
  }

  async revoke(leaseId: string): Promise<void> {
    this.#remove([...(this.#leasedKeys.get(leaseId) ?? [])])
    this.#leasedKeys.delete(leaseId)
  }

  close(): void {}

  #within({ key }: Range): Entry[] {
    return [...(this.#places.get(key)?.values() ?? [])]
  }

  #remove(keys: readonly string[]): void {
    if (keys.length === 0) return
    const revision = ++this.#revision
    for (const key of keys) {
      for (const place of placesOf(key)) {
        const entries = this.#places.get(place)
        if (entries?.delete(key) && entries.size === 0) this.#places.delete(place)
      }
      this.#leasedKeys.get(this.#leaseOfKey.get(key) ?? '')?.delete(key)
      this.#leaseOfKey.delete(key)
    }
    this.#publish(keys.map((key) => ({ key, revision, entry: undefined })))
  }

  #publish(events: StoreEvent[]): void {
    if (this.#recent.push(events) > REMEMBERED_REVISIONS) this.#recent.shift()
    this.#changes.emit('change', events)
  }
}
