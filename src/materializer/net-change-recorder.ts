import type { Histories } from '../../strategies/histories.ts'
import { NO_TTL, writeNetChangeHeader } from '../changelog/net-changes.ts'
import type { Pieces } from '../state/pieces.ts'
import type { Shard } from '../state/shard.ts'
import { type ByteWriter, copyBytes, equalBytes } from '../support/bytes.ts'
import { rowEnd, rowStart } from './row-entry.ts'

const NOTE_HEADER_BYTES = 12
const hashes = new Int32Array(64)

/** Remembers what each key showed before the open commit first changed it, and at the seal says what changed in all. */
export class NetChangeRecorder {
  /** Turn it on only while no commit is open. Recording costs a copy of each row, so it is off when nobody listens. */
  isOn = false
  readonly #histories: Histories
  readonly #shard: Shard
  /** For each key: i32 its hash, i32 its length, i32 the row's length, the key with its space, the row. */
  readonly #before: Pieces
  #lastNoteIn: ByteWriter | undefined
  #lastNoteAt = 0
  readonly #ttlMsByKey = new Map<string, number>()

  constructor(shard: Shard, histories: Histories) {
    this.#shard = shard
    this.#histories = histories
    this.#before = shard.pieces()
  }

  /** Call it with a history open, before anything that may change it; and `afterChange` after. */
  beforeChange(): void {
    const { head } = this.#histories
    if (!this.isOn || head.isChanged) return
    const out = this.#before.next()
    const newest = this.#histories.newest()
    const start = newest ? rowStart(newest.view, newest.at) : 0
    const rowBytes = newest ? rowEnd(newest.view, newest.at) - start : 0
    const at = out.reserve(NOTE_HEADER_BYTES + head.key.length + rowBytes)
    this.#lastNoteIn = out
    this.#lastNoteAt = at
    const { view } = out
    view.setInt32(at, head.keyHash, true)
    view.setInt32(at + 4, head.key.length, true)
    view.setInt32(at + 8, rowBytes, true)
    copyBytes(head.key.view, 0, head.key.length, view, at + NOTE_HEADER_BYTES)
    if (newest) copyBytes(newest.view, start, rowBytes, view, at + NOTE_HEADER_BYTES + head.key.length)
  }

  afterChange(): void {
    if (this.#lastNoteIn === undefined) return
    // The head's mark is all that keeps a key from being noted twice, so a note without one must go.
    if (!this.#histories.head.isChanged) this.#lastNoteIn.length = this.#lastNoteAt
    this.#lastNoteIn = undefined
  }

  /** Gives the open key's net change the time-to-live of the message that last changed what it shows. */
  setTtl(ttlMs: number): void {
    if (!this.isOn) return
    const { key } = this.#histories.head
    this.#ttlMsByKey.set(key.bytes.toString('latin1', 1, key.length), ttlMs)
  }

  drainTo(out: Pieces): void {
    for (const notes of this.#before.all) {
      for (let at = 0; at < notes.length; ) {
        let count = 0
        for (let ahead = at; ahead < notes.length && count < hashes.length; ahead = noteAfter(notes.view, ahead)) {
          hashes[count++] = notes.view.getInt32(ahead, true)
        }
        this.#shard.warmUp(hashes, count)
        for (; count > 0; count--, at = noteAfter(notes.view, at)) this.#writeChange(notes, at, out)
      }
    }
    this.#before.clear()
    this.#ttlMsByKey.clear()
  }

  #writeChange({ view, bytes }: ByteWriter, at: number, pieces: Pieces): void {
    const spaceAt = at + NOTE_HEADER_BYTES
    const keyEnd = spaceAt + view.getInt32(at + 4, true)
    const previousBytes = view.getInt32(at + 8, true)
    this.#histories.head.openHashed(view, spaceAt, keyEnd, view.getInt32(at, true))
    const newest = this.#histories.newest()
    const start = newest ? rowStart(newest.view, newest.at) : 0
    const rowBytes = newest ? rowEnd(newest.view, newest.at) - start : 0
    if (rowBytes === previousBytes && (!newest || equalBytes(view, keyEnd, newest.view, start, rowBytes))) return
    const ttlMs =
      this.#ttlMsByKey.size > 0 ? this.#ttlMsByKey.get(bytes.toString('latin1', spaceAt + 1, keyEnd)) : NO_TTL
    const out = pieces.next()
    writeNetChangeHeader(out, keyEnd - spaceAt - 1, previousBytes, rowBytes, ttlMs ?? NO_TTL)
    out.range(view, spaceAt + 1, keyEnd + previousBytes)
    if (newest) out.range(newest.view, start, start + rowBytes)
  }
}

function noteAfter(view: DataView, at: number): number {
  return at + NOTE_HEADER_BYTES + view.getInt32(at + 4, true) + view.getInt32(at + 8, true)
}
