import { ABSENT, type Message } from '../../changelog/message.ts'
import type { Commit } from '../../state/commit.ts'
import { writeRecord, writeRecordHeader } from '../../state/committed-records.ts'
import type { Pieces } from '../../state/pieces.ts'
import { REMOVED } from '../../state/record-cache.ts'
import type { Shard } from '../../state/shard.ts'
import type { Slot } from '../../state/slot.ts'
import { viewOf } from '../../support/bytes.ts'
import { type Entry, entryIn } from './entries.ts'
import { LINK_KEY_HEADER_BYTES, TAG } from './format.ts'
import { LARGE_FROM_BYTES } from './large-records.ts'
import { applyPatch } from './patch.ts'

const NOTHING: Buffer = Buffer.alloc(0)

/** Turns a run of a changelog's records back into a shard's records and net changes. */
export class Collector {
  sizeBytes = 0
  readonly #shard: Shard
  readonly #slot: Slot
  readonly #records: Pieces
  /** By key, as latin1. They go in last, since links may still follow. */
  readonly #large = new Map<string, Buffer>()
  #entries: Entry[] = []
  #bytes = NOTHING
  #view = viewOf(NOTHING)

  /** Links apply to the shard's records, so all that was taken must be adopted before more is added. */
  constructor(shard: Shard) {
    this.#shard = shard
    this.#slot = shard.slot()
    this.#records = shard.pieces()
  }

  /** For any record but a summary. */
  add(message: Message): void {
    const { bytes, keyStart, keyEnd, valueStart, valueEnd } = message
    this.sizeBytes += keyEnd - keyStart + valueEnd - valueStart
    const tag = bytes[keyStart]
    if (tag !== TAG.link && tag !== TAG.entry) this.#addRecord(message)
    else if (valueStart === ABSENT) return
    else if (tag === TAG.entry) this.#entries.push(entryIn(message))
    else this.#addLink(bytes.subarray(keyStart + LINK_KEY_HEADER_BYTES, keyEnd), bytes.subarray(valueStart, valueEnd))
  }

  #addRecord({ bytes, keyStart, keyEnd, valueStart, valueEnd }: Message): void {
    if (valueEnd - valueStart >= LARGE_FROM_BYTES) {
      this.#large.set(bytes.toString('latin1', keyStart, keyEnd), bytes.subarray(valueStart, valueEnd))
      return
    }
    if (this.#large.size > 0) this.#large.delete(bytes.toString('latin1', keyStart, keyEnd))
    if (bytes !== this.#bytes) [this.#bytes, this.#view] = [bytes, viewOf(bytes)]
    const out = this.#records.next()
    writeRecordHeader(out, keyEnd - keyStart, valueStart === ABSENT ? REMOVED : valueEnd - valueStart)
    out.range(this.#view, keyStart, keyEnd)
    out.range(this.#view, valueStart, valueEnd)
  }

  #addLink(key: Buffer, patch: Buffer): void {
    const name = key.toString('latin1')
    const held = this.#large.get(name)
    const older = held ?? this.#shard.access(() => this.#slot.get(key))
    const newer = older && applyPatch(older, patch)
    if (!newer) return
    this.#large.set(name, newer)
    if (!held) this.sizeBytes += newer.length
  }

  /** Gives what was added to `use`, after which its buffers are used again. */
  async take(use: (records: Buffer[], entries: Entry[]) => Promise<void>): Promise<void> {
    for (const [name, value] of this.#large) writeRecord(this.#records.next(), Buffer.from(name, 'latin1'), value)
    await use(
      this.#records.all.map((piece) => piece.written()),
      this.#entries,
    )
    this.#records.clear()
    this.#large.clear()
    this.#entries = []
    this.sizeBytes = 0
  }
}

/** The commits from `first` to `last`, with the records spread over them. Only together do they stand for anything. */
export function commitsOf(first: number, last: number, timeMs: number, records: Buffer[], entries: Entry[]): Commit[] {
  const changes = Array.from({ length: last - first + 1 }, (): Buffer[] => [])
  for (const entry of entries) changes[entry.sequence - first].push(entry.changes)
  return changes.map((pieces, i) => ({
    sequence: first + i,
    timeMs,
    changes: Buffer.concat(pieces),
    records: first + i === last && records.length > i + 1 ? Buffer.concat(records.slice(i)) : (records[i] ?? NOTHING),
  }))
}
