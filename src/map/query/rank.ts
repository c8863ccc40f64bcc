// A rank is a value's key encoding (changelog/key.ts) as a string with a character for each byte. Equal values have equal
// ranks, and `<` on the ranks of two values of one type is their order, exactly, whatever their size.

import type { ColumnType } from '../../changelog/columns.ts'
import { QUOTE } from '../../changelog/json-scanner.ts'
import { writeKeyPart } from '../../changelog/key.ts'
import { stringifyValue } from '../../changelog/values.ts'
import { ByteWriter, viewOf } from '../../support/bytes.ts'
import { idOf } from '../keys.ts'
import type { Scalar } from './predicate.ts'

/** A JSON value that lies in a larger buffer. */
export interface JsonRange {
  readonly bytes: Buffer
  readonly view: DataView
  readonly start: number
  readonly end: number
}

/** From `from`, and before `until`. */
export interface RankRange {
  readonly from: string
  readonly until: string
}

/** No rank or key starts with this, so it sorts after all that a rank begins and before the next rank. */
export const PAST = '\xff'

export const ALL_RANKS: RankRange = { from: '', until: PAST }

const MOMENT = /^(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d)(:\d\d)?(?:\.(\d{1,12}))?)? ?(?:Z|([+-]\d\d):?(\d\d)?)?$/
const scratch = new ByteWriter()

export function wholeJson(bytes: Buffer): JsonRange {
  return { bytes, view: viewOf(bytes), start: 0, end: bytes.length }
}

function jsonOf(value: Scalar): JsonRange {
  return wholeJson(Buffer.from(stringifyValue(value)))
}

const NULL_JSON = jsonOf(null)

export function isMoment(type: ColumnType | undefined): boolean {
  return type?.kind === 'timestamp' || type?.kind === 'timestamptz'
}

/** Whether the strings of such a column rank as anything but their text. */
export function ranksByMeaning(type: ColumnType | undefined): boolean {
  return type?.kind === 'decimal' || isMoment(type)
}

/** In UTC, and with no `Z`, which would sort a whole second after its fractions. */
function sortableMoment(text: string): string {
  const [, day, minute = '00:00', second = ':00', fraction = '', zoneHours = '+00', zoneMinutes = '00'] =
    MOMENT.exec(text) ?? []
  const utc = new Date(`${day}T${minute}${zoneHours}:${zoneMinutes}`)
  if (day === undefined || Number.isNaN(utc.getTime())) return text
  return utc.toISOString().slice(0, -8) + second + `.${fraction}`.replace(/\.?0*$/, '')
}

/** What is missing ranks as null does. */
export function writeRank(value: JsonRange | undefined, type: ColumnType | undefined, out: ByteWriter): void {
  const { bytes, view, start, end } = value ?? NULL_JSON
  if (isMoment(type) && bytes[start] === QUOTE) {
    writeRank(jsonOf(sortableMoment(JSON.parse(bytes.toString('utf8', start, end)))), undefined, out)
  } else writeKeyPart(bytes, view, start, end, type?.kind === 'decimal', out)
}

export function rankOf(value: JsonRange | undefined, type: ColumnType | undefined): string {
  scratch.length = 0
  writeRank(value, type, scratch)
  return idOf(scratch.bytes, 0, scratch.length)
}

export function rankOfScalar(value: Scalar, type: ColumnType | undefined): string {
  return rankOf(jsonOf(value), type)
}

const NULL_RANK = rankOfScalar(null, undefined)

/** The ranks of all values of one's type. A type's tags share their upper four bits. Nothing compares with null. */
export function typeRange(rank: string): RankRange {
  const first = rank.charCodeAt(0) & 0xf0
  return { from: String.fromCharCode(first), until: String.fromCharCode(rank === NULL_RANK ? first : first + 0x10) }
}

export function overlap(a: RankRange, b: RankRange): RankRange {
  const { from } = a.from > b.from ? a : b
  const { until } = a.until < b.until ? a : b
  return { from, until }
}
