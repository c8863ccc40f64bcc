import { SortedKeys } from '../../state/sorted-keys.ts'
import { ByteWriter } from '../../support/bytes.ts'
import { Span } from './page.ts'

/** What a change takes beside its bytes. */
const OVERHEAD_BYTES = 12

/** Adds and deletes of byte strings. Once all are noted, it steps through them in order. A string's last change counts. */
export class Changes {
  sizeBytes = 0
  readonly current = new Span()
  hasCurrent = false
  isAdd = false
  readonly #strings = new SortedKeys()
  readonly #areAdds = new ByteWriter()
  readonly #following = new Span()
  #rank = 0

  note(string: ByteWriter, isAdd: boolean): void {
    this.#strings.add(string.view, 0, string.length)
    this.#areAdds.byte(Number(isAdd))
    this.sizeBytes += OVERHEAD_BYTES + string.length
  }

  next(): void {
    const { count } = this.#strings
    this.hasCurrent = this.#rank < count
    while (this.#rank < count) {
      this.isAdd = this.#areAdds.bytes[this.#place(this.current, this.#rank++)] === 1
      if (this.#rank === count) return
      this.#place(this.#following, this.#rank)
      if (this.current.compare(this.#following) !== 0) return
    }
  }

  /** Puts a span on the string of a rank, and gives that one's number. */
  #place(span: Span, rank: number): number {
    const strings = this.#strings
    const number = strings.indexAt(rank)
    span.bytes = strings.bytes
    span.start = strings.startOf(number)
    span.length = strings.startOf(number + 1) - span.start
    return number
  }
}
