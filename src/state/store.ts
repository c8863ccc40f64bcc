import { Mutex } from '../support/mutex.ts'
import { BOOKMARK_KEY } from './bookmark.ts'
import { handOverRun } from './dirty-runs.ts'
import type { KeyRange, Level } from './level.ts'
import type { MemoryBudget } from './memory-budget.ts'
import { RangeWalk } from './range-walk.ts'
import { RecordCache } from './record-cache.ts'
import { Slot } from './slot.ts'
import { keyIn, Space } from './spaces.ts'

const MIB = 2 ** 20
/** Each walk copies and sorts the dirty keys. Doing that this often costs about what a checkpoint does, which ends the need. */
const WALKS_PER_CHECKPOINT = 16
const LEAST_REDO_BYTES = 384 * MIB
/** Bounds the time of a restart: so many are redone in about a second, even if they are wide. */
const MOST_REDO_RECORDS = 1_500_000
/** LevelDB takes bytes far slower than the journal does, so a checkpoint should end the need of much more than it writes. */
const REDO_BYTES_PER_DIRTY_BYTE = 4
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

/** One pass over the chunks that the cache had at a commit, oldest first. Its end is that commit's checkpoint. */
interface Sweep extends Pick<Sealed, 'sequence' | 'redoBytes'> {
  chunksLeft: number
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
  readonly #level: Level
  readonly #sealer: Sealer
  /** Writing a run, reclaiming and reading a page exclude one another. */
  readonly #upkeep = new Mutex()
  /** While it is held, the sweep must not be given up. */
  readonly #checkpoints = new Mutex()
  readonly #runBytes: number
  readonly #startedEmpty: boolean
  #checkpoint: Checkpoint
  /** The `redoBytes` of the last checkpoint's commit. */
  #checkpointedRedoBytes = 0
  #sweep: Sweep | undefined
  /** How many of the cache's oldest chunks the last sweep has passed. */
  #sweptChunks = 0
  #walksSinceCheckpoint = 0

  constructor(level: Level, sealer: Sealer, { filterBytes, runBytes }: Pick<MemoryBudget, 'filterBytes' | 'runBytes'>) {
    this.cache = new RecordCache(filterBytes)
    this.#runBytes = runBytes
    this.#level = level
    this.#sealer = sealer
    const stored = level.get(CHECKPOINT_KEY)
    this.#startedEmpty = stored === undefined
    this.#checkpoint = stored ? JSON.parse(stored.toString()) : { sequence: 0, touchedSequence: 0, timeMs: 0 }
  }

  get checkpoint(): Checkpoint {
    return this.#checkpoint
  }

  get isCheckpointing(): boolean {
    return this.#checkpoints.isBusy
  }

  /** Whether the journal up to this commit has grown long enough. */
  needsCheckpoint(sealed: Sealed): boolean {
    const redoBytes = sealed.redoBytes - this.#checkpointedRedoBytes
    const { dirtyBytes, meanRecordBytes } = this.cache
    const mostBytes = Math.min(REDO_BYTES_PER_DIRTY_BYTE * dirtyBytes, MOST_REDO_RECORDS * meanRecordBytes)
    return redoBytes > Math.max(LEAST_REDO_BYTES, mostBytes)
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

  /** Brings LevelDB up to all that has changed so far. Changes, reads and evictions go on meanwhile. */
  writeCheckpoint(): Promise<void> {
    return this.#checkpoints.run(async () => {
      this.#walksSinceCheckpoint = 0
      const sweep = await this.#upkeep.run(() => this.#beginSweep())
      const isDone = (): boolean => this.#checkpoint.sequence >= sweep.sequence
      while (!isDone()) await this.#upkeep.run(() => (isDone() ? undefined : this.#writeRun()))
    })
  }

  #beginSweep(): Sweep {
    const { sequence, redoBytes } = this.#sealer.seal()
    this.#sweptChunks = 0
    this.#sweep = { sequence, redoBytes, chunksLeft: this.cache.arena.chunks.length }
    return this.#sweep
  }

  async #writeRun(): Promise<void> {
    const sweep = this.#sweep ?? this.#beginSweep()
    const { sequence: touchedSequence, timeMs, durable } = this.#sealer.seal()
    const first = this.#sweptChunks
    this.#sweptChunks = handOverRun(this.cache, this.#level, first, first + sweep.chunksLeft, this.#runBytes)
    sweep.chunksLeft -= this.#sweptChunks - first
    const isLast = sweep.chunksLeft === 0
    await durable
    await this.#write({ sequence: isLast ? sweep.sequence : this.#checkpoint.sequence, touchedSequence, timeMs })
    if (!isLast) return
    this.#sweep = undefined
    this.#checkpointedRedoBytes = sweep.redoBytes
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
    if (this.#upkeep.isBusy || this.isCheckpointing) return
    const { cache } = this
    for (let steps = 0; steps < 128 && cache.arena.sizeBytes > 2 * cache.liveBytes + 4 * MIB; steps++)
      this.#reclaim(false)
  }

  /** Frees this much, and up to a run more of what LevelDB has already. Gives whether it had to evict. */
  shrink(bytes: number): Promise<boolean> {
    return this.#upkeep.run(async () => {
      const { cache } = this
      const goalBytes = cache.sizeBytes - bytes
      const chunkCount = cache.arena.chunks.length
      let evicts = false
      // Two rounds, since the first may only clear the marks of recent use.
      for (let step = 0; step < 2 * chunkCount + 2 && cache.arena.chunks.length > 0; step++) {
        const isSwept = this.#sweptChunks > 0
        if (cache.sizeBytes <= goalBytes - (isSwept && evicts ? this.#runBytes : 0)) break
        evicts = step >= chunkCount || cache.packedBytes > 0.75 * cache.arena.sizeBytes
        if (!isSwept && (evicts || this.isCheckpointing)) await this.#writeRun()
        this.#sealer.seal()
        this.#reclaim(evicts)
      }
      return evicts
    })
  }

  /** Writes the records that are next to be evicted, so that the next `shrink` need not wait for the disk. */
  writeAhead(): Promise<void> {
    return this.#upkeep.run(() => (this.#sweptChunks === 0 && this.cache.dirtyBytes > 0 ? this.#writeRun() : undefined))
  }

  #reclaim(evicts: boolean): void {
    // The dirty records of a chunk that the sweep has not passed would move out of its reach.
    if (this.#sweptChunks === 0) this.#sweep = undefined
    else this.#sweptChunks--
    this.cache.reclaim(evicts)
  }

  async startWalk(range: KeyRange): Promise<RangeWalk> {
    if (++this.#walksSinceCheckpoint > WALKS_PER_CHECKPOINT) await this.writeCheckpoint()
    return this.#upkeep.run(() => new RangeWalk(this.cache, this.#level, range))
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
