import {
  ARRAY_SEED,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  fieldHash,
  JsonScanner,
  OPEN_ARRAY,
  OPEN_OBJECT,
} from '../../../src/changelog/json-scanner.ts'
import { type ByteWriter, mixHash } from '../../../src/support/bytes.ts'
import { badData } from '../../../src/support/errors.ts'
import { LIMITS } from '../../../src/support/limits.ts'
import { VARIABLE_DECIMAL } from '../connect/logical-types.ts'
import { writeUnscaled } from '../types/decimals.ts'
import { writeAscii } from '../types/digits.ts'
import { isoText, type TimeKind } from '../types/time-text.ts'
import type { AvroBytes } from './bytes.ts'
import { Fields } from './fields.ts'
import { scanned, type Transcode, transcodeInteger, transcodeString, writeDouble, writeFloat } from './json-writing.ts'
import type { AvroRecord, AvroSchema } from './schema.ts'
import { avroValueType } from './value-types.ts'

/** Items can take no bytes at all, so a message's own size does not bound its row's. */
const MOST_JSON_BYTES = 4 * LIMITS.messageBytes

const compiledRecords = new WeakMap<AvroRecord, Transcode>()

export function compile(schema: AvroSchema): Transcode {
  switch (schema.type) {
    case 'null':
      return spelled(['null'], () => 0)
    case 'boolean':
      return spelled(['false', 'true'], (avro) => (avro.bytes[avro.take(1)] === 0 ? 0 : 1))
    case 'int':
    case 'long': {
      const { fromCount } = avroValueType(schema)
      return fromCount ? scanned((avro, out) => fromCount(avro.count(), out)) : transcodeInteger
    }
    case 'float':
      return scanned((avro, out) => writeFloat(avro.view.getFloat32(avro.take(4), true), out))
    case 'double':
      return scanned((avro, out) => writeDouble(avro.view.getFloat64(avro.take(8), true), out))
    case 'string': {
      const { type, fromJson } = avroValueType(schema)
      if (!fromJson) return transcodeString
      return scanned((avro, out) =>
        writeAscii(`"${isoText(type?.kind as TimeKind, avro.bytes.toString('utf8', avro.takeSized(), avro.at))}"`, out),
      )
    }
    case 'bytes':
    case 'fixed': {
      const { fromBytes = writeBase64 } = avroValueType(schema)
      const size = schema.type === 'fixed' ? schema.size : undefined
      return scanned((avro, out) =>
        fromBytes(avro.bytes, size === undefined ? avro.takeSized() : avro.take(size), avro.at, out),
      )
    }
    case 'enum': {
      const { symbols } = schema
      return spelled(
        symbols.map((symbol) => JSON.stringify(symbol)),
        (avro) => avro.index(symbols.length),
      )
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

function writeBase64(bytes: Buffer, start: number, end: number, out: ByteWriter): void {
  out.text(`"${bytes.toString('base64', start, end)}"`)
}

/** For a type whose few values are known beforehand. */
function spelled(texts: readonly string[], choose: (avro: AvroBytes) => number): Transcode {
  const values = texts.map((text) => {
    const json = new JsonScanner().reset(Buffer.from(text))
    return { view: json.view, length: json.end, hash: json.skipValue() }
  })
  return (avro, out) => {
    const { view, length, hash } = values[choose(avro)]
    out.range(view, 0, length)
    return hash
  }
}

function compileBlocks(isMap: boolean, transcodeItem: Transcode): Transcode {
  return (avro, out, depth) => {
    requireRoom(out, depth)
    out.byte(isMap ? OPEN_OBJECT : OPEN_ARRAY)
    const start = out.length
    let hash = isMap ? 0 : ARRAY_SEED
    for (let left = avro.blockLength(); left > 0; left = left - 1 || avro.blockLength()) {
      requireRoom(out, depth)
      if (out.length > start) out.byte(COMMA)
      if (isMap) {
        const nameHash = transcodeString(avro, out, depth)
        out.byte(COLON)
        hash = (hash + fieldHash(nameHash, transcodeItem(avro, out, depth + 1))) | 0
      } else hash = mixHash(hash, transcodeItem(avro, out, depth + 1))
    }
    out.byte(isMap ? CLOSE_OBJECT : CLOSE_ARRAY)
    return hash
  }
}

function compileRecord(record: AvroRecord): Transcode {
  const shape = record.fields.map(({ name, schema }) => `${name} ${schema.type}`).join()
  if (avroValueType(record) === VARIABLE_DECIMAL && shape === 'scale int,value bytes') {
    return scanned((avro, out) => {
      const scale = Number(avro.count())
      writeUnscaled(avro.bytes, avro.takeSized(), avro.at, scale, out)
    })
  }
  const transcode: Transcode = (avro, out, depth) => {
    requireRoom(out, depth)
    return fields.write(avro, out, depth, undefined, 0)
  }
  // Noted before its fields are compiled, since they may lead back to it.
  compiledRecords.set(record, transcode)
  const fields = new Fields(record.fields, compile)
  return transcode
}

function requireRoom(out: ByteWriter, depth: number): void {
  if (depth >= LIMITS.nestingDepth) throw badData(`values nest deeper than the limit of ${LIMITS.nestingDepth}`)
  if (out.length > MOST_JSON_BYTES) throw badData(`a row would be larger than ${MOST_JSON_BYTES / 2 ** 20} MiB as JSON`)
}
