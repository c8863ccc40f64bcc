import { JsonReader } from '../../../src/changelog/json-reader.ts'
import { CLOSE_OBJECT, OPEN_OBJECT } from '../../../src/changelog/json-scanner.ts'
import { FIELD_WIDTH, Name, type Row } from '../../../src/changelog/row.ts'
import { noteField, RowTape } from '../../../src/changelog/row-tape.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'
import type { RowReading } from '../rows.ts'
import { RowDecoder, withDeclared } from '../types/row-decoder.ts'
import { type AvroBytes, badLength, choiceAt, countAt, lastCount, NEVER_NULL, nullByteOf } from './bytes.ts'
import { requireUtf8, writeEscaped } from './json-writing.ts'
import { lastPut, putInteger, putText, putUnits, SPARE_BYTES, unitsOf } from './putting.ts'
import { type AvroField, splitNull } from './schema.ts'
import { compile, type Transcode, transcodeInteger, transcodeString } from './transcoder.ts'
import { avroValueType } from './value-types.ts'

const BLOCK_BYTES = 64 * 1024
const NULL = Buffer.from('null')

const json = new JsonReader()
const tape = new RowTape()
const [NULL_WORD, NULL_HASH] = [NULL.readInt32LE(), json.reset(NULL).skipValue()]
/** Many rows share it, and a full one lives on for as long as they do. */
let block = new ByteWriter(BLOCK_BYTES)

interface Column {
  /** The brace or the comma, the name and the colon. */
  readonly head: readonly number[]
  readonly headLength: number
  readonly nameHash: number
  readonly nullByte: number
  /** Plain text starts with its length, and a plain integer is nothing else. */
  readonly startsWithCount: boolean
  readonly isText: boolean
  readonly transcode: Transcode
}

function columnOf({ name, schema }: AvroField, index: number): Column {
  const head = Buffer.from(`${index === 0 ? '{' : ','}${JSON.stringify(name)}:`)
  const { nullBranch, rest } = splitNull(schema)
  const transcode = compile(rest)
  return {
    head: unitsOf(head),
    headLength: head.length,
    nameHash: new Name(name).hash,
    nullByte: nullByteOf(nullBranch),
    isText: transcode === transcodeString,
    startsWithCount: transcode === transcodeString || transcode === transcodeInteger,
    transcode,
  }
}

/** How the fields of one Avro record become a row. Names, text and integers are hashed with no scan of the JSON. */
export class RowPlan {
  /** For what is left to do: the declared types. */
  readonly decoder: RowDecoder
  readonly jsonDecoder: RowDecoder
  readonly #columns: Column[]
  /** With the bytes of its texts, this is room for all that `read` puts without asking. */
  readonly #roomBytes: number

  constructor(fields: readonly AvroField[], { declared, standIns }: RowReading) {
    const own = new Map(fields.map(({ name, schema }) => [name, avroValueType(schema)]))
    const types = withDeclared(own, declared)
    const left = [...types].map(([name, type]) => [name, type === own.get(name) ? { type: type.type } : type] as const)
    this.decoder = new RowDecoder(new Map(left), standIns?.forColumns(own))
    this.jsonDecoder = new RowDecoder(types)
    this.#columns = fields.map(columnOf)
    this.#roomBytes = this.#columns.reduce((sum, { headLength }) => sum + headLength + SPARE_BYTES, SPARE_BYTES)
  }

  read(avro: AvroBytes): Row {
    if (block.length > BLOCK_BYTES * 0.9) block = new ByteWriter(BLOCK_BYTES)
    // This loop is most of the cost of a message. Its places are in variables, which makes it half again as fast as fields.
    const out = block
    const columns = this.#columns
    const { bytes: source, view: sourceView, end } = avro
    let { at } = avro
    const start = out.reserve(this.#roomBytes + end - at)
    let { view } = out
    let to = start
    let next = tape.beginWith(columns.length)
    const { facts } = tape
    let hash = 0
    let isAscii = true
    for (let i = 0; i < columns.length; i++, next += FIELD_WIDTH) {
      const column = columns[i]
      const { nullByte } = column
      const headStart = to
      const valueStart = (to + column.headLength) | 0
      putUnits(column.head, view, to)
      let valueHash = NULL_HASH
      const isNull = nullByte !== NEVER_NULL && choiceAt(source, at++, end) === nullByte
      const count = !isNull && column.startsWithCount ? countAt(source, at, end) : 0
      if (isNull) {
        view.setInt32(valueStart, NULL_WORD, true)
        to = (valueStart + 4) | 0
      } else if (column.isText) {
        const textStart = lastCount.end
        if (count < 0 || count > end - textStart) throw badLength(count)
        at = (textStart + count) | 0
        valueHash = putText(sourceView, textStart, at, view, valueStart)
        isAscii &&= lastPut.isAscii
        to = lastPut.end
        if (lastPut.needsEscapes) {
          out.length = valueStart
          writeEscaped(sourceView, textStart, at, out)
          to = out.reserve(this.#roomBytes + end - at)
          view = out.view
        }
      } else if (column.startsWithCount && Math.abs(count) < Number.MAX_SAFE_INTEGER) {
        at = lastCount.end
        valueHash = putInteger(count, view, valueStart)
        to = lastPut.end
      } else {
        avro.at = at
        out.length = valueStart
        column.transcode(avro, out, 1)
        valueHash = json.reset(out.bytes, valueStart, out.length).skipValue(1)
        at = avro.at
        to = out.reserve(this.#roomBytes + end - at)
        view = out.view
      }
      hash =
        (hash + noteField(facts, next, headStart + 1, valueStart - 1, column.nameHash, valueStart, to, valueHash)) | 0
    }
    if (columns.length === 0) view.setUint8(to++, OPEN_OBJECT)
    view.setUint8(to++, CLOSE_OBJECT)
    if (!isAscii) requireUtf8(view, start, to)
    avro.at = at
    out.length = to
    tape.next = next
    tape.hash = hash
    return tape.finish(out.bytes, view, start, to)
  }
}
