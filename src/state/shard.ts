// The commit protocol.
//
// All of a shard's state is byte records: histories, source positions, dead letters. They are edited in a cache, on
// one thread, and never across an await, so at every await the cache is the state after some whole message.
//
// Sealing takes the new value of each record edited since the last seal, with the net change of each key, and numbers
// them as a commit. One synced append to the journal makes it durable; that is also the outbox's entry. Edits go
// on while it is written, and are sealed when it is done, so commits grow as far as the disk makes them wait.
//
// So the cache runs ahead of the disk. Nothing that is read from it may leave the process until the commit that holds
// it is durable: readers wait for that, and so do checkpoints.
//
// A sweep copies dirty records to LevelDB, oldest first and a run at a time, while edits go on. It moves as far as
// eviction needs, or to its end when a checkpoint is due. LevelDB alone is therefore a blend of several commits. That is
// safe because a commit holds values, not operations: opening a shard lays the commits after the last finished sweep over
// LevelDB, reading nothing, and ends at the last commit exactly. LevelDB notes the newest commit that it has any part
// of, and a journal that falls short of that is refused.
//
// In a cluster a shard is a replica of its changelog in Kafka. It follows, by adopting the commits that another made,
// until it is told to lead. A committer then makes each of its commits durable there, before the journal has it.
//
// After any failure the cache may hold half a message, or LevelDB may drop later writes. The shard then refuses
// everything until it is opened again.

import { join } from 'node:path'
import { ReplaySubject } from 'rxjs'
import type { ByteWriter } from '../support/bytes.ts'
import type { Clock } from '../support/clock.ts'
import { UpsinkError } from '../support/errors.ts'
import { BOOKMARK_KEY, withBookmark } from './bookmark.ts'
import type { Commit } from './commit.ts'
import { CommitLog } from './commit-log.ts'
import type { Committer } from './committer.ts'
import { Documents } from './documents.ts'
import { beginEpoch, type Identity, loadIdentity } from './identity.ts'
import { Journal } from './journal.ts'
import { type KeyRange, Level } from './level.ts'
import type { MemoryBudget, MemoryUser } from './memory-budget.ts'
import { Pieces } from './pieces.ts'
import type { Slot } from './slot.ts'
import { stateError } from './state-errors.ts'
import { type Sealed, type Sealer, Store } from './store.ts'

const MIB = 2 ** 20
const CHECKPOINT_AFTER_MS = 60_000

export interface ShardOptions {
  readonly sink: string
  readonly dir: string
  readonly budget: MemoryBudget
  readonly clock: Clock
  /** If false, a commit outlasts the process but may not outlast a power cut. By default it is true. */
  readonly syncsCommits?: boolean
  /** Whether it opens as a follower, which seals no commits of its own. */
  readonly isReplica?: boolean
}

/** Net changes are only read and checked. */
function redoBytesOf({ records, changes }: Commit): number {
  return records.length + changes.length / 8
}

export class Shard implements MemoryUser, Sealer {
  /** A replica is given that of its changelog. */
  identity: Identity
  /** What the committer said of the last durable commit. */
  bookmark: Buffer | undefined
  readonly log: CommitLog
  readonly documents: Documents
  /** Emits once, if the shard fails. */
  readonly failure$ = new ReplaySubject<UpsinkError>(1)
  /** Called as a commit is sealed, to append its net changes. */
  writeNetChanges: (out: Pieces) => void = () => undefined
  readonly #options: ShardOptions
  readonly #store: Store
  #sealed: Sealed
  #committer: Committer | undefined
  #nextCommit: Promise<void> | undefined
  #releasedSequence = 0
  #leastNowMs = 0
  #checkpointedAtMs: number
  #refusal: UpsinkError | undefined

  private constructor(options: ShardOptions, identity: Identity, level: Level, journal: Journal) {
    this.#options = options
    this.identity = identity
    this.log = new CommitLog(journal)
    this.#store = new Store(level, this, options.budget)
    this.documents = new Documents(this.#store.slot())
    const { sequence, timeMs } = this.#store.checkpoint
    this.#sealed = { sequence, timeMs, redoBytes: 0, durable: Promise.resolve() }
    this.#checkpointedAtMs = options.clock.nowMs()
  }

  static async open(options: ShardOptions): Promise<Shard> {
    const { sink, dir, budget } = options
    let level: Level | undefined
    let journal: Journal | undefined
    let shard: Shard | undefined
    try {
      const last = await loadIdentity(dir)
      level = await Level.open(join(dir, 'level'), budget.level)
      journal = await Journal.open(join(dir, 'journal'), { syncsAppends: options.syncsCommits })
      const identity = await beginEpoch(dir, last, journal.lastSequence)
      shard = new Shard(options, identity, level, journal)
      budget.join(shard)
      await shard.#recover(journal.lastSequence)
      if (options.isReplica) shard.bookmark = shard.slot().get(BOOKMARK_KEY)
      return shard
    } catch (error) {
      if (shard) budget.leave(shard)
      await Promise.allSettled([level?.close(), journal?.close()])
      throw stateError(error, sink, dir)
    }
  }

  async #recover(lastSequence: number): Promise<void> {
    const { touchedSequence } = this.#store.checkpoint
    if (lastSequence < touchedSequence) {
      throw new UpsinkError('STATE_DAMAGED', `The journal ends at commit ${lastSequence}, before ${touchedSequence}.`)
    }
    for (let reading = this.log.read(this.#sealed.sequence, MIB); this.#sealed.sequence < lastSequence; ) {
      const commits = await reading
      const last = commits[commits.length - 1].sequence
      if (last < lastSequence) reading = this.log.read(last, MIB)
      reading.catch(ignore)
      for (const commit of commits) this.#redo(commit)
      await this.makeRoom()
    }
  }

  #redo(commit: Commit): void {
    const { sequence, timeMs } = commit
    this.#store.redo(commit.records)
    this.#sealed = { ...this.#sealed, sequence, timeMs, redoBytes: this.#sealed.redoBytes + redoBytesOf(commit) }
  }

  /** Makes the next commit, which another sealed, this follower's own. Its buffers are needed until it resolves. */
  adopt(parts: readonly Commit[], bookmark: Buffer): Promise<void> {
    return this.access(() => {
      for (const part of parts) this.#redo(part)
      this.#sealed = { ...this.#sealed, durable: this.#append(parts, Promise.resolve(bookmark)) }
      return this.#sealed.durable
    })
  }

  /** Ends a replica's following. */
  lead(committer: Committer): void {
    this.documents.forgetChanges()
    this.#committer = committer
    this.#store.cache.largeEdits = committer.largeEdits
  }

  get sizeBytes(): number {
    return this.#store.cache.sizeBytes
  }

  cacheStats(): { hits: number; misses: number; evictions: number; bytes: number } {
    return { ...this.#store.cache.counts, bytes: this.sizeBytes }
  }

  /** About what the records of the open commit will take. */
  get unsealedBytes(): number {
    return this.#store.cache.unsealedBytes
  }

  /** The last commit that has been sealed, durable or not. */
  get sealedSequence(): number {
    return this.#sealed.sequence
  }

  /** Resolves once that commit is durable, and with it every record that has not changed since. */
  get sealedDurable(): Promise<void> {
    return this.#sealed.durable
  }

  /** Never earlier than the last commit, whatever the clock does. */
  nowMs(): number {
    return Math.max(this.#options.clock.nowMs(), this.#sealed.timeMs, this.#leastNowMs)
  }

  /** As `commit`, but at a later time than this, even if the clock stands or has gone back. */
  commitAfter(timeMs: number): Promise<void> {
    this.#leastNowMs = Math.max(this.#leastNowMs, Math.floor(timeMs) + 1)
    return this.commit()
  }

  /** For what is to go into the open commit. */
  pieces(): Pieces {
    return new Pieces(this.#options.budget.sparePieces)
  }

  slot(): Slot {
    return this.#store.slot()
  }

  /** See `RecordCache.warmUp`. */
  warmUp(hashes: Int32Array, count: number): void {
    this.#store.cache.warmUp(hashes, count)
  }

  /** Runs synchronous reads or edits of the records. An error that escapes them fails the shard. */
  access<T>(work: () => T): T {
    if (this.#refusal) throw this.#refusal
    try {
      return work()
    } catch (error) {
      throw this.#fail(error)
    }
  }

  async #guarded<T>(work: () => Promise<T>): Promise<T> {
    if (this.#refusal) throw this.#refusal
    return work().catch((error: unknown) => Promise.reject(this.#fail(error)))
  }

  #fail(error: unknown): UpsinkError {
    if (this.#refusal) return this.#refusal
    this.#refusal = stateError(error, this.#options.sink, this.#options.dir)
    this.#options.budget.leave(this)
    this.failure$.next(this.#refusal)
    return this.#refusal
  }

  seal(): Sealed {
    return this.access(() => {
      if (this.#options.isReplica && !this.#committer) return this.#sealed
      this.documents.save()
      if (!this.#store.cache.hasUnsealed) return this.#sealed
      this.#committer?.beforeSeal()
      const out = this.pieces()
      // The net changes come first, while removed histories still show as changed.
      this.writeNetChanges(out)
      const changesEnds = out.all.map(({ length }) => length)
      this.#store.cache.takeUnsealed(out)
      this.#store.tidy()
      if (out.all.length === 0) return this.#sealed
      const timeMs = this.nowMs()
      const parts = out.all.map(({ bytes, length }, i): Commit => {
        const changes = bytes.subarray(0, changesEnds[i] ?? 0)
        return {
          sequence: this.#sealed.sequence + 1 + i,
          timeMs,
          changes,
          records: bytes.subarray(changes.length, length),
        }
      })
      const durable = this.#append(parts, this.#committer?.commit(parts))
      durable.then(() => out.clear(), ignore)
      const redoBytes = parts.reduce((sum, part) => sum + redoBytesOf(part), this.#sealed.redoBytes)
      this.#sealed = { sequence: this.#sealed.sequence + parts.length, timeMs, redoBytes, durable }
      return this.#sealed
    })
  }

  async sync(): Promise<void> {
    if (this.#options.syncsCommits === false) await this.log.sync()
  }

  #append(parts: readonly Commit[], bookmark: Promise<Buffer> | undefined): Promise<void> {
    const marked = bookmark?.then((bytes) => withBookmark(parts, bytes))
    marked?.catch(ignore)
    const durable = this.#guarded(async () => {
      await this.log.append(marked ?? parts)
      if (bookmark) this.bookmark = await bookmark
    })
    durable.then(() => this.#afterCommit(), ignore)
    return durable
  }

  #afterCommit(): void {
    if (this.#store.needsCheckpoint(this.#sealed)) this.#checkpointInBackground()
  }

  /** Resolves once all edits so far are durable. They are sealed as soon as the journal is free. */
  commit(): Promise<void> {
    this.#nextCommit ??= this.#sealed.durable.then(() => {
      this.#nextCommit = undefined
      return this.seal().durable
    })
    return this.#nextCommit
  }

  /** Call it between messages, never inside one. */
  async makeRoom(): Promise<void> {
    await this.#options.budget.makeRoom()
    if (this.#refusal) throw this.#refusal
  }

  async shrink(bytes: number): Promise<void> {
    await this.#guarded(async () => {
      const hasEvicted = await this.#store.shrink(bytes)
      if (hasEvicted) this.#guarded(() => this.#store.writeAhead()).catch(ignore)
      await this.#trim()
    }).catch(ignore)
  }

  checkpoint(): Promise<void> {
    this.#checkpointedAtMs = this.#options.clock.nowMs()
    return this.#guarded(() => this.#store.writeCheckpoint().then(() => this.#trim()))
  }

  /** Lets a quiet shard, too, restart quickly and give back its journal's disk. */
  checkpointIfDue(): void {
    if (this.#options.clock.nowMs() - this.#checkpointedAtMs >= CHECKPOINT_AFTER_MS) this.#checkpointInBackground()
  }

  #checkpointInBackground(): void {
    if (!this.#store.isCheckpointing) this.checkpoint().catch(ignore)
  }

  /** Durable commits after a sequence, as `Journal.read` gives them. */
  read(sequence: number, maxBytes: number, into?: ByteWriter): Promise<Commit[]> {
    return this.#guarded(() => this.log.read(sequence, maxBytes, into))
  }

  /** Says that the outbox no longer needs the commits up to this one. */
  release(sequence: number): void {
    this.#releasedSequence = Math.max(this.#releasedSequence, sequence)
    this.#guarded(() => this.#trim()).catch(ignore)
  }

  #trim(): Promise<void> {
    return this.log.trim(Math.min(this.#releasedSequence, this.#store.checkpoint.sequence))
  }

  /**
   * Opens the slot on each record of the range that exists now, in key order, and pauses after each page with that
   * page's edits and reads durable. `wanted` bounds the next page.
   */
  async *visit(
    range: KeyRange,
    slot: Slot,
    visit: () => void,
    wanted = () => Number.POSITIVE_INFINITY,
  ): AsyncGenerator<void> {
    await this.commit()
    const walk = await this.#guarded(() => this.#store.startWalk(range))
    while (wanted() > 0) {
      const hadMore = await this.#guarded(() => this.#store.visitPage(walk, wanted(), slot, () => this.access(visit)))
      await this.commit()
      if (!hadMore) return
      await this.makeRoom()
      yield
    }
  }

  /** See `Store.storedPage`. Unlike `visit`, it makes no commit and leaves the cache as it is. */
  storedPage(range: KeyRange): Promise<[key: Buffer, value: Buffer][]> {
    return this.#guarded(() => this.#store.storedPage(range))
  }

  async close(): Promise<void> {
    try {
      if (this.#refusal) return
      await this.commit()
      // With more than a run to write, redoing the journal at the next start is quicker.
      if (this.#store.cache.dirtyBytes <= this.#options.budget.runBytes) await this.checkpoint()
    } finally {
      this.#refusal ??= new UpsinkError('STOPPED', `The sink ${this.#options.sink} is closed.`)
      this.#options.budget.leave(this)
      await this.#store.close().finally(() => this.log.close())
    }
  }
}

/** For work whose failure reaches everyone through `failure$`. */
function ignore(): void {}
