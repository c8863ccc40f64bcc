import type { Histories } from '../../strategies/histories.ts'
import { NO_TTL, writeNetChangeHeader } from '../changelog/net-changes.ts'
import { ByteWriter, equalBytes } from '../support/bytes.ts'
import { rowEnd, rowStart } from './row-entry.ts'

/** Remembers what each key showed before the open commit first changed it, and at the seal says what changed in all. */
export class NetChangeRecorder {
  /** Turn it on only while no commit is open. Recording costs a copy of each row, so it is off when nobody listens. */
  isOn = false
  readonly #histories: Histories
  /** For each key: i32 key length, i32 row length, key, row. */
  readonly #before = new ByteWriter()
  #lastNoteAt = -1
  readonly #ttlMsByKey = new Map<string, number>()

  constructor(histories: Histories) {
    this.#histories = histories
  }

  /** Call it with a history open, before anything that may change it; and `afterChange` after. */
  beforeChange(): void {
    const { head } = this.#histories
    if (!this.isOn || head.isChanged) return
    const out = this.#before
    this.#lastNoteAt = out.length
    const newest = this.#histories.newest()
    const start = newest ? rowStart(newest.view, newest.at) : 0
    const end = newest ? rowEnd(newest.view, newest.at) : 0
    out.int32(head.key.length - 1)
    out.int32(end - start)
    out.range(head.key.view, 1, head.key.length)
    if (newest) out.range(newest.view, start, end)
  }

  afterChange(): void {
    // The head's mark is all that keeps a key from being noted twice, so a note without one must go.
    if (this.#lastNoteAt >= 0 && !this.#histories.head.isChanged) this.#before.length = this.#lastNoteAt
    this.#lastNoteAt = -1
  }

  /** Gives the open key's net change the time-to-live of the message that last changed what it shows. */
  setTtl(ttlMs: number): void {
    if (!this.isOn) return
    const { key } = this.#histories.head
    this.#ttlMsByKey.set(key.bytes.toString('latin1', 1, key.length), ttlMs)
  }

  drainTo(out: ByteWriter): void {
    const { view, bytes, length } = this.#before
    for (let at = 0; at < length; ) {
      const keyStart = at + 8
      const keyEnd = keyStart + view.getInt32(at, true)
      const previousBytes = view.getInt32(at + 4, true)
      at = keyEnd + previousBytes
      this.#histories.open(view, keyStart, keyEnd)
      const newest = this.#histories.newest()
      const start = newest ? rowStart(newest.view, newest.at) : 0
      const rowBytes = newest ? rowEnd(newest.view, newest.at) - start : 0
      if (rowBytes === previousBytes && (!newest || equalBytes(view, keyEnd, newest.view, start, rowBytes))) continue
      const ttlMs =
        this.#ttlMsByKey.size > 0 ? this.#ttlMsByKey.get(bytes.toString('latin1', keyStart, keyEnd)) : NO_TTL
      writeNetChangeHeader(out, keyEnd - keyStart, previousBytes, rowBytes, ttlMs ?? NO_TTL)
      out.range(view, keyStart, at)
      if (newest) out.range(newest.view, start, start + rowBytes)
    }
    this.#before.length = 0
    this.#ttlMsByKey.clear()
  }
}
