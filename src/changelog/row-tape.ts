import { badData } from '../support/errors.ts'
import { LIMITS } from '../support/limits.ts'
import { FieldIndex } from './field-index.ts'
import { fieldHash } from './json-scanner.ts'
import { FIELD_WIDTH, NAME_END, NAME_HASH, NAME_START, Row, VALUE_END, VALUE_HASH, VALUE_START } from './row.ts'

const WIDEST_ROW = LIMITS.columns * FIELD_WIDTH
/** Small plain arrays die young and cheaply, while typed ones cost fresh pages and bring on full collections. */
const BLANK = zeros(256 * FIELD_WIDTH)

/** Notes one field at a place of a tape's facts, and gives what it adds to the row's hash. */
export function noteField(
  facts: number[],
  at: number,
  nameStart: number,
  nameEnd: number,
  nameHash: number,
  valueStart: number,
  valueEnd: number,
  valueHash: number,
): number {
  facts[at + NAME_START] = nameStart
  facts[at + NAME_END] = nameEnd
  facts[at + NAME_HASH] = nameHash
  facts[at + VALUE_START] = valueStart
  facts[at + VALUE_END] = valueEnd
  facts[at + VALUE_HASH] = valueHash
  return fieldHash(nameHash, valueHash)
}

/**
 * Notes where the fields of one row after another lie. Many rows share an array, which lives as long as they do.
 * A caller in a hurry may keep `next` and `hash` in variables of its own, and store them before each call here.
 */
export class RowTape {
  facts = BLANK.slice(0, 16 * FIELD_WIDTH)
  /** Where the current row's first field and its next one go. */
  first = 0
  next = 0
  hash = 0

  /** Starts a row, and forgets one that was left unfinished. */
  begin(): void {
    this.next = this.first
    this.hash = 0
  }

  /** Starts a row whose fields the caller notes itself, with room for this many. Gives where the first goes. */
  beginWith(fieldCount: number): number {
    this.begin()
    if (this.first + fieldCount * FIELD_WIDTH > this.facts.length) this.moveToNewArray(fieldCount * FIELD_WIDTH)
    return this.first
  }

  add(
    nameStart: number,
    nameEnd: number,
    nameHash: number,
    valueStart: number,
    valueEnd: number,
    valueHash: number,
  ): void {
    if (this.next === this.facts.length) this.moveToNewArray()
    const added = noteField(this.facts, this.next, nameStart, nameEnd, nameHash, valueStart, valueEnd, valueHash)
    this.hash = (this.hash + added) | 0
    this.next += FIELD_WIDTH
  }

  finish(bytes: Buffer, view: DataView, start: number, end: number): Row {
    const { first, next } = this
    if (next - first > WIDEST_ROW) throw tooWide()
    this.first = next
    return new Row(bytes, view, start, end, this.hash, this.facts, first, ((next - first) / FIELD_WIDTH) | 0)
  }

  /** For when `next` has reached the end of `facts`. */
  moveToNewArray(leastLength = 2 * (this.next - this.first)): void {
    if (this.next - this.first > WIDEST_ROW) throw tooWide()
    const started = this.next - this.first
    const facts = leastLength > BLANK.length ? zeros(leastLength) : BLANK.slice()
    for (let i = 0; i < started; i++) facts[i] = this.facts[this.first + i]
    this.facts = facts
    this.next -= this.first
    this.first = 0
  }
}

const index = new FieldIndex()

/** Readers disagree on which of two columns of one name counts, so no choice would be safe. */
export function refuseRepeatedNames(row: Row): void {
  index.of(row)
  for (let field = 0; field < row.fieldCount; field++) {
    if (index.find(row, field) !== field) throw badData(`a row has the column ${JSON.stringify(row.name(field))} twice`)
  }
}

/** With no holes, which V8 would check for at each read. */
function zeros(length: number): number[] {
  const array: number[] = []
  while (array.length < length) array.push(0)
  return array
}

function tooWide(): Error {
  return badData(`a row has more columns than the limit of ${LIMITS.columns}`)
}
