import { badData } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'
import { fieldHash } from './json-scanner.ts'
import { FIELD_WIDTH, NAME_END, NAME_HASH, NAME_START, Row, VALUE_END, VALUE_HASH, VALUE_START } from './row.ts'

const WIDEST_ROW = LIMITS.columns * FIELD_WIDTH
const FULL_LENGTH = 2 * WIDEST_ROW
const NAME_BUCKETS = 4096

/** Notes where the fields of one row after another lie. Many rows share an array, which lives as long as they do. */
export class RowTape {
  #facts = new Int32Array(64 * FIELD_WIDTH)
  #first = 0
  #next = 0
  #hash = 0
  /** For each bucket of name hashes, the number of the last row that used it: a cheap test for a repeated name. */
  readonly #lastRowByName = new Int32Array(NAME_BUCKETS)
  #rowNumber = 0

  /** Starts a row, and forgets one that was left unfinished. */
  begin(): void {
    this.#next = this.#first
    this.#hash = 0
    this.#rowNumber = (this.#rowNumber + 1) | 0
  }

  add(
    bytes: Buffer,
    nameStart: number,
    nameEnd: number,
    nameHash: number,
    valueStart: number,
    valueEnd: number,
    valueHash: number,
  ): void {
    if (this.#next === this.#facts.length) this.#moveToNewArray()
    const facts = this.#facts
    const at = this.#next
    facts[at + NAME_START] = nameStart
    facts[at + NAME_END] = nameEnd
    facts[at + NAME_HASH] = nameHash
    facts[at + VALUE_START] = valueStart
    facts[at + VALUE_END] = valueEnd
    facts[at + VALUE_HASH] = valueHash
    const bucket = nameHash & (NAME_BUCKETS - 1)
    if (this.#lastRowByName[bucket] === this.#rowNumber) this.#refuseRepeatedName(bytes)
    this.#lastRowByName[bucket] = this.#rowNumber
    this.#next = at + FIELD_WIDTH
    this.#hash = (this.#hash + fieldHash(nameHash, valueHash)) | 0
  }

  finish(bytes: Buffer, view: DataView, start: number, end: number): Row {
    const first = this.#first
    if (this.#next - first > WIDEST_ROW) throw tooWide()
    this.#first = this.#next
    return new Row(bytes, view, start, end, this.#hash, this.#facts, first, ((this.#next - first) / FIELD_WIDTH) | 0)
  }

  #moveToNewArray(): void {
    if (this.#next - this.#first > WIDEST_ROW) throw tooWide()
    const facts = new Int32Array(Math.min(FULL_LENGTH, 4 * this.#facts.length))
    facts.set(this.#facts.subarray(this.#first))
    this.#facts = facts
    this.#next -= this.#first
    this.#first = 0
  }

  #refuseRepeatedName(bytes: Buffer): void {
    const facts = this.#facts
    const latest = this.#next
    for (let other = this.#first; other < latest; other += FIELD_WIDTH) {
      if (facts[other + NAME_HASH] !== facts[latest + NAME_HASH]) continue
      const [name, otherName] = [latest, other].map((field) =>
        JSON.parse(bytes.toString('utf8', facts[field + NAME_START], facts[field + NAME_END])),
      )
      // Readers disagree on which of two such columns counts, so no choice would be safe.
      if (name === otherName) throw badData(`a row has the column ${JSON.stringify(name)} twice`)
    }
  }
}

function tooWide(): Error {
  return badData(`a row has more columns than the limit of ${LIMITS.columns}`)
}
