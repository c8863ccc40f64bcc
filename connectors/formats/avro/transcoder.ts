import {
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  OPEN_ARRAY,
  OPEN_OBJECT,
} from '../../../src/changelog/json-scanner.ts'
import { type ByteWriter, viewOf } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { LIMITS } from '../../../src/support/limits.ts'
import { VARIABLE_DECIMAL } from '../connect/logical-types.ts'
import { writeUnscaled } from '../types/decimals.ts'
import { writeAscii, writeInteger } from '../types/digits.ts'
import { isoText, type TimeKind } from '../types/time-text.ts'
import type { AvroBytes } from './bytes.ts'
import { writeDouble, writeFloat, writeJsonString } from './json-writing.ts'
import type { AvroRecord, AvroSchema } from './schema.ts'
import { avroValueType } from './value-types.ts'

/** Takes one Avro value, and writes the JSON that a row holds for it. */
export type Transcode = (avro: AvroBytes, out: ByteWriter, depth: number) => void

/** Items can take no bytes at all, so a message's own size does not bound its row's. */
const MOST_JSON_BYTES = 4 * LIMITS.messageBytes

const compiledRecords = new WeakMap<AvroRecord, Transcode>()

export function compile(schema: AvroSchema): Transcode {
  switch (schema.type) {
    case 'null':
      return (_, out) => writeAscii('null', out)
    case 'boolean':
      return (avro, out) => writeAscii(avro.bytes[avro.take(1)] === 0 ? 'false' : 'true', out)
    case 'int':
    case 'long': {
      const { fromCount } = avroValueType(schema)
      return fromCount ? (avro, out) => fromCount(avro.count(), out) : transcodeInteger
    }
    case 'float':
      return (avro, out) => writeFloat(avro.view.getFloat32(avro.take(4), true), out)
    case 'double':
      return (avro, out) => writeDouble(avro.view.getFloat64(avro.take(8), true), out)
    case 'string': {
      const { type, fromJson } = avroValueType(schema)
      if (!fromJson) return transcodeString
      return (avro, out) =>
        writeAscii(`"${isoText(type?.kind as TimeKind, avro.bytes.toString('utf8', avro.takeSized(), avro.at))}"`, out)
    }
    case 'bytes':
    case 'fixed': {
      const { fromBytes = writeBase64 } = avroValueType(schema)
      const size = schema.type === 'fixed' ? schema.size : undefined
      return (avro, out) => fromBytes(avro.bytes, size === undefined ? avro.takeSized() : avro.take(size), avro.at, out)
    }
    case 'enum': {
      const symbols = schema.symbols.map((symbol) => viewOf(Buffer.from(JSON.stringify(symbol))))
      return (avro, out) => {
        const symbol = symbols[avro.index(symbols.length)]
        out.range(symbol, 0, symbol.byteLength)
      }
    }
    case 'union': {
      const branches = schema.branches.map(compile)
      return (avro, out, depth) => branches[avro.index(branches.length)](avro, out, depth)
    }
    case 'array':
    case 'map':
      return compileBlocks(schema.type === 'map', compile(schema.items))
    case 'record':
      return compiledRecords.get(schema) ?? compileRecord(schema)
  }
}

export const transcodeString: Transcode = (avro, out) => writeJsonString(avro.view, avro.takeSized(), avro.at, out)

export const transcodeInteger: Transcode = (avro, out) => {
  const count = avro.count()
  if (typeof count === 'number') writeInteger(count, out)
  else writeAscii(String(count), out)
}

function writeBase64(bytes: Buffer, start: number, end: number, out: ByteWriter): void {
  out.text(`"${bytes.toString('base64', start, end)}"`)
}

function compileBlocks(isMap: boolean, transcodeItem: Transcode): Transcode {
  return (avro, out, depth) => {
    out.byte(isMap ? OPEN_OBJECT : OPEN_ARRAY)
    const start = out.length
    for (let left = avro.blockLength(); left > 0; left = left - 1 || avro.blockLength()) {
      requireRoom(out, depth)
      if (out.length > start) out.byte(COMMA)
      if (isMap) {
        transcodeString(avro, out, depth)
        out.byte(COLON)
      }
      transcodeItem(avro, out, depth + 1)
    }
    out.byte(isMap ? CLOSE_OBJECT : CLOSE_ARRAY)
  }
}

function compileRecord(record: AvroRecord): Transcode {
  const shape = record.fields.map(({ name, schema }) => `${name} ${schema.type}`).join()
  if (avroValueType(record) === VARIABLE_DECIMAL && shape === 'scale int,value bytes') {
    return (avro, out) => {
      const scale = Number(avro.count())
      writeUnscaled(avro.bytes, avro.takeSized(), avro.at, scale, out)
    }
  }
  const labels = record.fields.map(({ name }, i) => viewOf(Buffer.from(`${i > 0 ? ',' : ''}${JSON.stringify(name)}:`)))
  const values: Transcode[] = []
  const transcode: Transcode = (avro, out, depth) => {
    requireRoom(out, depth)
    out.byte(OPEN_OBJECT)
    for (let i = 0; i < values.length; i++) {
      out.range(labels[i], 0, labels[i].byteLength)
      values[i](avro, out, depth + 1)
    }
    out.byte(CLOSE_OBJECT)
  }
  // Noted before its fields are compiled, since they may lead back to it.
  compiledRecords.set(record, transcode)
  for (const { schema } of record.fields) values.push(compile(schema))
  return transcode
}

function requireRoom(out: ByteWriter, depth: number): void {
  if (depth >= LIMITS.nestingDepth) throw badData(`values nest deeper than the limit of ${LIMITS.nestingDepth}`)
  if (out.length > MOST_JSON_BYTES) throw badData(`a row would be larger than ${MOST_JSON_BYTES / 2 ** 20} MiB as JSON`)
}
