import type { Change } from '../../src/changelog/change.ts'
import type { Format } from '../../src/changelog/format.ts'
import { JsonReader, Vocabulary } from '../../src/changelog/json-reader.ts'
import { LETTER_T, OPEN_ARRAY, QUOTE } from '../../src/changelog/json-scanner.ts'
import type { Message } from '../../src/changelog/message.ts'
import { overlay } from '../../src/changelog/overlay.ts'
import type { Row } from '../../src/changelog/row.ts'
import { badData } from '../../src/support/errors.ts'
import { isTombstone, readOptionalNumber, unknownField } from './messages.ts'
import type { FormatContext, FormatOptions } from './options.ts'
import { Repeated } from './repeated.ts'
import { TableFields } from './table-fields.ts'
import { declaredTypes } from './types/declared-types.ts'
import { RowDecoder } from './types/row-decoder.ts'
import { plainType, UNTYPED, type ValueType } from './types/value-type.ts'

const FIELDS = new Vocabulary([
  'data',
  'old',
  'type',
  'database',
  'table',
  'pkNames',
  'es',
  'isDdl',
  'mysqlType',
  'sqlType',
])
/** INIT is a row of a first full load. */
const OPS = new Map<string, Change['op']>([
  ['INSERT', '+I'],
  ['INIT', '+I'],
  ['UPDATE', 'update'],
  ['DELETE', '-D'],
  ['TRUNCATE', 'truncate'],
])
/** ERASE is a dropped table. It and the words after it touch no row. */
const TYPES = new Vocabulary([
  ...OPS.keys(),
  'ERASE',
  ...['CREATE', 'ALTER', 'RENAME', 'CINDEX', 'DINDEX', 'DDL', 'QUERY'],
  ...['GTID', 'XACOMMIT', 'XAROLLBACK', 'MHEARTBEAT', 'TIDB_WATERMARK'],
])
const NO_ROWS: readonly (Row | undefined)[] = []

export function canalJson(options: FormatOptions, context: FormatContext): Format {
  return new CanalJson(options, context)
}

/** Canal's flat messages: many rows each, every value a string, and in `old` only the columns that changed. */
class CanalJson implements Format {
  readonly #json = new JsonReader()
  readonly #oldJson = new JsonReader()
  readonly #table: TableFields
  readonly #ignored = new Repeated(() => undefined)
  readonly #decoders: Repeated<RowDecoder>
  readonly #untyped: RowDecoder

  constructor(options: FormatOptions, context: FormatContext) {
    const declared = declaredTypes(options, 'other')
    this.#table = new TableFields(context, { hasWholeRows: true })
    this.#untyped = new RowDecoder(declared)
    this.#decoders = new Repeated((types) => {
      const columns = Object.entries(types ?? {}).map(([name, type]) => [name, typeOf(type)] as const)
      return new RowDecoder(new Map([...columns, ...declared]))
    })
  }

  decode(message: Message, changes: Change[]): void {
    if (isTombstone(message)) return
    const json = this.#json.reset(message.bytes, message.valueStart, message.valueEnd)
    const table = this.#table
    let data = NO_ROWS
    let old = NO_ROWS
    let type: string | undefined
    let timeMs: number | undefined
    let isDdl = false
    let decoder = this.#untyped
    table.clear()
    json.enterObject()
    for (let field = json.nextField(FIELDS); field; field = json.nextField(FIELDS)) {
      if (field === 'data') data = readRows(json)
      else if (field === 'old') old = json.readWith(this.#oldJson, readRows)
      else if (field === 'type' && json.peek() === QUOTE) type = json.readWord(TYPES)
      else if (field === 'database') table.readDatabase(json)
      else if (field === 'table') table.readName(json)
      else if (field === 'pkNames') table.readKey(json)
      else if (field === 'es') timeMs = readOptionalNumber(json)
      else if (field === 'mysqlType') decoder = this.#decoders.read(json)
      else if (field === 'sqlType') this.#ignored.read(json)
      else {
        isDdl ||= field === 'isDdl' && json.peek() === LETTER_T
        json.skipValue()
      }
    }
    json.finish()

    const op = type && OPS.get(type)
    if (type === 'ERASE') table.warnOfDrop()
    if (!type && !isDdl) throw unknownField(message, 'type', 'INSERT, UPDATE, DELETE or a kind of DDL')
    if (!op) return
    // Older versions of Alibaba's DTS put deleted rows in `old`.
    const rows = op === 'truncate' ? [undefined] : op === '-D' && data.length === 0 ? old : data
    if (op !== 'truncate' && (rows === NO_ROWS || rows.includes(undefined))) {
      throw badData(`"type" is ${type}, but "data" is no list of rows`)
    }
    if (op === 'update' && old.length > 0 && old.length !== rows.length) {
      throw badData(`"data" has ${rows.length} rows, but "old" has ${old.length}`)
    }
    for (let i = 0; i < rows.length; i++) {
      const change = table.change(op, rows[i], decoder, message)
      const changed = op === 'update' && i < old.length ? old[i] : undefined
      if (changed) change.before = decoder.decode(overlay(rows[i] as Row, changed))
      change.sourceTimeMs = timeMs || undefined
      changes.push(change)
    }
  }
}

function readRows(json: JsonReader): readonly (Row | undefined)[] {
  if (json.peek() !== OPEN_ARRAY) {
    json.skipValue()
    return NO_ROWS
  }
  json.enterArray()
  if (!json.nextItem()) return []
  // Most messages have one row, and an array that starts empty grows by sixteen.
  const rows = [json.readRowOrNull()]
  while (json.nextItem()) rows.push(json.readRowOrNull())
  return rows
}

/** Only where the string already is the type's spelling, which rules out integers, and dates such as 0000-00-00. */
function typeOf(mysqlType: unknown): ValueType {
  const text = typeof mysqlType === 'string' ? mysqlType.toLowerCase() : ''
  const decimal = /^(?:decimal|numeric)(?:\((\d+)(?:, ?(\d+))?\))?/.exec(text)
  if (decimal?.[1]) return { type: { kind: 'decimal', precision: Number(decimal[1]), scale: Number(decimal[2] ?? 0) } }
  if (decimal) return plainType('decimal')
  if (text === 'json') return plainType('json')
  return /^(?:(?:var)?char|(?:tiny|medium|long)?text)\b/.test(text) ? plainType('string') : UNTYPED
}
