import { createHash } from 'node:crypto'
import { JsonReader } from '../../../src/changelog/json-reader.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { canonicalJson, parseValue, type Value } from '../../../src/changelog/values.ts'
import type { StandIns } from '../types/row-decoder.ts'

const DEFAULT_PLACEHOLDER = '__debezium_unavailable_value'
const FILTER_MASK = 0xfff

/** Knows what Debezium sends in place of a large value that an update left unchanged, in each type of column. */
export class Placeholders implements StandIns {
  /** What a binary column holds. */
  readonly bytes: Buffer
  readonly #byHash = new Map<number, string[]>()
  /** Spares nearly every value the look-up. */
  readonly #filter = new Uint8Array(FILTER_MASK + 1)

  /** Takes the connector's `unavailable.value.placeholder`. */
  constructor(setting = DEFAULT_PLACEHOLDER) {
    this.bytes = setting.startsWith('hex:') ? Buffer.from(setting.slice(4), 'hex') : Buffer.from(setting)
    for (const form of formsOf(this.bytes)) {
      const hash = new JsonReader().reset(Buffer.from(JSON.stringify(form))).skipValue()
      this.#byHash.set(hash, [...(this.#byHash.get(hash) ?? []), canonicalJson(form)])
      this.#filter[hash & FILTER_MASK] = 1
    }
  }

  isAt(row: Row, field: number): boolean {
    const hash = row.valueHash(field)
    if (this.#filter[hash & FILTER_MASK] === 0) return false
    const forms = this.#byHash.get(hash)
    return forms?.includes(canonicalJson(parseValue(row.bytes, row.valueStart(field), row.valueEnd(field)))) === true
  }

  /** The columns that hold one, if any do. */
  columnsIn(row: Row): string[] | undefined {
    let columns: string[] | undefined
    for (let field = 0; field < row.fieldCount; field++) {
      if (this.isAt(row, field)) columns = [...(columns ?? []), row.name(field)]
    }
    return columns
  }
}

function formsOf(bytes: Buffer): Value[] {
  const text = bytes.toString()
  const base64 = bytes.toString('base64')
  // Text, and binary in each `binary.handling.mode`.
  const scalars = [text, base64, base64.replaceAll('+', '-').replaceAll('/', '_'), bytes.toString('hex')]
  const hstore = Object.fromEntries([[text, text]])
  const numbers = [...new Int8Array(bytes)]
  return [...scalars, ...scalars.map((item) => [item]), [nameUuid(bytes)], numbers, hstore, JSON.stringify(hstore)]
}

/** The version 3 UUID of these bytes, which stands in an array of UUIDs. */
function nameUuid(bytes: Buffer): string {
  const digest = createHash('md5').update(bytes).digest()
  digest[6] = (digest[6] & 0x0f) | 0x30
  digest[8] = (digest[8] & 0x3f) | 0x80
  return digest.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
}
