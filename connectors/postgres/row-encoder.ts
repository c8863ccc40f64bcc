import type { ColumnType, TableShape } from '../../src/changelog/columns.ts'
import { JsonReader } from '../../src/changelog/json-reader.ts'
import { LETTER_F, LETTER_N, LETTER_T, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../../src/changelog/json-scanner.ts'
import { writeKeyJson } from '../../src/changelog/key.ts'
import type { NetChange } from '../../src/changelog/net-changes.ts'
import { Name, type Row } from '../../src/changelog/row.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import type { Column } from './catalog.ts'
import { ARRAY, BOOLEAN, NUMBER, OBJECT, STRING } from './column-types.ts'
import { DATED_TYPES, hasUnstorableText, INTEGERS, inputText, JSON_TYPES } from './input-text.ts'
import type { Survey } from './migration.ts'

/** No table has more, so a survey need not go on past it. */
export const MOST_COLUMNS = 1600
/** Few enough to stay in the processor's cache. */
const STAGED_BYTES = 2 ** 15
const NO_FIELD = -1

/** Takes the input texts of rows: one for each column that is not generated, in their order, and row after row. */
export interface Cells {
  /** For UTF-8 with no backslash or control character. */
  addPlain(place: number, view: DataView, start: number, end: number): void
  add(place: number, text: string | null): void
}

/** The kind of a JSON value, by its first byte. */
const KINDS = new Uint8Array(256).fill(NUMBER)
KINDS[QUOTE] = STRING
KINDS[LETTER_T] = KINDS[LETTER_F] = BOOLEAN
KINDS[OPEN_ARRAY] = ARRAY
KINDS[OPEN_OBJECT] = OBJECT
KINDS[LETTER_N] = 0
/** The others may have tabs between their parts. */
const SCALARS = NUMBER | STRING | BOOLEAN

const BACKSLASH = 0x5c
const POINT = 0x2e

function hasBackslash(view: DataView, start: number, end: number): boolean {
  let found = 0
  let at = start
  for (; at + 4 <= end; at += 4) {
    const word = view.getInt32(at, true) ^ 0x5c5c5c5c
    found |= (word - 0x01010101) & ~word & 0x80808080
  }
  for (; at < end; at++) if (view.getUint8(at) === BACKSLASH) return true
  return found !== 0
}

/** Whether there is no fraction, exponent or escape. */
function isPlainInteger(view: DataView, start: number, end: number): boolean {
  for (let at = start; at < end; at++) if (view.getUint8(at) > 0x39 || view.getUint8(at) === POINT) return false
  return true
}

class ColumnEncoder {
  readonly column: Column
  readonly name: Name
  kinds = 0
  /** Where the row in hand has it. */
  field = NO_FIELD
  readonly #declared: ColumnType | undefined
  readonly #isKey: boolean
  readonly #form: 'text' | 'integer' | 'dated' | 'other'

  constructor(column: Column, table: TableShape) {
    const { name, scalar, isArray } = column
    this.column = column
    this.name = new Name(name)
    this.#declared = table.types.get(name)
    this.#isKey = table.key.includes(name)
    if (isArray || scalar === 'bytea' || JSON_TYPES.includes(scalar)) this.#form = 'other'
    else this.#form = INTEGERS.includes(scalar) ? 'integer' : DATED_TYPES.includes(scalar) ? 'dated' : 'text'
  }

  writeTo(cells: Cells, place: number, row: Row): void {
    const { field } = this
    this.field = NO_FIELD
    if (field === NO_FIELD) {
      cells.add(place, null)
      return
    }
    const { bytes, view } = row
    const start = row.valueStart(field)
    const end = row.valueEnd(field)
    const kind = KINDS[bytes[start]]
    const quotes = kind === STRING ? 1 : 0
    if ((kind & SCALARS) !== 0 && this.#isInputText(view, start + quotes, end - quotes))
      cells.addPlain(place, view, start + quotes, end - quotes)
    else cells.add(place, kind === 0 ? null : this.#convert(bytes.toString('utf8', start, end)))
  }

  /** Whether `inputText` would give these very bytes, as it does for most values. */
  #isInputText(view: DataView, start: number, end: number): boolean {
    if (this.#form === 'integer') return isPlainInteger(view, start, end)
    if (this.#form === 'other' || (this.#form === 'dated' && view.getUint8(start) <= 0x30)) return false
    return !hasBackslash(view, start, end)
  }

  #convert(json: string): string | null {
    if (this.#isKey && hasUnstorableText(json)) {
      const cause = 'holds U+0000 or half a surrogate pair, which Postgres cannot store'
      throw new UpsinkError('REJECTED', `the key column ${JSON.stringify(this.column.name)} ${cause}`)
    }
    return inputText(json, this.column, this.#declared)
  }
}

let staged = new ByteWriter(2 * STAGED_BYTES)

/** Turns rows into cells, and notes what they hold. A column that a row lacks is null, and a delete's row is its key. */
export class RowEncoder {
  readonly #table: TableShape
  readonly #reader = new JsonReader()
  readonly #columns: ColumnEncoder[]
  readonly #stored: ColumnEncoder[]
  readonly #byName: Map<string, ColumnEncoder>
  /** The column that each field was in the last row, as it most likely is in the next. */
  readonly #byField: (ColumnEncoder | undefined)[] = []
  readonly #strangers = new Map<string, number>()

  constructor(columns: readonly Column[], table: TableShape) {
    this.#table = table
    this.#columns = columns.map((column) => new ColumnEncoder(column, table))
    this.#stored = this.#columns.filter(({ column }) => !column.isGenerated)
    this.#byName = new Map(this.#columns.map((encoder) => [encoder.column.name, encoder]))
  }

  /** How many cells a row has. */
  get width(): number {
    return this.#stored.length
  }

  /** Encodes the changes from `first` on, until the cells have about `mostBytes`. Gives the first that it left. */
  encode(changes: readonly NetChange[], first: number, cells: Cells, mostBytes: number): number {
    let next = first
    for (let bytes = 0; next < changes.length && bytes < mostBytes; ) {
      // Sorted rows lie far apart. Copied together first, their waits on memory overlap.
      const ends: number[] = []
      for (staged.length = 0; next < changes.length && staged.length + 4 * this.width * ends.length < STAGED_BYTES; ) {
        const change = changes[next++]
        if (change.isDelete) writeKeyJson(this.#table, change.bytes, change.keyStart, change.keyEnd, staged)
        else staged.range(change.view, change.rowStart, change.end)
        ends.push(staged.length)
      }
      for (let i = 0; i < ends.length; i++)
        this.#encodeRow(this.#reader.reset(staged.bytes, i === 0 ? 0 : ends[i - 1], ends[i]).readRow(), cells)
      bytes += staged.length + 4 * this.width * ends.length
      if (staged.bytes.length > 2 * STAGED_BYTES) staged = new ByteWriter(2 * STAGED_BYTES)
    }
    return next
  }

  #encodeRow(row: Row, cells: Cells): void {
    for (let field = 0; field < row.fieldCount; field++) {
      const column = this.#columnOf(row, field)
      const kind = KINDS[row.bytes[row.valueStart(field)]]
      if (column) {
        column.field = field
        column.kinds |= kind
      } else if (this.#strangers.size <= MOST_COLUMNS) {
        const name = row.name(field)
        this.#strangers.set(name, (this.#strangers.get(name) ?? 0) | kind)
      }
    }
    for (let place = 0; place < this.#stored.length; place++) this.#stored[place].writeTo(cells, place, row)
  }

  #columnOf(row: Row, field: number): ColumnEncoder | undefined {
    const likely = this.#byField[field]
    if (
      likely?.name.hash === row.nameHash(field) &&
      likely.name.isSpelledBy(row.view, row.nameStart(field), row.nameEnd(field))
    ) {
      return likely
    }
    this.#byField[field] = this.#byName.get(row.name(field))
    return this.#byField[field]
  }

  /** The columns that it was made with, and those of the rows so far that are not among them. */
  survey(): Survey {
    return new Map([...this.#columns.map(({ column, kinds }) => [column.name, kinds] as const), ...this.#strangers])
  }
}
