import { Mutex } from '../support/mutex.ts'
import { BOOKMARK_KEY } from './bookmark.ts'
import { dirtyPages } from './dirty-pages.ts'
import type { KeyRange, Level } from './level.ts'
import { RangeWalk } from './range-walk.ts'
import { RecordCache } from './record-cache.ts'
import { Slot } from './slot.ts'
import { keyIn, Space } from './spaces.ts'

const MIB = 2 ** 20
/** Each walk copies and sorts the dirty keys. Doing that this often costs about what a checkpoint does, which ends the need. */
const WALKS_PER_CHECKPOINT = 16
const CHECKPOINT_KEY = keyIn(Space.checkpoint)

/** LevelDB's note of how far it has come. It is part of every write. */
export interface Checkpoint {
  /** All commits up to this one are in LevelDB. */
  readonly sequence: number
  /** Parts of the commits up to this one may be, so the journal must reach it. */
  readonly touchedSequence: number
  readonly timeMs: number
}

export interface Sealed {
  readonly sequence: number
  readonly timeMs: number
  /** What redoing the commits up to this one would cost, counted from the checkpoint that the shard opened at. */
  readonly redoBytes: number
  readonly durable: Promise<void>
}

/** How the store gets its changes into the journal before they go anywhere else. */
export interface Sealer {
  /** Seals the open commit at once, and gives the last sealed one. */
  seal(): Sealed
  /** LevelDB must never be ahead of what a power cut leaves of the journal. */
  sync(): Promise<void>
  /** Of the last durable commit, if the shard is a replica. */
  readonly bookmark: Buffer | undefined
}

/** Has a closed shard's LevelDB, which holds all its records, stand for another commit than its journal led to. */
export async function renumber(level: Level, sequence: number, timeMs: number, bookmark: Buffer): Promise<void> {
  const checkpoint: Checkpoint = { sequence, touchedSequence: sequence, timeMs }
  level.put(CHECKPOINT_KEY, Buffer.from(JSON.stringify(checkpoint)))
  level.put(BOOKMARK_KEY, bookmark)
  await level.write()
}

/** Byte records: a cache with LevelDB behind it. Reads and edits are synchronous, through slots. */
export class Store {
  readonly cache: RecordCache
  /** The `redoBytes` of the last checkpoint's commit. */
  checkpointedRedoBytes = 0
  readonly #level: Level
  readonly #sealer: Sealer
  /** Checkpoints, reclaiming and reading pages exclude one another. */
  readonly #upkeep = new Mutex()
  readonly #startedEmpty: boolean
  #checkpoint: Checkpoint
  #walksSinceCheckpoint = 0

  constructor(level: Level, sealer: Sealer, filterBytes: number) {
    this.cache = new RecordCache(filterBytes)
    this.#level = level
    this.#sealer = sealer
    const stored = level.get(CHECKPOINT_KEY)
    this.#startedEmpty = stored === undefined
    this.#checkpoint = stored ? JSON.parse(stored.toString()) : { sequence: 0, touchedSequence: 0, timeMs: 0 }
  }

  get checkpoint(): Checkpoint {
    return this.#checkpoint
  }

  get isBusy(): boolean {
    return this.#upkeep.isBusy
  }

  /** For a key that is not cached. While a sink is first filled most keys are new, and asking LevelDB would be most of its work. */
  #mayBeOnDisk(hash: number): boolean {
    return !this.#startedEmpty || this.cache.evicted.mayHave(hash)
  }

  slot(): Slot {
    return new Slot(this.cache, (key, hash) => (this.#mayBeOnDisk(hash) ? this.#level.get(key.written()) : undefined))
  }

  /** Applies a commit's records again, after a restart. */
  redo(records: Buffer): void {
    this.cache.redo(records, (hash) => this.#mayBeOnDisk(hash))
    this.tidy()
  }

  /** Brings LevelDB up to all that has changed so far. Changes go on meanwhile. */
  writeCheckpoint(): Promise<void> {
    return this.#upkeep.run(() => this.#writeCheckpoint())
  }

  async #writeCheckpoint(): Promise<void> {
    this.#walksSinceCheckpoint = 0
    let sealed = this.#sealer.seal()
    const { sequence, redoBytes } = sealed
    if (sequence === this.#checkpoint.sequence) return
    for (const _ of dirtyPages(this.cache, this.#level)) {
      await sealed.durable
      await this.#write({
        sequence: this.#checkpoint.sequence,
        touchedSequence: sealed.sequence,
        timeMs: sealed.timeMs,
      })
      sealed = this.#sealer.seal()
    }
    await sealed.durable
    await this.#write({ sequence, touchedSequence: sealed.sequence, timeMs: sealed.timeMs })
    this.checkpointedRedoBytes = redoBytes
  }

  async #write(next: Checkpoint): Promise<void> {
    // During recovery the journal is being redone, and LevelDB may already hold parts of later commits.
    const checkpoint = { ...next, touchedSequence: Math.max(next.touchedSequence, this.#checkpoint.touchedSequence) }
    const { bookmark } = this.#sealer
    await this.#sealer.sync()
    if (bookmark) this.#level.put(BOOKMARK_KEY, bookmark)
    this.#level.put(CHECKPOINT_KEY, Buffer.from(JSON.stringify(checkpoint)))
    await this.#level.write()
    this.#checkpoint = checkpoint
  }

  /** Gives back the memory of records that have moved or gone, once that is most of it. Nothing may be unsealed. */
  tidy(): void {
    if (this.#upkeep.isBusy) return
    const { cache } = this
    for (let steps = 0; steps < 128 && cache.arena.sizeBytes > 2 * cache.liveBytes + 4 * MIB; steps++)
      cache.reclaim(false)
  }

  shrink(bytes: number): Promise<void> {
    return this.#upkeep.run(async () => {
      const { cache } = this
      const goalBytes = cache.sizeBytes - bytes
      if (cache.dirtyBytes < 0.85 * cache.arena.sizeBytes && this.#reclaimTo(goalBytes)) return
      await this.#writeCheckpoint()
      this.#reclaimTo(goalBytes)
    })
  }

  #reclaimTo(goalBytes: number): boolean {
    const { cache } = this
    this.#sealer.seal()
    // Two rounds, since the first may only clear the marks of recent use.
    const chunkCount = cache.arena.chunks.length
    for (
      let step = 0;
      step < 2 * chunkCount + 2 && cache.sizeBytes > goalBytes && cache.arena.chunks.length > 0;
      step++
    ) {
      cache.reclaim(step >= chunkCount || cache.liveBytes > 0.75 * cache.arena.sizeBytes)
    }
    return cache.sizeBytes <= goalBytes
  }

  startWalk(range: KeyRange): Promise<RangeWalk> {
    return this.#upkeep.run(async () => {
      if (++this.#walksSinceCheckpoint > WALKS_PER_CHECKPOINT) await this.#writeCheckpoint()
      return new RangeWalk(this.cache, this.#level, range)
    })
  }

  visitPage(walk: RangeWalk, limit: number, slot: Slot, visit: () => void): Promise<boolean> {
    return this.#upkeep.run(() => walk.visitPage(limit, slot, visit))
  }

  /** The first records of a range as the checkpoints have left them, past the cache. */
  storedPage(range: KeyRange): Promise<[key: Buffer, value: Buffer][]> {
    return this.#upkeep.run(() => this.#level.page(range, Number.POSITIVE_INFINITY))
  }

  close(): Promise<void> {
    return this.#upkeep.run(() => this.#level.close())
  }
}
