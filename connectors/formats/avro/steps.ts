// Steps read the parts of a message that are no row: each takes one value, and tells its owner what it needs to know.

import { ByteWriter, equalBytes, viewOf } from '../../../src/support/bytes.ts'
import { type AvroBytes, badLength, choiceAt, countAt, countEnd, lastCount, NEVER_NULL, nullByteOf } from './bytes.ts'
import { type AvroField, type AvroSchema, splitNull } from './schema.ts'
import { compile } from './transcoder.ts'

export type Step = (avro: AvroBytes) => void
export type ReadText = (avro: AvroBytes) => string

const discarded = new ByteWriter()
const skipCount: Step = (avro) => {
  avro.at = countEnd(avro.bytes, avro.at, avro.end)
}

/** `stepOf` is asked with each field's type when it is not null. Nulls, and fields that it has no step for, are skipped. */
export function recordStep(fields: readonly AvroField[], stepOf: (field: AvroField) => Step | undefined): Step {
  const plans = fields.map(({ name, schema }) => {
    const { nullBranch, rest } = splitNull(schema)
    const isSized = rest.type === 'string' || rest.type === 'bytes'
    const startsWithCount = isSized || rest.type === 'int' || rest.type === 'long'
    const step = stepOf({ name, schema: rest }) ?? (startsWithCount ? undefined : skipStep(rest))
    return { nullByte: nullByteOf(nullBranch), isSized, step }
  })
  return (avro) => {
    const { bytes, view, end } = avro
    let { at } = avro
    for (let i = 0; i < plans.length; i++) {
      const { nullByte, isSized, step } = plans[i]
      if (nullByte !== NEVER_NULL && choiceAt(view, at++, end) === nullByte) continue
      if (step !== undefined) {
        avro.at = at
        step(avro)
        at = avro.at
      } else if (isSized) {
        const length = countAt(view, at, end)
        if (length < 0 || length > end - lastCount.end) throw badLength(length)
        at = (lastCount.end + length) | 0
      } else at = countEnd(bytes, at, end)
    }
    avro.at = at
  }
}

export function skipStep(schema: AvroSchema): Step {
  if (schema.type === 'int' || schema.type === 'long') return skipCount
  const transcode = compile(schema)
  return (avro) => {
    discarded.length = 0
    transcode(avro, discarded, 1)
  }
}

/** These texts mostly repeat from message to message, and comparing bytes costs less than making a string. */
export function textReader(schema: AvroSchema): ReadText | undefined {
  if (schema.type === 'enum') return (avro) => schema.symbols[avro.index(schema.symbols.length)]
  if (schema.type !== 'string') return undefined
  let last = { bytes: viewOf(Buffer.alloc(0)), length: 0, text: '' }
  return (avro) => {
    const start = avro.takeSized()
    const length = avro.at - start
    if (length === 1 && avro.bytes[start] < 0x80) return String.fromCharCode(avro.bytes[start])
    if (length !== last.length || !equalBytes(last.bytes, 0, avro.view, start, length)) {
      const bytes = Buffer.from(avro.bytes.subarray(start, avro.at))
      last = { bytes: viewOf(bytes), length, text: bytes.toString() }
    }
    return last.text
  }
}
