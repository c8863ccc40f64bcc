// Steps read the parts of a message that are no row: each takes one value, and tells its owner what it needs to know.

import { ByteWriter, equalBytes, viewOf } from '../../../src/support/bytes.ts'
import type { AvroBytes } from './bytes.ts'
import { type AvroField, type AvroSchema, splitNull } from './schema.ts'
import { compile } from './transcoder.ts'

export type Step = (avro: AvroBytes) => void

const discarded = new ByteWriter()
const skipCount: Step = (avro) => avro.skipCount()
const skipSized: Step = (avro) => void avro.takeSized()

/** `stepOf` is asked with each field's type when it is not null. Nulls, and fields that it has no step for, are skipped. */
export function recordStep(fields: readonly AvroField[], stepOf: (field: AvroField) => Step | undefined): Step {
  const plans = fields.map(({ name, schema }) => {
    const { nullBranch, rest } = splitNull(schema)
    return { nullBranch, step: stepOf({ name, schema: rest }) ?? skipStep(rest) }
  })
  return (avro) => {
    for (let i = 0; i < plans.length; i++) {
      const { nullBranch, step } = plans[i]
      if (avro.takesNull(nullBranch)) continue
      // A call that names its function is inlined.
      if (step === skipSized) skipSized(avro)
      else if (step === skipCount) skipCount(avro)
      else step(avro)
    }
  }
}

function skipStep(schema: AvroSchema): Step {
  if (schema.type === 'int' || schema.type === 'long') return skipCount
  if (schema.type === 'string' || schema.type === 'bytes') return skipSized
  const transcode = compile(schema)
  return (avro) => {
    discarded.length = 0
    transcode(avro, discarded, 1)
  }
}

/** These texts mostly repeat from message to message, and comparing bytes costs less than making a string. */
export function textStep(schema: AvroSchema, take: (text: string) => void): Step | undefined {
  if (schema.type === 'enum') return (avro) => take(schema.symbols[avro.index(schema.symbols.length)])
  if (schema.type !== 'string') return undefined
  let last = { bytes: viewOf(Buffer.alloc(0)), length: 0, text: '' }
  return (avro) => {
    const start = avro.takeSized()
    const length = avro.at - start
    if (length === 1 && avro.bytes[start] < 0x80) return take(String.fromCharCode(avro.bytes[start]))
    if (length !== last.length || !equalBytes(last.bytes, 0, avro.view, start, length)) {
      const bytes = Buffer.from(avro.bytes.subarray(start, avro.at))
      last = { bytes: viewOf(bytes), length, text: bytes.toString() }
    }
    take(last.text)
  }
}
