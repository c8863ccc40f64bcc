// Hazelcast's serialized form, big-endian:
//
//   i32 partition hash, or 0 to hash the payload | i32 type | payload
//
// A String and a HazelcastJsonValue are an i32 length and UTF-8. Values are always HazelcastJsonValue, which members can
// query and index. Keys are what a Java program would look them up by: a String, a Long, a Boolean, or else JSON.

import type { TableShape } from '../../src/changelog/columns.ts'
import { keyJson, keyValuesJson } from '../../src/changelog/key.ts'
import { parseValue, stringifyValue } from '../../src/changelog/values.ts'
import { type Data, library } from './library.ts'

const TYPE = { byte: -3, boolean: -4, short: -6, integer: -7, long: -8, double: -10, string: -11, json: -130 } as const
const PAYLOAD = 8
const TEXT = PAYLOAD + 4
const LONG = /^-?\d{1,19}$/
const LONE_SURROGATE = /\p{Surrogate}/u

function allocate(type: number, payloadBytes: number, partitionHash = 0): Buffer {
  const bytes = Buffer.allocUnsafe(PAYLOAD + payloadBytes)
  bytes.writeInt32BE(partitionHash, 0)
  bytes.writeInt32BE(type, 4)
  return bytes
}

function textData(type: number, text: string, partitionHash = 0): Data {
  const length = Buffer.byteLength(text)
  const bytes = allocate(type, 4 + length, partitionHash)
  bytes.writeInt32BE(length, PAYLOAD)
  bytes.write(text, TEXT)
  return dataOf(bytes)
}

export function dataOf(bytes: Buffer): Data {
  return new (library().HeapData)(bytes)
}

export function stringData(text: string): Data {
  return textData(TYPE.string, text)
}

/** A key that lies in this partition, whatever its text. */
export function placedKey(text: string, partition: number, partitionCount: number): Data {
  return textData(TYPE.string, text, partition + partitionCount)
}

export const JSON_HEAD_BYTES = TEXT

/** Writes what goes before the text of a value. */
export function writeJsonHead(bytes: Buffer, at: number, textBytes: number): void {
  bytes.writeInt32BE(0, at)
  bytes.writeInt32BE(TYPE.json, at + 4)
  bytes.writeInt32BE(textBytes, at + PAYLOAD)
}

export function jsonData(json: Buffer): Data {
  const bytes = Buffer.allocUnsafe(JSON_HEAD_BYTES + json.length)
  writeJsonHead(bytes, 0, json.length)
  json.copy(bytes, JSON_HEAD_BYTES)
  return dataOf(bytes)
}

/** Equal keys give equal bytes, which is all that Hazelcast compares. */
export function keyData(table: TableShape, key: Buffer, start = 0, end = key.length): Data {
  if (table.key.length > 1) return textData(TYPE.json, keyJson(table, key, start, end))
  const [json] = keyValuesJson(table, key, start, end)
  if (json[0] === '"') {
    const text: string = JSON.parse(json)
    // UTF-8 would make one character of all such halves.
    return LONE_SURROGATE.test(text) ? textData(TYPE.json, json) : stringData(text)
  }
  if (LONG.test(json)) {
    const integer = BigInt(json)
    if (BigInt.asIntN(64, integer) !== integer) return textData(TYPE.json, json)
    const bytes = allocate(TYPE.long, 8)
    bytes.writeBigInt64BE(integer, PAYLOAD)
    return dataOf(bytes)
  }
  if (json === 'true' || json === 'false')
    return dataOf(allocate(TYPE.boolean, 1).fill(Number(json === 'true'), PAYLOAD))
  // A nested key spells 1 as 1e0.
  return textData(TYPE.json, /^[[{]/.test(json) ? stringifyValue(parseValue(Buffer.from(json))) : json)
}

/** The text of a String. */
export function textOf(data: Data): string {
  return data.toBuffer().toString('utf8', TEXT)
}

/** Undefined for a Java object that has no JSON form here. Text that another client wrote may not be valid JSON. */
export function jsonOf(data: Data): Buffer | undefined {
  const bytes = data.toBuffer()
  switch (bytes.readInt32BE(4)) {
    case TYPE.json:
      return bytes.subarray(TEXT)
    case TYPE.string:
      return Buffer.from(JSON.stringify(textOf(data)))
    case TYPE.boolean:
      return Buffer.from(String(bytes[PAYLOAD] !== 0))
    case TYPE.long:
      return Buffer.from(String(bytes.readBigInt64BE(PAYLOAD)))
    case TYPE.byte:
    case TYPE.short:
    case TYPE.integer:
      return Buffer.from(String(bytes.readIntBE(PAYLOAD, bytes.length - PAYLOAD)))
    case TYPE.double:
      return Buffer.from(stringifyValue(bytes.readDoubleBE(PAYLOAD)))
    default:
      return undefined
  }
}

/** For a `Map`: the same for equal keys. */
export function identityOf(data: Data): string {
  return data.toBuffer().toString('latin1', 4)
}

export function partitionOf(key: Data, partitionCount: number): number {
  const hash = key.getPartitionHash()
  // The least int has no absolute value in Java.
  return hash === -(2 ** 31) ? 0 : Math.abs(hash) % partitionCount
}
