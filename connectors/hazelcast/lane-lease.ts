// Each lane of each shard has a record in the notes map, under "lane/SHARD/LANE". It is JSON, version 1:
//
//   v           1
//   fence       rises with each connection, and writer is that connection's random id
//   isWriting   whether requests of that writer may be on their way
//   mark        the outbox's, as of the last whole batch
//   doubted     earlier writers that were replaced while they wrote; each has a tripwire
//   unbackedOn  the members there were when some write was acknowledged with no backup

import { randomUUID } from 'node:crypto'
import { Stopwatch } from '../../src/coordination/session-lease.ts'
import { systemClock } from '../../src/support/clock.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { stringData, textOf } from './data.ts'
import type { Data } from './library.ts'
import type { RawMap } from './link.ts'

const VERSION = 1
/** How long a writer may send after it has found the record to be still its own. */
const LEASE_MS = 1000
/** What a request that was sent in time may take to arrive. */
const FLIGHT_MS = 500

export interface LaneRecord {
  readonly v: number
  readonly fence: number
  readonly writer: string
  readonly isWriting: boolean
  readonly mark?: string | undefined
  readonly doubted: readonly string[]
  readonly unbackedOn: readonly string[]
}

const recordData = (record: LaneRecord): Data => stringData(JSON.stringify(record))

function parseRecord(data: Data): LaneRecord {
  let record: Partial<LaneRecord> | null = null
  try {
    record = JSON.parse(textOf(data))
  } catch {}
  if (record?.v === VERSION) return record as LaneRecord
  throw new UpsinkError('DESTINATION', `it holds notes that this release cannot read: ${textOf(data).slice(0, 200)}`)
}

/**
 * The right to write one lane of a map. Hazelcast's bulk write takes no condition, so no member can refuse a stale
 * writer. Instead a writer sends only while its lease runs, by its own clock, and whoever replaces it in mid-batch
 * first waits that lease out.
 */
export class LaneLease {
  /** What the record was before this writer took it. */
  readonly found: LaneRecord | undefined
  readonly #notes: RawMap
  readonly #key: Data
  #record: LaneRecord
  #sinceRenewal: Stopwatch | undefined

  private constructor(notes: RawMap, key: Data, record: LaneRecord, found: LaneRecord | undefined) {
    this.#notes = notes
    this.#key = key
    this.#record = record
    this.found = found
  }

  /** `hasPredecessor` says that there was a writer, for the case that its record was lost. */
  static async take(notes: RawMap, lane: string, hasPredecessor: boolean, signal: AbortSignal): Promise<LaneLease> {
    const key = stringData(`lane/${lane}`)
    for (;;) {
      signal.throwIfAborted()
      const held = await notes.get(key)
      const found = held ? parseRecord(held) : undefined
      // isWriting stays set until the wait is over, in case this writer too is replaced before then.
      const before = found ?? { v: VERSION, fence: 0, isWriting: hasPredecessor, doubted: [], unbackedOn: [] }
      const record = { ...before, fence: before.fence + 1, writer: randomUUID() }
      const data = recordData(record)
      if (held ? !(await notes.replaceIfSame(key, held, data)) : await notes.putIfAbsent(key, data)) continue
      if (record.isWriting) await systemClock.sleep(LEASE_MS + FLIGHT_MS, signal)
      return new LaneLease(notes, key, record, found)
    }
  }

  get record(): LaneRecord {
    return this.#record
  }

  /** Whether a request may be sent now, in this very turn of the event loop. */
  get isRunning(): boolean {
    return (this.#sinceRenewal?.elapsedMs ?? LEASE_MS) < LEASE_MS
  }

  /** Starts the lease, or extends one that is half over. */
  async renew(): Promise<void> {
    if ((this.#sinceRenewal?.elapsedMs ?? LEASE_MS) < LEASE_MS / 2) return
    const sinceSent = new Stopwatch()
    await this.#replace({ ...this.#record, isWriting: true })
    this.#sinceRenewal = sinceSent
  }

  /** For when every request has been answered. */
  async rest(changes: Partial<Pick<LaneRecord, 'mark' | 'doubted' | 'unbackedOn'>>): Promise<void> {
    this.#sinceRenewal = undefined
    await this.#replace({ ...this.#record, ...changes, isWriting: false })
  }

  async #replace(record: LaneRecord): Promise<void> {
    if (await this.#notes.replaceIfSame(this.#key, recordData(this.#record), recordData(record))) {
      this.#record = record
      return
    }
    const held = await this.#notes.get(this.#key)
    if (held && parseRecord(held).fence > record.fence)
      throw new UpsinkError('CONFLICT', 'Another upsink has taken over the Hazelcast map; a map takes one writer.')
    throw new Error('Hazelcast has lost the note of what was written')
  }
}
