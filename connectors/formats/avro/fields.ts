import { CLOSE_OBJECT, fieldHash, JsonScanner, OPEN_OBJECT } from '../../../src/changelog/json-scanner.ts'
import { requireUtf8 } from '../../../src/changelog/json-strings.ts'
import { FIELD_WIDTH, Name } from '../../../src/changelog/row.ts'
import { noteField } from '../../../src/changelog/row-tape.ts'
import type { ByteWriter } from '../../../src/support/bytes.ts'
import { type AvroBytes, badLength, choiceAt, countAt, lastCount, NEVER_NULL, nullByteOf } from './bytes.ts'
import { type Transcode, transcodeInteger, transcodeString, writeEscaped } from './json-writing.ts'
import { lastPut, putInteger, putText, putUnits, SPARE_BYTES, unitsOf } from './putting.ts'
import { type AvroField, type AvroSchema, splitNull } from './schema.ts'

const NULL = Buffer.from('null')
const NULL_WORD = NULL.readInt32LE()
const NULL_HASH = new JsonScanner().reset(NULL).skipValue()

// Plain text starts with its length, and a plain integer is nothing else.
const TEXT = 0
const INTEGER = 1
const OTHER = 2

type Compile = (schema: AvroSchema) => Transcode

interface Column {
  /** The brace or the comma, the name and the colon. */
  readonly head: readonly number[]
  readonly headLength: number
  readonly nameHash: number
  readonly nullByte: number
  readonly kind: typeof TEXT | typeof INTEGER | typeof OTHER
  readonly transcode: Transcode
}

function columnOf({ name, schema }: AvroField, index: number, compile: Compile): Column {
  const head = Buffer.from(`${index === 0 ? '{' : ','}${JSON.stringify(name)}:`)
  const { nullBranch, rest } = splitNull(schema)
  const transcode = compile(rest)
  return {
    head: unitsOf(head),
    headLength: head.length,
    nameHash: new Name(name).hash,
    nullByte: nullByteOf(nullBranch),
    kind: transcode === transcodeString ? TEXT : transcode === transcodeInteger ? INTEGER : OTHER,
    transcode,
  }
}

/** How the fields of one Avro record become a JSON object. Names, text and integers are hashed with no scan of it. */
export class Fields {
  readonly #columns: Column[]
  /** With the bytes of its texts, this is room for all that `write` puts without asking. */
  readonly #roomBytes: number

  constructor(fields: readonly AvroField[], compile: Compile) {
    this.#columns = fields.map((field, index) => columnOf(field, index, compile))
    this.#roomBytes = this.#columns.reduce((sum, { headLength }) => sum + headLength + SPARE_BYTES, SPARE_BYTES)
  }

  /** Gives the object's hash. For a row, it notes the fields in a tape's facts, from `first` on. */
  write(avro: AvroBytes, out: ByteWriter, depth: number, facts: number[] | undefined, first: number): number {
    // This loop is most of the cost of a message. Its places are in variables, which makes it half again as fast as fields.
    const columns = this.#columns
    const { view: sourceView, end } = avro
    let { at } = avro
    const start = out.reserve(this.#roomBytes + end - at)
    let { view } = out
    let to = start
    let next = first
    let hash = 0
    let highBits = 0
    for (let i = 0; i < columns.length; i++, next += FIELD_WIDTH) {
      const column = columns[i]
      const { nullByte, kind } = column
      const headStart = to
      const valueStart = (to + column.headLength) | 0
      putUnits(column.head, view, to)
      let valueHash = NULL_HASH
      const isNull = nullByte !== NEVER_NULL && choiceAt(sourceView, at++, end) === nullByte
      const count = !isNull && kind !== OTHER ? countAt(sourceView, at, end) : 0
      if (isNull) {
        view.setInt32(valueStart, NULL_WORD, true)
        to = (valueStart + 4) | 0
      } else if (kind === TEXT) {
        const textStart = lastCount.end
        if (count < 0 || count > end - textStart) throw badLength(count)
        at = (textStart + count) | 0
        valueHash = putText(sourceView, textStart, at, view, valueStart)
        highBits |= lastPut.highBits
        to = lastPut.end
        if (lastPut.escapes !== 0) {
          out.length = valueStart
          writeEscaped(sourceView, textStart, at, out)
          to = out.reserve(this.#roomBytes + end - at)
          view = out.view
        }
      } else if (kind === INTEGER && ((count | 0) === count || Math.abs(count) < Number.MAX_SAFE_INTEGER)) {
        at = lastCount.end
        valueHash = putInteger(count, view, valueStart)
        to = lastPut.end
      } else {
        avro.at = at
        out.length = valueStart
        valueHash = column.transcode(avro, out, depth + 1)
        at = avro.at
        to = out.reserve(this.#roomBytes + end - at)
        view = out.view
      }
      const { nameHash } = column
      if (facts !== undefined)
        noteField(facts, next, headStart + 1, valueStart - 1, nameHash, valueStart, to, valueHash)
      hash = (hash + fieldHash(nameHash, valueHash)) | 0
    }
    if (columns.length === 0) view.setUint8(to++, OPEN_OBJECT)
    view.setUint8(to++, CLOSE_OBJECT)
    if (highBits !== 0) requireUtf8(view, start, to)
    avro.at = at
    out.length = to
    return hash
  }
}
