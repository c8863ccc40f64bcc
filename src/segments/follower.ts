// How commits become segments.
//
// The journal already holds each commit durably, so nothing here needs a log of its own. Commits are read from it when
// enough have piled up or a reader needs them, and their versions wait in memory. When those are many, or some minutes
// old, they are flushed: written as one segment, named in the manifest, and only then released from the journal. After a
// crash the commits past the manifest are simply read again.
//
// A version has its commit's time, and commits that share a millisecond are one moment. Commits' times never decrease, on
// this owner or the next. So a moment is final once a later commit is durable, and only then is it read.

import type { Subscription } from 'rxjs'
import type { OutboxHost } from '../outbox/host.ts'
import { Backoff } from '../support/backoff.ts'
import type { UpsinkError } from '../support/errors.ts'
import { Mutex } from '../support/mutex.ts'
import { Alarm } from './alarm.ts'
import { copyRuns } from './copy.ts'
import { writeFailure } from './errors.ts'
import { mendWith, startWith } from './image.ts'
import { Recent } from './recent.ts'
import type { Retention } from './retention.ts'
import type { Shelf } from './shelf.ts'

const MIB = 2 ** 20
const READ_BYTES = 2 * MIB
const FLUSH_AFTER_MS = 300_000
/** Commits can fill the journal and hardly change the table. */
const FLUSH_AFTER_JOURNAL_BYTES = 256 * MIB
/** Only after a flush this large is room set aside for the next: the budget does not count it, and tables may be many. */
const BUSY_FLUSH_BYTES = 4 * MIB
/** A reader waits for the unread commits, so the source is held when they come to this. */
const MOST_UNREAD_BYTES = 256 * MIB

/** Keeps a shard's segments, with the recent changes in memory, level with its journal. */
export class Follower {
  /** What the table held before this time is final, and all here. */
  floorMs: number
  /** Why the last attempt to follow failed. */
  failure: UpsinkError | undefined
  readonly #host: OutboxHost
  readonly #shelf: Shelf
  readonly #retention: Retention
  readonly #signal: AbortSignal
  readonly #onSegment: () => void
  readonly #following = new Mutex()
  readonly #flushAlarm: Alarm
  readonly #commits: Subscription
  #recent = new Recent()
  #durableSequence = 0
  /** The last commit that the segments and the recent changes hold. */
  #sequence: number
  /** Whether that is the end of a whole commit: a large one has several parts. */
  #isAtCommit = true
  #isFlushDue = false
  #background: Promise<void> | undefined
  #endHold: (() => void) | undefined

  constructor(host: OutboxHost, shelf: Shelf, retention: Retention, signal: AbortSignal, onSegment: () => void) {
    this.#host = host
    this.#shelf = shelf
    this.#retention = retention
    this.#signal = signal
    this.#onSegment = onSegment
    this.#sequence = shelf.coverage.sequence
    this.floorMs = shelf.coverage.floorMs
    this.#flushAlarm = new Alarm(host.clock, () => {
      this.#isFlushDue = true
      this.#review()
    })
    if (shelf.isContinuous) host.release(this.#sequence)
    this.#commits = host.durable$.subscribe((sequence) => {
      this.#durableSequence = sequence
      this.#review()
    })
  }

  get recent(): Recent {
    return this.#recent
  }

  /** How many durable commits are in no segment yet. */
  get unflushedCommits(): number {
    return this.#durableSequence - this.#shelf.coverage.sequence
  }

  /** Runs synchronous work at a moment when all that is committed now has been read, and no commit in part. */
  whenLevel<T>(work: () => T): T | Promise<T> {
    const wanted = this.#durableSequence
    if (this.#holds(wanted)) return work()
    return this.#run(async () => {
      if (!this.#holds(wanted)) await this.#catchUp()
    }, work)
  }

  /** Puts the table as it is now in place of the first segment that is known to be damaged, and of all after it. */
  mend(): Promise<void> {
    const shelf = this.#shelf
    return this.#run(async () => {
      if (!shelf.isContinuous) await this.#takeImage()
      while (shelf.segments.some(({ damage }) => damage)) await this.#takeImage(mendWith)
    }, nothing)
  }

  flush(): Promise<void> {
    return this.#run(() => this.#catchUp().then(() => this.#flush()), nothing)
  }

  #holds(sequence: number): boolean {
    return this.#sequence >= sequence && this.#isAtCommit && this.#shelf.isContinuous
  }

  #run<T>(follow: () => Promise<void>, then: () => T): Promise<T> {
    return this.#following.run(async () => {
      await follow().catch((error: unknown) => Promise.reject(writeFailure(error, this.#host.dir)))
      return then()
    })
  }

  #review(): void {
    const [host, shelf] = [this.#host, this.#shelf]
    const isFollowing = !this.#signal.aborted && !shelf.damage
    // The next image will cover these commits, whenever it is taken.
    if (!shelf.isContinuous && !this.#following.isBusy) host.release(this.#durableSequence)
    if (isFollowing && shelf.isContinuous && host.bytesAfter(this.#sequence) >= MOST_UNREAD_BYTES) {
      this.#endHold ??= host.holdIntake('the segments are behind')
    } else {
      this.#endHold?.()
      this.#endHold = undefined
    }
    if (!isFollowing) return
    if (this.unflushedCommits > 0 && !this.#flushAlarm.isSet) this.#flushAlarm.set(FLUSH_AFTER_MS)
    if (!this.#hasWork) return
    this.#background ??= this.#work().finally(() => {
      this.#background = undefined
      this.#review()
    })
  }

  get #hasWork(): boolean {
    if (this.#isFlushDue || !this.#shelf.isContinuous) return true
    return this.#sequence < this.#durableSequence && this.#host.bytesAfter(this.#sequence) >= READ_BYTES
  }

  async #work(): Promise<void> {
    const backoff = new Backoff(undefined, this.#host.clock)
    while (!this.#signal.aborted) {
      try {
        await (this.#isFlushDue ? this.flush() : this.#run(() => this.#catchUp(), nothing))
        if (this.failure) this.#host.log.info('the segments are being written again')
        this.failure = undefined
        return
      } catch (error) {
        if (this.#signal.aborted) return
        if (!this.failure) this.#host.log.error({ code: (error as UpsinkError).code }, (error as UpsinkError).message)
        this.failure = error as UpsinkError
        await backoff.wait(this.#signal).catch(nothing)
      }
    }
  }

  async #catchUp(): Promise<void> {
    const shelf = this.#shelf
    if (shelf.damage) throw shelf.damage
    if (!shelf.isContinuous) await this.#takeImage()
    const target = this.#durableSequence
    while (this.#sequence < target) {
      if (this.#isFull) await this.#flush()
      const entries = await this.#host.read(this.#sequence, Math.min(READ_BYTES, shelf.caches.recentShareBytes))
      const bytesBefore = this.#recent.sizeBytes
      for (const { sequence, timeMs, changes } of entries) {
        if (sequence > target) break
        this.floorMs = Math.max(this.floorMs, timeMs)
        if (changes.length > 0) this.#recent.add(changes, this.floorMs)
        this.#sequence = sequence
      }
      this.#isAtCommit = this.#sequence === target
      shelf.caches.addRecentBytes(this.#recent.sizeBytes - bytesBefore)
    }
    this.#isFlushDue ||= this.#isFull
    this.#review()
  }

  get #isFull(): boolean {
    const host = this.#host
    const readBytes = host.bytesAfter(this.#shelf.coverage.sequence) - host.bytesAfter(this.#sequence)
    return readBytes >= FLUSH_AFTER_JOURNAL_BYTES || this.#shelf.caches.isTooMuchRecent(this.#recent.sizeBytes)
  }

  async #flush(): Promise<void> {
    const shelf = this.#shelf
    const covered = { sequence: this.#sequence, floorMs: this.floorMs }
    if (covered.sequence > shelf.coverage.sequence) {
      await shelf.caches.flushTurn().run(async () => {
        const { horizonMs } = this.#retention
        const pruning = { horizonMs, isOldest: shelf.segments.length === 0 }
        const recent = this.#recent
        const added =
          recent.sizeBytes > 0 ? await shelf.write(pruning, (writer) => copyRuns([recent], writer)) : undefined
        await shelf.change({ ...covered, added, prunedMs: horizonMs })
      })
    }
    this.#afterSegment()
  }

  async #takeImage(write = startWith): Promise<void> {
    const [host, shelf, signal] = [this.#host, this.#shelf, this.#signal]
    const hadStrays = shelf.damage !== undefined
    const freeze = (): Promise<void> =>
      host.freeze(async (table) => {
        const timeMs = Math.max(table.timeMs || host.clock.nowMs(), this.floorMs)
        if (!(await write({ table, timeMs, signal }, shelf))) return
        this.#sequence = table.sequence
        this.#isAtCommit = true
        this.floorMs = timeMs
        this.#afterSegment()
      })
    await shelf.caches.turns.image.run(freeze, signal)
    if (hadStrays) await shelf.removeStrays()
  }

  #afterSegment(): void {
    this.#forgetRecent()
    this.#isFlushDue = false
    this.#flushAlarm.clear()
    this.#host.release(this.#shelf.coverage.sequence)
    this.#onSegment()
    this.#review()
  }

  #forgetRecent(): void {
    const { sizeBytes } = this.#recent
    this.#shelf.caches.addRecentBytes(-sizeBytes)
    this.#recent = new Recent(sizeBytes < BUSY_FLUSH_BYTES ? 0 : Math.ceil(1.25 * sizeBytes))
  }

  /** Call it once the signal has aborted. What cannot be flushed stays in the journal for the next start. */
  async close(): Promise<void> {
    this.#commits.unsubscribe()
    this.#review()
    await this.#background
    await this.#following.run(nothing)
    if (this.#shelf.isContinuous) await this.flush().catch((error: UpsinkError) => this.#host.log.warn(error.message))
    this.#flushAlarm.clear()
    this.#forgetRecent()
  }
}

function nothing(): void {}
