import { JsonReader } from '../../../src/changelog/json-reader.ts'
import { CLOSE_OBJECT, OPEN_OBJECT } from '../../../src/changelog/json-scanner.ts'
import { Name, type Row } from '../../../src/changelog/row.ts'
import { RowTape } from '../../../src/changelog/row-tape.ts'
import { ByteWriter, viewOf } from '../../../src/support/bytes.ts'
import type { RowReading } from '../rows.ts'
import { RowDecoder, withDeclared } from '../types/row-decoder.ts'
import type { AvroBytes } from './bytes.ts'
import { writeJsonString } from './json-writing.ts'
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
  readonly head: DataView
  readonly headLength: number
  readonly nameHash: number
  readonly nullBranch: number
  readonly transcode: Transcode
}

/** How the fields of one Avro record become a row. The schema has the names, so only some values are scanned. */
export class RowPlan {
  /** For what is left to do: the declared types. */
  readonly decoder: RowDecoder
  readonly jsonDecoder: RowDecoder
  readonly #columns: Column[]

  constructor(fields: readonly AvroField[], { declared, standIns }: RowReading) {
    const own = new Map(fields.map(({ name, schema }) => [name, avroValueType(schema)]))
    const types = withDeclared(own, declared)
    const left = [...types].map(([name, type]) => [name, type === own.get(name) ? { type: type.type } : type] as const)
    this.decoder = new RowDecoder(new Map(left), standIns?.forColumns(own))
    this.jsonDecoder = new RowDecoder(types)
    this.#columns = fields.map(({ name, schema }, index) => {
      const head = viewOf(Buffer.from(`${index === 0 ? '{' : ','}${JSON.stringify(name)}:`))
      const { nullBranch, rest } = splitNull(schema)
      return { head, headLength: head.byteLength, nameHash: new Name(name).hash, nullBranch, transcode: compile(rest) }
    })
  }

  read(avro: AvroBytes): Row {
    if (block.length > BLOCK_BYTES * 0.9) block = new ByteWriter(BLOCK_BYTES)
    const out = block
    const start = out.length
    const columns = this.#columns
    tape.begin()
    for (let i = 0; i < columns.length; i++) {
      const column = columns[i]
      const nameStart = out.length + 1
      out.range(column.head, 0, column.headLength)
      const valueStart = out.length
      const valueHash = writeValue(column, avro, out)
      tape.add(nameStart, valueStart - 1, column.nameHash, valueStart, out.length, valueHash)
    }
    if (columns.length === 0) out.byte(OPEN_OBJECT)
    out.byte(CLOSE_OBJECT)
    return tape.finish(out.bytes, out.view, start, out.length)
  }
}

/** Gives the value's hash. */
function writeValue({ nullBranch, transcode }: Column, avro: AvroBytes, out: ByteWriter): number {
  if (avro.takesNull(nullBranch)) {
    out.int32(NULL_WORD)
    return NULL_HASH
  }
  if (transcode === transcodeString) return writeJsonString(avro.view, avro.takeSized(), avro.at, out)
  const start = out.length
  // A call that names its function is inlined.
  if (transcode === transcodeInteger) transcodeInteger(avro, out, 1)
  else transcode(avro, out, 1)
  return json.reset(out.bytes, start, out.length).skipValue(1)
}
