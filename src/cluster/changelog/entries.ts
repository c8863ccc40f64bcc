import type { Commit } from '../../state/commit.ts'
import { ENTRY_HEADER_BYTES, entryKey, type Summary } from './format.ts'
import type { ChangelogRecord } from './large-records.ts'

/** With more, every second one is dropped, which only keeps some entries for longer. */
const MOST_LANDMARKS = 1024
/** Keeps the transaction after a long outage of a destination from being huge. */
const MOST_TOMBSTONES = 10_000

/** Numbers the entries that carry commits' net changes, and takes back those that no destination needs. */
export class Entries {
  readonly #pieceBytes: number
  #from: number
  #to: number
  /** The entries before `to` are of the commits up to `sequence`. */
  #landmarks: { readonly sequence: number; readonly to: number }[]
  #deadBefore: number

  constructor({ entries: [from, to], sequence }: Summary, pieceBytes: number) {
    this.#pieceBytes = pieceBytes
    this.#from = from
    this.#to = to
    this.#deadBefore = from
    this.#landmarks = [{ sequence, to }]
  }

  get range(): Summary['entries'] {
    return [this.#from, this.#to]
  }

  tombstonesUpTo(floor: number): ChangelogRecord[] {
    const passed = this.#landmarks.findLastIndex(({ sequence }) => sequence <= floor)
    this.#deadBefore = this.#landmarks.splice(0, passed + 1).at(-1)?.to ?? this.#deadBefore
    const length = Math.min(MOST_TOMBSTONES, this.#deadBefore - this.#from)
    return Array.from({ length }, () => [entryKey(this.#from++), undefined])
  }

  recordsOf({ sequence, timeMs, changes }: Commit): ChangelogRecord[] {
    if (changes.length === 0) return []
    const header = Buffer.allocUnsafe(ENTRY_HEADER_BYTES)
    header.writeDoubleLE(sequence, 0)
    header.writeDoubleLE(timeMs, 8)
    const records: ChangelogRecord[] = []
    for (let at = 0; at < changes.length; at += this.#pieceBytes)
      records.push([entryKey(this.#to++), Buffer.concat([header, changes.subarray(at, at + this.#pieceBytes)])])
    if (this.#landmarks.length === MOST_LANDMARKS) this.#landmarks = this.#landmarks.filter((_, i) => i % 2 === 1)
    this.#landmarks.push({ sequence, to: this.#to })
    return records
  }
}

/** What an entry's value holds: some of one commit's net changes. */
export function parseEntry(value: Buffer): Omit<Commit, 'records'> {
  return { sequence: value.readDoubleLE(0), timeMs: value.readDoubleLE(8), changes: value.subarray(ENTRY_HEADER_BYTES) }
}
