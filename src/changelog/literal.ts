/**
 * Some JSON text, prepared so that testing for it in a buffer takes a few wide reads. Eight bytes at a time are
 * compared as doubles, which is exact: valid UTF-8 with no zero byte spells neither a NaN nor a zero.
 */
export class Literal {
  readonly length: number
  /** The text's first and last units, of the widest size up to four bytes that fits it; they may overlap. */
  readonly #head: number
  readonly #tail: number
  /** The four bytes after the head, which are all that most names have besides; and the rest, from its end back. */
  readonly #second: number
  readonly #doubles: number[] = []

  constructor(view: DataView, start = 0, end = view.byteLength) {
    const length = end - start
    this.length = length
    this.#head = length >= 4 ? view.getInt32(start, true) : view.getUint8(start)
    this.#tail = length >= 4 ? view.getInt32(end - 4, true) : length >= 2 ? view.getUint16(end - 2, true) : 0
    this.#second = length > 8 ? view.getInt32(start + 4, true) : 0
    for (let until = end - 4; until > start + 8; until -= 8) this.#doubles.push(view.getFloat64(until - 8, true))
  }

  /** Whether the text starts at `at`, and ends no later than `end`. */
  isAt(view: DataView, at: number, end: number): boolean {
    const { length } = this
    const last = at + length
    if (last > end) return false
    if (length < 4)
      return view.getUint8(at) === this.#head && (length < 2 || view.getUint16(last - 2, true) === this.#tail)
    if (view.getInt32(at, true) !== this.#head || view.getInt32(last - 4, true) !== this.#tail) return false
    if (length <= 8) return true
    if (view.getInt32(at + 4, true) !== this.#second) return false
    if (length <= 12) return true
    const doubles = this.#doubles
    for (let i = 0; i < doubles.length; i++) if (view.getFloat64(last - 12 - 8 * i, true) !== doubles[i]) return false
    return true
  }
}
