import { writeNetChange } from '../../../changelog/net-changes.ts'
import { newCounters } from '../../../materializer/counters.ts'
import type { Document } from '../../../state/documents.ts'
import type { Pieces } from '../../../state/pieces.ts'
import { Shard, type ShardOptions } from '../../../state/shard.ts'
import { UpsinkError } from '../../../support/errors.ts'
import { wrap } from '../envelope.ts'
import { senderOf, siteOf, type Version } from '../wan/version.ts'
import {
  type BehindHead,
  type ChangeHead,
  type EntryHead,
  FORMAT_VERSION,
  type KeyedRecord,
  type MapState,
  Records,
  SPACES,
  type Tombstone,
} from './records.ts'

/** A standalone map's shard: its records, and the changes that its outbox delivers. One commit has both. */
export class MapDisk {
  readonly shard: Shard
  readonly state: Document<MapState>
  /** The last mark of each lane of each sender, the one that was written longest ago first. */
  readonly marks: Document<Record<string, string>>
  /** For each sender whose writes have come here, by any way, when the first did. */
  readonly authors: Document<Record<string, number>>
  readonly entries: Records<EntryHead>
  readonly tombstones: Records<Tombstone>
  readonly behind: Records<BehindHead>
  readonly doubts: Records<object>
  /** Who this map is to other sites. With a new disk it is another. */
  readonly sender: string
  readonly site: string
  /** Since it was opened. */
  buriedCount = 0
  #unawaited: Promise<void> | undefined
  #unsealed: KeyedRecord<ChangeHead>[] = []

  private constructor(shard: Shard) {
    this.shard = shard
    const fresh = { version: FORMAT_VERSION, count: 0, isReplicated: false, hasBehind: false, counters: newCounters() }
    this.state = shard.access(() => shard.documents.open<MapState>('map', fresh))
    this.marks = shard.access(() => shard.documents.open('marks', {}))
    this.authors = shard.access(() => shard.documents.open('authors', {}))
    this.entries = new Records(shard, SPACES.entries)
    this.tombstones = new Records(shard, SPACES.tombstones)
    this.behind = new Records(shard, SPACES.behind)
    this.doubts = new Records(shard, SPACES.doubts)
    this.sender = senderOf(shard.identity.stateId)
    this.site = siteOf(this.sender, shard.identity.stateId)
    shard.writeNetChanges = (out) => this.#seal(out)
  }

  static async open(options: ShardOptions): Promise<MapDisk> {
    const shard = await Shard.open(options)
    try {
      const disk = new MapDisk(shard)
      const { version } = disk.state.value
      if (version !== FORMAT_VERSION) {
        const cause = `${options.dir} has format version ${version}, and this release reads ${FORMAT_VERSION}.`
        throw new UpsinkError('STATE_DAMAGED', cause)
      }
      disk.state.changed()
      return disk
    } catch (error) {
      await shard.close().catch(() => undefined)
      throw error
    }
  }

  update(change: Partial<MapState>): void {
    Object.assign(this.state.value, change)
    this.state.changed()
  }

  /** It follows the clock, so that a disk restored from a copy gives no count out again. */
  nextCount(nowMs: number): number {
    this.update({ count: Math.max(this.state.value.count + 1, 1000 * Math.floor(nowMs)) })
    return this.state.value.count
  }

  /** For an entry that no site has been told of: one that was loaded, or written before the map was replicated. */
  firstVersion(timeMs: number): Version {
    return { site: this.site, count: 0, timeMs, seen: { [this.site]: 0 }, birth: 0, hits: 0 }
  }

  keep(key: Buffer, head: EntryHead, value: Buffer): void {
    this.entries.set(key, head, value)
    if (this.state.value.oldestTombstoneMs !== undefined) this.tombstones.remove(key)
  }

  /** Leaves a tombstone if the entry has a version. */
  bury(key: Buffer, state: Tombstone['state'], version: Version | undefined): void {
    this.entries.remove(key)
    if (!version) return
    this.buriedCount++
    const sinceMs = this.shard.nowMs()
    this.tombstones.set(key, { version, state, sinceMs })
    if (this.state.value.oldestTombstoneMs === undefined) this.update({ oldestTombstoneMs: sinceMs })
  }

  /** Puts a change in the outbox. */
  publish(key: Buffer, head: ChangeHead, value: Buffer | undefined): void {
    this.#unsealed.push({ key, head, value })
    this.state.value.counters.messages++
    this.update(head.isBehind ? { hasBehind: true } : {})
  }

  /** Only now is it known which commit a write is in: each piece is one. */
  #seal(out: Pieces): void {
    for (const { key, head, value } of this.#unsealed) {
      writeNetChange(out.next(), key, undefined, wrap(head, value))
      if (head.isBehind) this.behind.set(key, { sequence: this.shard.sealedSequence + out.all.length }, value)
    }
    this.#unsealed = []
  }

  /** For edits that nobody waits for. The shard reports a failure. */
  commitSoon(): void {
    const commit = this.shard.commit()
    if (commit !== this.#unawaited) commit.then(() => this.#afterCommit()).catch(() => undefined)
    this.#unawaited = commit
  }

  /** Resolves once all edits so far are durable. */
  async commit(): Promise<void> {
    await this.shard.commit()
    await this.#afterCommit()
  }

  #afterCommit(): Promise<void> {
    this.shard.checkpointIfDue()
    return this.shard.makeRoom()
  }
}
