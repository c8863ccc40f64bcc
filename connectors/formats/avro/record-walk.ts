import { ByteWriter } from '../../../src/support/bytes.ts'
import { type AvroBytes, badLength, choiceAt, countAt, countEnd, lastCount, NEVER_NULL, nullByteOf } from './bytes.ts'
import type { Transcode } from './json-writing.ts'
import { type AvroField, splitNull } from './schema.ts'
import { compile } from './transcoder.ts'

interface Stop<Meaning> {
  readonly nullByte: number
  readonly meaning: Meaning | undefined
  readonly isSized: boolean
  /** Passes a value that is neither a count nor sized. */
  readonly transcode: Transcode | undefined
}

const discarded = new ByteWriter()

/**
 * Goes through a record that is no row, and stops only at the fields that mean something and are not null. After each
 * the caller takes its value:
 *
 *     for (let meaning = walk.first(avro); meaning; meaning = walk.next(avro)) { ... }
 */
export class RecordWalk<Meaning> {
  readonly #stops: Stop<Meaning>[]
  #place = 0

  /** `meaningOf` is asked with the type that each field has when it is not null. */
  constructor(fields: readonly AvroField[], meaningOf: (field: AvroField) => Meaning | undefined = () => undefined) {
    this.#stops = fields.map(({ name, schema }) => {
      const { nullBranch, rest } = splitNull(schema)
      const meaning = meaningOf({ name, schema: rest })
      const isSized = rest.type === 'string' || rest.type === 'bytes'
      const isSimple = meaning !== undefined || isSized || rest.type === 'int' || rest.type === 'long'
      return { nullByte: nullByteOf(nullBranch), meaning, isSized, transcode: isSimple ? undefined : compile(rest) }
    })
  }

  first(avro: AvroBytes): Meaning | undefined {
    this.#place = 0
    return this.next(avro)
  }

  next(avro: AvroBytes): Meaning | undefined {
    const stops = this.#stops
    const { bytes, view, end } = avro
    let { at } = avro
    for (let place = this.#place; place < stops.length; place++) {
      const { nullByte, meaning, isSized, transcode } = stops[place]
      if (nullByte !== NEVER_NULL && choiceAt(view, at++, end) === nullByte) continue
      if (meaning !== undefined) {
        avro.at = at
        this.#place = place + 1
        return meaning
      }
      if (isSized) {
        const length = countAt(view, at, end)
        if (length < 0 || length > end - lastCount.end) throw badLength(length)
        at = (lastCount.end + length) | 0
      } else if (transcode === undefined) at = countEnd(bytes, at, end)
      else {
        avro.at = at
        discarded.length = 0
        transcode(avro, discarded, 1)
        at = avro.at
      }
    }
    avro.at = at
    return undefined
  }
}
