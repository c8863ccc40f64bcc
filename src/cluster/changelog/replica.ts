import { rm } from 'node:fs/promises'
import { Subject } from 'rxjs'
import { ABSENT, describePosition, type Message } from '../../changelog/message.ts'
import { until } from '../../outbox/waiting.ts'
import { Shard, type ShardOptions } from '../../state/shard.ts'
import { rebuildAdvice, UpsinkError } from '../../support/errors.ts'
import { BulkRestore, isHalfRestored } from './bulk-restore.ts'
import { Collector, commitsOf } from './collector.ts'
import type { Changelog, ChangelogInlet, ChangelogPage } from './contracts.ts'
import { type Bookmark, decodeBookmark, encodeBookmark, parseSummary, TAG, withIdentityOf } from './format.ts'

const BULK_STEP_BYTES = 4 * 2 ** 20
const REBUILT = 'the sink has been rebuilt since'

/** The disk's copy is of no use, and the changelog has to replace it. */
export class ObsoleteCopy extends Error {}

export interface ReplicaOptions {
  readonly shard: ShardOptions
  readonly changelog: Changelog
  /** Runs work that gives the shard a commit. */
  inTurn(work: () => Promise<void>): Promise<void>
  /** Is awaited before the shard stops being the state of any commit. Another `shard` has taken its place afterwards. */
  beforeBulk(): Promise<void>
}

/** A shard's copy on this disk, and the reading of its changelog that keeps it up. */
export class Replica {
  shard: Shard
  /** Of the last transaction that it has. Undefined while the changelog has shown none. */
  bookmark: Bookmark | undefined
  readonly wasEmpty: boolean
  /** Emits after each step that leaves it the state of some commit. */
  readonly advanced$ = new Subject<void>()
  readonly #options: ReplicaOptions
  readonly #inlet: ChangelogInlet
  readonly #stopping = new AbortController()
  /** Also aborts with what ends the following early. */
  readonly #signal: AbortSignal
  #following: Promise<void> | undefined
  #collector: Collector
  #offset: number
  /** The transaction that is being read, and the offset of the record that should come next. */
  #open: Bookmark | undefined
  #expectedOffset = 0
  #bulk: BulkRestore | undefined
  /** What compaction has taken so far was replaced by records before this offset. */
  #horizon = 0
  /** All that it has yet to read was written after this. */
  #unreadSinceMs: number

  private constructor(shard: Shard, options: ReplicaOptions, signal: AbortSignal) {
    this.#options = options
    this.#signal = AbortSignal.any([signal, this.#stopping.signal])
    this.shard = shard
    this.bookmark = decodeBookmark(shard.bookmark)
    this.wasEmpty = this.bookmark === undefined
    if (this.bookmark) shard.identity = withIdentityOf(this.bookmark.summary, shard.identity)
    this.#unreadSinceMs = this.bookmark?.summary.writtenAtMs ?? shard.nowMs()
    this.#collector = new Collector(shard)
    this.#offset = this.bookmark?.nextOffset ?? 0
    this.#inlet = options.changelog.read(this.#offset, this.#signal)
  }

  static async open(options: ReplicaOptions, signal: AbortSignal): Promise<Replica> {
    if (await isHalfRestored(options.shard.dir)) await Replica.discard(options.shard.dir)
    const shard = await Shard.open(options.shard)
    try {
      const topicId = decodeBookmark(shard.bookmark)?.topicId ?? options.changelog.topicId
      if (topicId !== options.changelog.topicId) throw new ObsoleteCopy(REBUILT)
      return new Replica(shard, options, signal)
    } catch (error) {
      await shard.close()
      throw error
    }
  }

  static discard(dir: string): Promise<void> {
    return rm(dir, { recursive: true, force: true })
  }

  /** No destination needs the commits up to this one. */
  get floor(): number {
    return this.bookmark?.summary.floor ?? 0
  }

  /** How many of the changelog's offsets it lacks now. */
  async findLag(): Promise<number> {
    return (await this.#inlet.findEnd()) - this.#offset
  }

  /** Resolves once it has all that the changelog holds now. It goes on following from then on. */
  async catchUp(): Promise<void> {
    this.#following ??= this.#follow().catch((error: unknown) => this.#stopping.abort(error))
    const end = await this.#inlet.findEnd()
    await this.until(() => this.#offset >= end)
  }

  /** Tests the condition whenever the shard is the state of some commit. Rejects with what ends the following. */
  until(isMet: () => boolean, signal?: AbortSignal): Promise<void> {
    const either = signal ? AbortSignal.any([signal, this.#signal]) : this.#signal
    return until(this.advanced$, () => !this.#bulk && isMet(), either)
  }

  async stopFollowing(): Promise<void> {
    this.#stopping.abort(new UpsinkError('STOPPED', 'The shard no longer follows its changelog.'))
    await this.#following
  }

  async close(): Promise<void> {
    await this.stopFollowing()
    await Promise.all([this.#bulk?.close(), this.shard.close()])
  }

  async #follow(): Promise<never> {
    for (;;) {
      await this.#take(await this.#inlet.next())
      if (!this.#bulk) this.advanced$.next()
    }
  }

  async #take({ messages, nextOffset }: ChangelogPage): Promise<void> {
    for (const message of messages) {
      if (message.fault !== undefined || message.keyStart === ABSENT) throw this.#foreign(message)
      if (this.#open && message.offset >= this.#open.nextOffset) await this.#end(this.#open)
      if (message.bytes[message.keyStart] === TAG.summary) await this.#begin(message)
      else {
        const isAfterHole = !this.#open || message.offset !== this.#expectedOffset
        const beginning = isAfterHole && this.#noteHole()
        if (beginning) await beginning
        this.#collector.add(message)
        if (this.#bulk && this.#collector.sizeBytes > BULK_STEP_BYTES) await this.#addInBulk(this.#bulk)
      }
      this.#expectedOffset = message.offset + 1
    }
    if (this.#open && nextOffset >= this.#open.nextOffset) await this.#end(this.#open)
    if (this.#bulk && !this.#open && this.bookmark && nextOffset >= this.#horizon)
      await this.#finishBulk(this.#bulk, this.bookmark)
    this.#offset = nextOffset
  }

  async #begin({ bytes, valueStart, valueEnd, origin, offset }: Message): Promise<void> {
    const summary = parseSummary(bytes.toString('utf8', valueStart, valueEnd), describePosition(origin, offset))
    const last = this.bookmark?.summary
    if (last && last.stateId !== summary.stateId) throw new ObsoleteCopy(REBUILT)
    if (summary.sequence - summary.commits !== (last?.sequence ?? 0)) await this.#noteHole()
    this.#open = { summary, nextOffset: offset + 1 + summary.records, topicId: this.#options.changelog.topicId }
  }

  async #end(bookmark: Bookmark): Promise<void> {
    const { sequence, commits, timeMs, writtenAtMs } = bookmark.summary
    if (this.#expectedOffset !== bookmark.nextOffset) await this.#noteHole()
    this.#open = undefined
    if (!this.#bulk) {
      this.#unreadSinceMs = writtenAtMs
      this.shard.identity = withIdentityOf(bookmark.summary, this.shard.identity)
      await this.#collector.take(async (records, entries) => {
        if (commits === 0) return
        const parts = commitsOf(sequence - commits + 1, sequence, timeMs, records, entries)
        await this.#options.inTurn(() => this.shard.adopt(parts, encodeBookmark(bookmark)))
        await this.shard.makeRoom()
      })
    }
    this.bookmark = bookmark
  }

  async #beginBulk(): Promise<void> {
    this.#requireTombstones()
    await this.#options.beforeBulk()
    const { floor = 0 } = decodeBookmark(this.shard.bookmark)?.summary ?? {}
    this.#bulk = await BulkRestore.begin(this.shard, this.#options.shard, floor)
  }

  /** Most records of a compacted log follow a hole, so only the first has anything to wait for. */
  #noteHole(): Promise<void> | undefined {
    this.#horizon = this.#inlet.knownEnd
    this.bookmark = undefined
    return this.#bulk ? undefined : this.#beginBulk()
  }

  /** Half of their time is left for clocks that differ. */
  #requireTombstones(): void {
    if (this.shard.sealedSequence === 0) this.#unreadSinceMs = this.shard.nowMs()
    if (this.shard.nowMs() - this.#unreadSinceMs > this.#options.changelog.tombstoneMs / 2)
      throw new ObsoleteCopy('the changelog may have forgotten rows that were deleted since')
  }

  async #addInBulk(bulk: BulkRestore): Promise<void> {
    await this.#collector.take((records, entries) => bulk.add(records, entries))
    await this.shard.makeRoom()
  }

  async #finishBulk(bulk: BulkRestore, bookmark: Bookmark): Promise<void> {
    this.#requireTombstones()
    await this.#addInBulk(bulk)
    await bulk.finish(bookmark)
    this.shard = await Shard.open(this.#options.shard)
    this.shard.identity = withIdentityOf(bookmark.summary, this.shard.identity)
    this.#collector = new Collector(this.shard)
    this.#unreadSinceMs = bookmark.summary.writtenAtMs
    this.#bulk = undefined
  }

  #foreign({ origin, offset, fault = 'it has no key' }: Message): UpsinkError {
    const cause = `${describePosition(origin, offset)} is no record of a changelog: ${fault}`
    return new UpsinkError('SOURCE', `${cause}. ${rebuildAdvice(this.#options.shard.sink)}`)
  }
}
