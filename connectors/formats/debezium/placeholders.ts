import { createHash } from 'node:crypto'
import { JsonReader } from '../../../src/changelog/json-reader.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { canonicalJson, parseValue, type Value } from '../../../src/changelog/values.ts'
import { ByteWriter } from '../../../src/support/bytes.ts'
import type { ValueTypes } from '../types/declared-types.ts'
import type { StandIns } from '../types/row-decoder.ts'
import type { ValueType } from '../types/value-type.ts'

const DEFAULT_PLACEHOLDER = '__debezium_unavailable_value'
/** No producer's escapes and spaces make a value this many times longer, so a large one is never parsed. */
const MOST_STRETCH = 64
const FILTER_MASK = 0xfff
/** With no schema the scale of an array's decimals is not known, so each of these is tried. */
const SCALES = Array.from({ length: 13 }, (_, scale) => scale)

/** Knows what Debezium sends in place of a large value that an update left unchanged, in each type of column. */
export class Placeholders implements StandIns {
  readonly #bytes: Buffer
  readonly #byHash: Map<number, Buffer[]>
  /** Spares nearly every value the look-up. */
  readonly #filter: Uint8Array

  /** Takes the connector's `unavailable.value.placeholder`, or another instance to copy. */
  constructor(setting: string | Placeholders = DEFAULT_PLACEHOLDER) {
    if (typeof setting !== 'string') {
      this.#bytes = setting.#bytes
      this.#byHash = new Map(setting.#byHash)
      this.#filter = setting.#filter.slice()
      return
    }
    this.#bytes = setting.startsWith('hex:') ? Buffer.from(setting.slice(4), 'hex') : Buffer.from(setting)
    this.#byHash = new Map()
    this.#filter = new Uint8Array(FILTER_MASK + 1)
    for (const form of formsOf(this.#bytes)) this.#add(Buffer.from(JSON.stringify(form)))
  }

  /** Adds what the placeholder looks like once these columns' types have decoded it as if it were a value. */
  forColumns(columns: ValueTypes): StandIns {
    const forms = [...columns.values()].flatMap((column) => decodedForms(column, this.#bytes))
    if (forms.length === 0) return this
    const extended = new Placeholders(this)
    for (const form of forms) extended.#add(form)
    return extended
  }

  isAt(row: Row, field: number): boolean {
    return this.#filter[row.valueHash(field) & FILTER_MASK] !== 0 && this.#isForm(row, field)
  }

  #isForm(row: Row, field: number): boolean {
    const [start, end] = [row.valueStart(field), row.valueEnd(field)]
    const isValue = (form: Buffer): boolean =>
      end - start <= MOST_STRETCH * form.length &&
      canonicalJson(parseValue(form)) === canonicalJson(parseValue(row.bytes, start, end))
    return this.#byHash.get(row.valueHash(field))?.some(isValue) === true
  }

  #add(form: Buffer): void {
    const hash = new JsonReader().reset(form).skipValue()
    this.#byHash.set(hash, [...(this.#byHash.get(hash) ?? []), form])
    this.#filter[hash & FILTER_MASK] = 1
  }
}

function formsOf(bytes: Buffer): Value[] {
  const text = bytes.toString()
  const base64 = bytes.toString('base64')
  // Text, and binary in each `binary.handling.mode`.
  const scalars = [text, base64, base64.replaceAll('+', '-').replaceAll('/', '_'), bytes.toString('hex')]
  const hstore = Object.fromEntries([[text, text]])
  // An array of any kind of number holds one for each byte.
  const numbers = [...new Int8Array(bytes)]
  return [
    ...scalars,
    ...scalars.map((item) => [item]),
    [nameUuid(bytes)],
    hstore,
    JSON.stringify(hstore),
    numbers,
    numbers.map((number) => ({ scale: 0, value: unscaledBase64(number) })),
    ...SCALES.map((scale) => numbers.map((number) => unscaledBase64(number * 10 ** scale))),
  ]
}

function decodedForms({ type, fromJson, fromBytes }: ValueType, bytes: Buffer): Buffer[] {
  const out = new ByteWriter()
  if (fromBytes) fromBytes(bytes, 0, bytes.length, out)
  else if (fromJson && type?.kind === 'array') {
    try {
      fromJson(new JsonReader().reset(Buffer.from(JSON.stringify([...new Int8Array(bytes)]))), out)
    } catch {
      // Its items are no numbers, so its placeholder is text, which is never decoded.
      return []
    }
  }
  return out.length > 0 ? [out.copy()] : []
}

/** In as few bytes as two's complement allows. */
function unscaledBase64(value: number): string {
  let length = 1
  while (value < -(2 ** (8 * length - 1)) || value >= 2 ** (8 * length - 1)) length++
  const bytes = Buffer.alloc(length)
  bytes.writeIntBE(value, 0, length)
  return bytes.toString('base64')
}

/** The version 3 UUID of these bytes, which stands in an array of UUIDs. */
function nameUuid(bytes: Buffer): string {
  const digest = createHash('md5').update(bytes).digest()
  digest[6] = (digest[6] & 0x0f) | 0x30
  digest[8] = (digest[8] & 0x3f) | 0x80
  return digest.toString('hex').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-')
}
