// Rows go to Postgres column by column, each column as one text[] in the binary wire format, which needs no escaping.
// Numbers are big-endian:
//
//   i32 dimensions = 1 | i32 flags = 0 | i32 item type = 25 | i32 items | i32 first index = 1 | item...
//   item: i32 length, or -1 for null | UTF-8

import type { ColumnType, TableShape } from '../../src/changelog/columns.ts'
import { JsonReader } from '../../src/changelog/json-reader.ts'
import { LETTER_F, LETTER_N, LETTER_T, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../../src/changelog/json-scanner.ts'
import { Name, type Row } from '../../src/changelog/row.ts'
import { ByteWriter, copyBytes } from '../../src/support/bytes.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import type { Column } from './catalog.ts'
import { ARRAY, BOOLEAN, NUMBER, OBJECT, STRING } from './column-types.ts'
import { copyText } from './copy-text.ts'
import { DATED_TYPES, hasUnstorableText, INTEGERS, inputText, JSON_TYPES } from './input-text.ts'
import type { Survey } from './migration.ts'

const HEADER_BYTES = 20
const TEXT_TYPE = 25
/** No table has more, so a survey need not go on past it. */
const MOST_COLUMNS = 1600

/** The kind of a JSON value, by its first byte. */
const KINDS = new Uint8Array(256).fill(NUMBER)
KINDS[QUOTE] = STRING
KINDS[LETTER_T] = KINDS[LETTER_F] = BOOLEAN
KINDS[OPEN_ARRAY] = ARRAY
KINDS[OPEN_OBJECT] = OBJECT
KINDS[LETTER_N] = 0

const BACKSLASH = 0x5c
const POINT = 0x2e

/** Buffers that statements have used, for all tables: new ones for each would pile up until a full collection. */
const spareBuffers: ByteWriter[] = []
const MOST_SPARE_BYTES = 12 * 2 ** 20
let spareBytes = 0

function takeBuffer(): ByteWriter {
  const spare = spareBuffers.pop()
  spareBytes -= spare?.bytes.length ?? 0
  return spare ?? new ByteWriter()
}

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

class ColumnArray {
  readonly column: Column
  readonly name: Name
  readonly out = takeBuffer()
  count = 0
  kinds = 0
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
    this.out.length = 0
    this.out.reserve(HEADER_BYTES)
  }

  add({ bytes, view }: Row, start: number, end: number): void {
    const kind = KINDS[bytes[start]]
    this.kinds |= kind
    const quotes = kind === STRING ? 1 : 0
    if (kind === 0) this.addText(null)
    else if (this.#isInputText(view, start + quotes, end - quotes)) {
      const length = end - start - 2 * quotes
      const at = this.out.reserve(4 + length)
      this.out.view.setInt32(at, length)
      copyBytes(view, start + quotes, length, this.out.view, at + 4)
      this.count++
    } else this.#convert(bytes.toString('utf8', start, end))
  }

  /** Whether `inputText` would give these very bytes, as it does for most values. */
  #isInputText(view: DataView, start: number, end: number): boolean {
    if (this.#form === 'integer') return isPlainInteger(view, start, end)
    if (this.#form === 'other' || (this.#form === 'dated' && view.getUint8(start) <= 0x30)) return false
    return !hasBackslash(view, start, end)
  }

  #convert(json: string): void {
    if (this.#isKey && hasUnstorableText(json)) {
      const cause = 'holds U+0000 or half a surrogate pair, which Postgres cannot store'
      throw new UpsinkError('REJECTED', `the key column ${JSON.stringify(this.column.name)} ${cause}`)
    }
    this.addText(inputText(json, this.column, this.#declared))
  }

  addText(text: string | null): void {
    const at = this.out.reserve(4)
    if (text !== null) this.out.text(text)
    this.out.view.setInt32(at, text === null ? -1 : this.out.length - at - 4)
    this.count++
  }

  finish(): Buffer {
    for (const [index, word] of [1, 0, TEXT_TYPE, this.count, 1].entries()) this.out.view.setInt32(4 * index, word)
    return this.out.written()
  }
}

/** Gathers rows for one statement, and notes what they hold. A column that a row lacks is null. */
export class ColumnArrays {
  rowCount = 0
  /** About the size of the parameters. */
  bytes = 0
  readonly #reader = new JsonReader()
  readonly #arrays: ColumnArray[]
  readonly #byName: Map<string, ColumnArray>
  /** The column that each field was in the last row, as it most likely is in the next. */
  readonly #byField: (ColumnArray | undefined)[] = []
  readonly #strangers = new Map<string, number>()

  constructor(columns: readonly Column[], table: TableShape) {
    this.#arrays = columns.map((column) => new ColumnArray(column, table))
    this.#byName = new Map(this.#arrays.map((array) => [array.column.name, array]))
  }

  addRow(bytes: Buffer, start: number, end: number): void {
    const row = this.#reader.reset(bytes, start, end).readRow()
    let found = 0
    for (let field = 0; field < row.fieldCount; field++) {
      const array = this.#arrayOf(row, field)
      if (array) {
        array.add(row, row.valueStart(field), row.valueEnd(field))
        found++
      } else if (this.#strangers.size <= MOST_COLUMNS) {
        const name = row.name(field)
        this.#strangers.set(name, (this.#strangers.get(name) ?? 0) | KINDS[row.bytes[row.valueStart(field)]])
      }
    }
    this.rowCount++
    this.bytes += end - start + 4 * (this.#arrays.length - found)
    if (found === this.#arrays.length) return
    for (const array of this.#arrays) if (array.count < this.rowCount) array.addText(null)
  }

  #arrayOf(row: Row, field: number): ColumnArray | undefined {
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

  /** The columns that it was made with, and those of the rows that are not among them. */
  survey(): Survey {
    return new Map([...this.#arrays.map(({ column, kinds }) => [column.name, kinds] as const), ...this.#strangers])
  }

  /** Lets other statements use the buffers. The first column takes the last one given back, which is its size. */
  release(): void {
    for (const { out } of this.#arrays.toReversed()) {
      if (spareBytes + out.bytes.length > MOST_SPARE_BYTES || spareBuffers.length >= MOST_COLUMNS) return
      spareBytes += out.bytes.length
      spareBuffers.push(out)
    }
  }

  copyText(): Buffer {
    return copyText(this.parameters(), HEADER_BYTES, this.rowCount)
  }

  /** One for each column that is not generated. */
  parameters(): Buffer[] {
    return this.#arrays.filter(({ column }) => !column.isGenerated).map((array) => array.finish())
  }
}
