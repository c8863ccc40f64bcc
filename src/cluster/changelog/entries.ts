import type { Message } from '../../changelog/message.ts'
import type { Commit } from '../../state/commit.ts'
import { entryKey, type Summary } from './format.ts'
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
    const stamp = Buffer.allocUnsafe(16)
    stamp.writeDoubleLE(sequence, 0)
    stamp.writeDoubleLE(timeMs, 8)
    const records: ChangelogRecord[] = []
    for (let at = 0; at < changes.length; at += this.#pieceBytes)
      records.push([entryKey(this.#to++), changes.subarray(at, at + this.#pieceBytes), [['commit', stamp]]])
    if (this.#landmarks.length === MOST_LANDMARKS) this.#landmarks = this.#landmarks.filter((_, i) => i % 2 === 1)
    this.#landmarks.push({ sequence, to: this.#to })
    return records
  }
}

/** Some of one commit's net changes. */
export type Entry = Omit<Commit, 'records'>

export function entryIn(message: Message): Entry {
  const stamp = message.headers()[0][1] as Buffer
  const changes = message.bytes.subarray(message.valueStart, message.valueEnd)
  return { sequence: stamp.readDoubleLE(0), timeMs: stamp.readDoubleLE(8), changes }
}
