// How a fed map stays true.
//
// A row in the store is always the table's row as of the last durable commit, since each commit is applied here before
// any read can see it. The store may lack any row, so its silence means nothing. The indexes, once warm, have every row.
//
// Two things bring rows from the state, and both take time, in which a commit can overtake them: a read that missed,
// and the scan that warms the indexes. Each notes the keys that commits touch meanwhile, and leaves those alone.
//
// When shards come or go, the mirror is thrown away whole, with all that it had under way, and a new one is made.

import type { Logger } from 'pino'
import type { TableShape } from '../../changelog/columns.ts'
import type { NetChange } from '../../changelog/net-changes.ts'
import type { TableRow } from '../../outbox/host.ts'
import { messageOf } from '../../support/errors.ts'
import type { MapConfig } from '../config/schema.ts'
import type { FeedCommit, TableFeed } from '../feed.ts'
import { Indexes } from '../indexes/indexes.ts'
import { wholeKey } from '../indexes/value-index.ts'
import { idOf } from '../keys.ts'
import { type QueryContext, type Subject, subjectOf } from '../query/attribute.ts'
import type { EntryStore } from '../store/entry-store.ts'
import type { MemoryShare } from './memory-share.ts'

const OVERTAKEN_ID_BYTES = 64
/** A larger commit is part of a backlog. */
const MOST_LIVE_BYTES = 2 ** 18

export interface MirrorHost {
  readonly config: MapConfig
  readonly feed: TableFeed
  readonly store: EntryStore
  readonly memory: MemoryShare
  readonly log: Logger
  context(): QueryContext
}

/** One side of a change. Its key is cut out only for an attribute that needs it. */
class ChangeSide implements Subject {
  readonly #change: NetChange
  readonly bytes: Buffer
  readonly start: number
  readonly end: number

  constructor(change: NetChange, start: number, end: number) {
    this.#change = change
    this.bytes = change.bytes
    this.start = start
    this.end = end
  }

  get key(): Buffer {
    return this.#change.key
  }
}

function sideOf(change: NetChange, start: number, end: number): Subject | undefined {
  return start === end ? undefined : new ChangeSide(change, start, end)
}

/** Whether its rows are mostly replaced before anyone reads them. There must be changes. */
export function isOfBacklog({ changes }: FeedCommit): boolean {
  return changes[changes.length - 1].end - changes[0].keyStart > MOST_LIVE_BYTES
}

/** With these, users expect to see each row come into memory, and go. */
export function asksForEveryRow(config: MapConfig): boolean {
  const limits = [config['max-size']['max-size'], config['time-to-live-seconds'], config['max-idle-seconds']]
  return config['hot-restart'].enabled || limits.some((limit) => limit > 0)
}

/** What is in memory of one set of shards. */
export class Mirror {
  readonly #host: MirrorHost
  /** The reads under way that no commit has overtaken. */
  readonly #fetches = new Map<string, object>()
  #wantsIndexes: boolean
  #indexes: Indexes | undefined
  #indexedShape: TableShape | undefined
  /** While the scan runs: the keys ahead of it that commits have touched, and how far it is. */
  #overtaken: Set<string> | undefined
  #scannedId = ''
  /** A large commit comes in parts, which share its time. The last may be small. */
  #backlogTimeMs: number | undefined
  #isDiscarded = false
  /** Never rejects. */
  readonly warmed: Promise<void>

  constructor(host: MirrorHost) {
    this.#host = host
    this.#wantsIndexes = Object.keys(host.config.indexes).length > 0
    this.warmed = this.#warmUp().catch((error: unknown) => {
      // Queries then scan, so they meet the same error, and report it.
      if (!this.#isDiscarded) host.log.debug(`The map could not read its table: ${messageOf(error)}`)
      this.#dropIndexes()
    })
  }

  get indexBytes(): number {
    return (this.#indexes?.sizeBytes ?? 0) + OVERTAKEN_ID_BYTES * (this.#overtaken?.size ?? 0)
  }

  /** False once a change of column types has made the indexes wrong. */
  get suitsShape(): boolean {
    if (!this.#indexes) return true
    const context = this.#host.context()
    if (context.shape !== this.#indexedShape && this.#indexes.suits(context)) this.#indexedShape = context.shape
    return context.shape === this.#indexedShape
  }

  /** They are whole once `warmed`. Undefined if there are none, or no more. */
  get indexes(): Indexes | undefined {
    if (this.#indexes || !this.#wantsIndexes) return this.#indexes
    const context = this.#host.context()
    this.#indexes = new Indexes(this.#host.config.indexes, context)
    this.#indexedShape = context.shape
    return this.#indexes
  }

  /** There must be changes. */
  apply(commit: FeedCommit): void {
    const { changes, timeMs } = commit
    const { config, store, memory } = this.#host
    const { indexes } = this
    if (isOfBacklog(commit)) this.#backlogTimeMs = timeMs
    const unreadLimitBytes = timeMs !== this.#backlogTimeMs || asksForEveryRow(config) ? memory.unreadLimitBytes : 0
    // Making an id costs nearly as much as indexing.
    const needsIds = unreadLimitBytes > 0 || store.sizeBytes > 0 || this.#fetches.size > 0
    for (const change of changes) {
      const { bytes, previousStart, rowStart, end } = change
      const before = this.#overtakesScan(change) ? undefined : sideOf(change, previousStart, rowStart)
      indexes?.update(change, before, sideOf(change, rowStart, end))
      if (!needsIds) continue
      const id = idOf(bytes, change.keyStart, change.keyEnd)
      if (this.#fetches.size > 0) this.#fetches.delete(id)
      if (change.isDelete) store.remove(id)
      else if (store.sizeBytes < unreadLimitBytes || store.peek(id)) store.put(id, bytes, undefined, rowStart, end)
    }
    this.#afterGrowth()
  }

  /** Reads a row from the state, and keeps it if it is still current and its shard is here. */
  async fetch(key: Buffer): Promise<Buffer | undefined> {
    const { feed, store, memory } = this.#host
    const id = idOf(key)
    if (!feed.local.covers(key)) return feed.get(key)
    const ticket = this.#fetches.get(id) ?? {}
    this.#fetches.set(id, ticket)
    try {
      const row = await feed.get(key)
      if (row && this.#fetches.get(id) === ticket && !this.#isDiscarded && feed.local.covers(key) && !store.peek(id)) {
        store.put(id, row)
        memory.settle()
      }
      return row
    } finally {
      if (this.#fetches.get(id) === ticket) this.#fetches.delete(id)
    }
  }

  discard(): void {
    this.#isDiscarded = true
    this.#dropIndexes()
  }

  async #warmUp(): Promise<void> {
    const { feed, config, store, memory } = this.#host
    const wantsRows = (): boolean => config['hot-restart'].enabled && store.sizeBytes < memory.unreadLimitBytes
    if (!this.#wantsIndexes && !config['hot-restart'].enabled) return
    const overtaken = new Set<string>()
    this.#overtaken = overtaken
    try {
      const pages = feed.local.pages()
      if ((await feed.local.size()) === 0) return
      for await (const rows of pages) {
        if (this.#isDiscarded || !(this.#wantsIndexes || wantsRows())) return
        this.#take(rows, overtaken)
      }
    } finally {
      this.#overtaken = undefined
    }
  }

  #take(rows: readonly TableRow[], overtaken: Set<string>): void {
    const { config, store, memory } = this.#host
    const { indexes } = this
    const limitBytes = config['hot-restart'].enabled ? memory.unreadLimitBytes : 0
    for (const { key, row } of rows) {
      if (overtaken.size > 0 && overtaken.delete(idOf(key))) continue
      indexes?.update(wholeKey(key), undefined, subjectOf(key, row))
      if (store.sizeBytes < limitBytes && !store.peek(idOf(key))) store.put(idOf(key), row)
    }
    if (rows.length > 0) this.#scannedId = idOf(rows[rows.length - 1].key)
    this.#afterGrowth()
  }

  /** Notes the first change of a key that the scan has yet to reach. The indexes hold nothing of such a key. */
  #overtakesScan({ bytes, keyStart, keyEnd }: NetChange): boolean {
    if (!this.#overtaken) return false
    const id = idOf(bytes, keyStart, keyEnd)
    if (id <= this.#scannedId || this.#overtaken.has(id)) return false
    this.#overtaken.add(id)
    return true
  }

  #afterGrowth(): void {
    const { memory, log } = this.#host
    if (!memory.hasRoomForIndexes) this.#indexes?.settle()
    if (this.#indexes && !memory.hasRoomForIndexes) {
      this.#dropIndexes()
      log.warn(
        "The map's indexes do not fit in memory, so its queries scan the table. Raise state.memory, and restart.",
      )
    }
    memory.settle()
  }

  #dropIndexes(): void {
    this.#wantsIndexes = false
    this.#indexes = undefined
  }
}
