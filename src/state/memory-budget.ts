import type { ByteWriter } from '../support/bytes.ts'
import { Mutex } from '../support/mutex.ts'
import type { LevelMemory } from './level.ts'
import { PIECE_BYTES } from './pieces.ts'

const MIB = 2 ** 20

export const DEFAULT_BUDGET_BYTES = 512 * MIB
/** A cache's addresses have 32 bits. */
export const MOST_BUDGET_BYTES = 16 * 1024 * MIB

/** Fetches, windows and batches have a least useful size. The caches give up what a tenth of the budget lacks of it. */
const FORWARDING_BYTES = 64 * MIB
/** What a busy shard holds however small its share: connections, a commit's buffer, and LevelDB's least run. */
const SHARD_BYTES = MIB
const MOST_RUN_BYTES = 6 * MIB

/** Something that holds memory and can give some back. */
export interface MemoryUser {
  readonly sizeBytes: number
  /** Frees about this much, or all that it can. It never rejects. */
  shrink(bytes: number): Promise<void>
}

function clamp(value: number, least: number, most: number): number {
  return Math.floor(Math.min(most, Math.max(least, value)))
}

/** The process's one budget. LevelDB, filters, messages in flight and the outbox get fixed shares; the caches compete for the rest. */
export class MemoryBudget {
  readonly cacheBytes: number
  readonly hasDestinations: boolean
  /** Buffers that commits have finished with. They take room that the caches leave, and go as that does. */
  readonly sparePieces: ByteWriter[] = []
  readonly #totalBytes: number
  #shardCount: number
  readonly #users = new Set<MemoryUser>()
  readonly #shrinking = new Mutex()

  constructor(totalBytes: number, shardCount: number, { hasDestinations = false } = {}) {
    this.#shardCount = shardCount
    this.#totalBytes = totalBytes
    this.hasDestinations = hasDestinations
    const freeBytes = 0.7 * totalBytes - (hasDestinations ? Math.max(0, FORWARDING_BYTES - totalBytes / 10) : 0)
    this.cacheBytes = clamp(freeBytes - (shardCount - 1) * SHARD_BYTES, 0.3 * totalBytes, totalBytes)
  }

  /** For a sink that turns out to have more shards than one. Those that are open keep the shares that they took. */
  addShards(count: number): void {
    this.#shardCount += count
  }

  get #shareBytes(): number {
    return this.#totalBytes / this.#shardCount
  }

  /**
   * How much of a cache goes to LevelDB in one write. Each database then keeps about four times that, and handing over
   * the largest holds the thread for some tens of milliseconds.
   */
  get runBytes(): number {
    const allShardsBytes = Math.max(Math.min(this.#totalBytes / 8, MOST_RUN_BYTES), this.#totalBytes / 32)
    return clamp(allShardsBytes / this.#shardCount, MIB / 8, MOST_RUN_BYTES)
  }

  get level(): LevelMemory {
    return {
      // Each run overfills it, and so becomes one table.
      writeBufferBytes: this.runBytes / 2,
      blockCacheBytes: clamp(this.#shareBytes / 64, MIB / 16, 4 * MIB),
    }
  }

  /** How much of its source one shard may have read and not yet committed. */
  get inFlightBytes(): number {
    return clamp(this.#shareBytes / 32, 1, 8 * MIB)
  }

  get filterBytes(): number {
    return clamp(this.#shareBytes / 16, 4, Math.max(4 * MIB, this.#shareBytes / 64))
  }

  join(user: MemoryUser): void {
    this.#users.add(user)
  }

  leave(user: MemoryUser): void {
    this.#users.delete(user)
  }

  /** What the caches may still take; negative when they are over. */
  get roomBytes(): number {
    let roomBytes = this.cacheBytes
    for (const user of this.#users) roomBytes -= user.sizeBytes
    return roomBytes
  }

  /** What one commit may take of the room. The one before it is written while it is still small. */
  get commitBytes(): number {
    return this.roomBytes / (1.25 * this.#shardCount)
  }

  /** Shrinks the largest caches until all fit. Whoever grows a cache calls this before growing it further. */
  async makeRoom(): Promise<void> {
    const { roomBytes, sparePieces } = this
    sparePieces.splice(Math.max(this.inFlightBytes, roomBytes) / PIECE_BYTES + 4)
    if (roomBytes >= 0) return
    await this.#shrinking.run(async () => {
      const spareBytes = Math.min(this.cacheBytes / 32, 4 * MIB)
      for (const user of [...this.#users].sort((a, b) => b.sizeBytes - a.sizeBytes)) {
        if (this.roomBytes >= 0) return
        await user.shrink(spareBytes - this.roomBytes)
      }
    })
  }
}
