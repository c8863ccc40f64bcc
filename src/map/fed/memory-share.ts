import { getHeapStatistics } from 'node:v8'
import type { MemoryBudget, MemoryUser } from '../../state/memory-budget.ts'
import type { EntryStore } from '../store/entry-store.ts'

/** Rows that nobody has read yet are taken in up to this share of the caches' memory, while the second share is free. */
const UNREAD_SHARE = 1 / 4
const FREE_SHARE_FOR_UNREAD = 1 / 2
/** With less than this share free, the rows that no read has hit go, before any sink has to write its state out. */
const LEAST_FREE_SHARE = 1 / 16
/** The indexes of all maps together. They cannot shrink, and the sinks need the rest. */
const INDEX_SHARE = 1 / 2

const sharesByBudget = new WeakMap<MemoryBudget, Set<MemoryShare>>()

/** A fed map's part of the process's budget. Its rows are a cache like any other there, whatever its eviction policy. */
export class MemoryShare implements MemoryUser {
  readonly #budget: MemoryBudget
  readonly #store: EntryStore
  readonly #indexBytes: () => number
  readonly #all: Set<MemoryShare>
  /** For all maps. The budget may be larger than the JS heap. */
  readonly #mostBytes: number
  #mayHaveUnread = false

  constructor(budget: MemoryBudget, store: EntryStore, indexBytes: () => number) {
    this.#budget = budget
    this.#store = store
    this.#indexBytes = indexBytes
    this.#all = (sharesByBudget.get(budget) ?? new Set()).add(this)
    this.#mostBytes = Math.min(budget.cacheBytes, getHeapStatistics().heap_size_limit / 2)
    sharesByBudget.set(budget, this.#all)
    budget.join(this)
  }

  get sizeBytes(): number {
    return this.#store.sizeBytes + this.#indexBytes()
  }

  /** The size up to which the store may take in rows that nobody has asked for. */
  get unreadLimitBytes(): number {
    const { cacheBytes, roomBytes } = this.#budget
    const spareBytes = Math.min(roomBytes - FREE_SHARE_FOR_UNREAD * cacheBytes, -this.#excessBytes)
    return Math.min(UNREAD_SHARE * cacheBytes, this.#store.sizeBytes + spareBytes)
  }

  get hasRoomForIndexes(): boolean {
    return this.#sum((share) => share.#indexBytes()) <= INDEX_SHARE * this.#mostBytes
  }

  async shrink(bytes: number): Promise<void> {
    this.#store.shrinkTo(this.#store.sizeBytes - bytes)
  }

  /** Call it after growing. */
  settle(): void {
    const freeShare = this.#budget.roomBytes / this.#budget.cacheBytes
    if (freeShare < LEAST_FREE_SHARE && this.#mayHaveUnread) this.#store.evictUnread()
    this.#mayHaveUnread = freeShare > (this.#mayHaveUnread ? LEAST_FREE_SHARE : UNREAD_SHARE)
    const excessBytes = this.#excessBytes
    if (excessBytes > 0) void this.shrink(excessBytes)
    if (this.#budget.roomBytes < 0) void this.#budget.makeRoom()
  }

  leave(): void {
    this.#all.delete(this)
    this.#budget.leave(this)
  }

  get #excessBytes(): number {
    return this.#sum((share) => share.sizeBytes) - this.#mostBytes
  }

  #sum(bytesOf: (share: MemoryShare) => number): number {
    let sum = 0
    for (const share of this.#all) sum += bytesOf(share)
    return sum
  }
}
