import type { MemoryBudget, MemoryUser } from '../../state/memory-budget.ts'
import { Mutex } from '../../support/mutex.ts'
import type { SegmentCacheSettings } from '../config.ts'
import { Turn } from '../turn.ts'
import { OpenFiles } from './open-files.ts'
import { type CacheStats, PageCache } from './page-cache.ts'
import { ReadAhead } from './read-ahead.ts'
import { Shortcuts } from './shortcuts.ts'

const MIB = 2 ** 20
const DEFAULT_OPEN_FILES = 256
/** Sorting this much holds the thread for some tens of milliseconds. */
const MOST_RECENT_BYTES = 15 * MIB
/** Asking the budget costs a step for each shard, so it is asked only after this much growth. */
const GROWTH_STEP_BYTES = MIB / 4
/** Of what the budget has for caches. */
const RECENT_SHARE = 1 / 8
const FLUSHES_AT_ONCE = 4

export interface SegmentCachesStats {
  readonly segmentTree: CacheStats
  readonly blockTree: CacheStats
  /** Changes that are in memory, waiting to become segments. */
  readonly recentBytes: number
  readonly openFiles: number
  readonly openFilesLimit: number
}

/** What the segments of all sinks in a process share: both caches, open files, memory for recent changes, and turns to write. */
export class SegmentCaches implements MemoryUser {
  /** The inner nodes of the files' B-trees, with their filters: which files and blocks can hold a key. */
  readonly segmentTree: PageCache
  /** The leaves: the rows. */
  readonly blockTree: PageCache
  readonly shortcuts: Shortcuts
  readonly files: OpenFiles
  readonly readAhead: ReadAhead
  /** A long job has a queue of its own, so that short ones never wait for it. */
  readonly turns = { image: new Turn(), smallCompaction: new Turn(), largeCompaction: new Turn() }
  /** How many shards have their segments open. */
  shardCount = 0
  readonly #flushTurns = Array.from({ length: FLUSHES_AT_ONCE }, () => new Mutex())
  readonly #budget: MemoryBudget
  #flushCount = 0
  #recentBytes = 0
  #grownBytes = 0

  constructor(budget: MemoryBudget, settings: SegmentCacheSettings = {}) {
    const onGrowth = (bytes: number): void => this.#noteGrowth(bytes)
    this.#budget = budget
    this.segmentTree = new PageCache(settings['segment-tree'] ?? Math.floor(budget.cacheBytes / 12), onGrowth)
    this.blockTree = new PageCache(settings['block-tree'] ?? Math.floor(budget.cacheBytes / 4), onGrowth)
    this.shortcuts = new Shortcuts(this.blockTree.limitBytes)
    this.files = new OpenFiles(settings['open-files'] ?? DEFAULT_OPEN_FILES)
    this.readAhead = new ReadAhead(this.files)
    budget.join(this)
  }

  /** Where no destination needs the outbox's share of the budget, the recent changes fit in that. */
  get sizeBytes(): number {
    const recentBytes = this.#budget.hasDestinations ? this.#recentBytes : 0
    return this.segmentTree.sizeBytes + this.blockTree.sizeBytes + recentBytes
  }

  /** Blocks go first, since one inner node spares the reading of many. */
  async shrink(bytes: number): Promise<void> {
    this.segmentTree.evict(bytes - this.blockTree.evict(bytes))
  }

  flushTurn(): Mutex {
    return this.#flushTurns[this.#flushCount++ % FLUSHES_AT_ONCE]
  }

  /** Negative once changes have left memory. */
  addRecentBytes(bytes: number): void {
    this.#recentBytes += bytes
    this.#noteGrowth(bytes)
  }

  /** One shard's part of the memory for recent changes. */
  get recentShareBytes(): number {
    return (RECENT_SHARE * this.#budget.cacheBytes) / Math.max(1, this.shardCount)
  }

  /** Whether a shard with this much of recent changes must write them out. It may pass its share while others leave theirs. */
  isTooMuchRecent(shardBytes: number): boolean {
    const isShort = this.#recentBytes >= RECENT_SHARE * this.#budget.cacheBytes
    return shardBytes >= MOST_RECENT_BYTES || (isShort && shardBytes >= this.recentShareBytes)
  }

  #noteGrowth(bytes: number): void {
    this.#grownBytes = Math.max(0, this.#grownBytes + bytes)
    if (this.#grownBytes < GROWTH_STEP_BYTES) return
    this.#grownBytes = 0
    void this.#budget.makeRoom()
  }

  stats(): SegmentCachesStats {
    return {
      segmentTree: this.segmentTree.stats(),
      blockTree: this.blockTree.stats(),
      recentBytes: this.#recentBytes,
      openFiles: this.files.count,
      openFilesLimit: this.files.limit,
    }
  }
}
