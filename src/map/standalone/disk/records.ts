// What a standalone map keeps in its shard (src/state/shard.ts), version 1. A record's key is a byte for its space and
// the entry's encoded key, and its value an envelope (../envelope.ts).
//
//   space  holds                                                 head         value
//   32     an entry, under hot-restart or replication            EntryHead    always
//   33     a replicated key whose entry has gone                 Tombstone    never
//   34     a key's last write that rides the outbox to the store BehindHead   unless it is a delete
//   35     a key that is being written through to the store      {}           never
//
// The document "map" is a `MapState`, with the version; "marks" and "authors" are as `MapDisk` has them.
// Each of a commit's changes has no previous row, and as its row an envelope with a `ChangeHead`. A key may come twice.

import type { Counters } from '../../../materializer/counters.ts'
import type { Shard } from '../../../state/shard.ts'
import type { Slot } from '../../../state/slot.ts'
import { type Envelope, unwrap, wrap } from '../envelope.ts'
import type { Audience } from '../wan/merge.ts'
import type { Version } from '../wan/version.ts'

export const FORMAT_VERSION = 1
export const SPACES = { entries: 32, tombstones: 33, behind: 34, doubts: 35 } as const

export interface MapState {
  readonly version: number
  /** That of this site's last write. */
  count: number
  /** Whether the map has ever sent to another site, or been sent to. */
  isReplicated: boolean
  /** Whether there may be any records of writes that are behind. */
  hasBehind: boolean
  /** When the oldest tombstone was made, if there is any. */
  oldestTombstoneMs?: number | undefined
  /** When every target was last known to be in touch and to have all writes. */
  inTouchAtMs?: number | undefined
  /** When the latest removal was made whose tombstone has gone. */
  forgottenUntilMs?: number | undefined
  /** For the dead letters. */
  readonly counters: Counters
}

/** What an entry keeps over a restart. Its limits are set only where they are its own. */
export interface KeptFacts {
  readonly createdMs: number
  readonly updatedMs: number
  readonly updates: number
  readonly hits: number
  readonly ttlMs?: number | undefined
  readonly maxIdleMs?: number | undefined
}

export interface EntryHead {
  readonly facts: KeptFacts
  /** Undefined if it was written before the map was replicated. */
  readonly version?: Version | undefined
}

export interface Tombstone {
  readonly version: Version
  readonly state: 'removed' | 'dropped'
  readonly sinceMs: number
}

export interface BehindHead {
  /** The commit that has the write. */
  readonly sequence: number
}

export interface ChangeHead {
  /** Whether it is for the map store. */
  readonly isBehind: boolean
  readonly audience: Audience
  readonly version?: Version | undefined
}

export interface KeyedRecord<Head> extends Envelope<Head> {
  readonly key: Buffer
}

/** One space of records. Edits go into the shard's open commit. */
export class Records<Head extends object> {
  readonly #shard: Shard
  readonly #slot: Slot
  readonly #space: Buffer

  constructor(shard: Shard, space: number) {
    this.#shard = shard
    this.#slot = shard.slot()
    this.#space = Buffer.of(space)
  }

  get(key: Buffer): Envelope<Head> | undefined {
    const stored = this.#shard.access(() => this.#slot.get(Buffer.concat([this.#space, key])))
    return stored && unwrap(stored)
  }

  set(key: Buffer, head: Head, value?: Buffer): void {
    this.#shard.access(() => this.#slot.set(Buffer.concat([this.#space, key]), wrap(head, value)))
  }

  remove(key: Buffer): void {
    this.#shard.access(() => this.#slot.set(Buffer.concat([this.#space, key]), undefined))
  }

  /** The records that exist now, in key order, and durable. Those that are not `kept` are removed instead. */
  async *pages(isKept: (record: KeyedRecord<Head>) => boolean = () => true): AsyncIterable<KeyedRecord<Head>[]> {
    const slot = this.#shard.slot()
    const page: KeyedRecord<Head>[] = []
    const visit = (): void => {
      const record = { key: Buffer.from(slot.key.written().subarray(1)), ...unwrap<Head>(slot.value()) }
      if (isKept(record)) page.push(record)
      else slot.remove()
    }
    const range = { gte: this.#space, lt: Buffer.of(this.#space[0] + 1) }
    for await (const _ of this.#shard.visit(range, slot, visit)) yield page.splice(0)
  }

  /** Removes the records that are not `kept`, and gives how many are left. */
  async sweep(isKept: (record: KeyedRecord<Head>) => boolean): Promise<number> {
    let left = 0
    for await (const page of this.pages(isKept)) left += page.length
    return left
  }
}
