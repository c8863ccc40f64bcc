import type { Change, LogPosition } from '../../src/changelog/change.ts'
import type { Format } from '../../src/changelog/format.ts'
import { JsonReader, Vocabulary } from '../../src/changelog/json-reader.ts'
import { OPEN_OBJECT, QUOTE } from '../../src/changelog/json-scanner.ts'
import type { Message } from '../../src/changelog/message.ts'
import { overlay } from '../../src/changelog/overlay.ts'
import type { Row } from '../../src/changelog/row.ts'
import { badData } from '../../src/support/errors.ts'
import { JsonKeys } from './key-reader.ts'
import { MessageKeys } from './keys.ts'
import { Memo } from './memo.ts'
import { isTombstone, readOptionalNumber, unknownField } from './messages.ts'
import type { FormatContext, FormatOptions } from './options.ts'
import { binlogNumber, wholePosition } from './positions.ts'
import { TableFields } from './table-fields.ts'
import { declaredTypes } from './types/declared-types.ts'
import { RowDecoder } from './types/row-decoder.ts'

const FIELDS = new Vocabulary(['data', 'old', 'type', 'database', 'table', 'primary_key_columns', 'ts', 'position'])
const OPS = new Map<string, Change['op']>([
  ['insert', '+I'],
  ['bootstrap-insert', '+I'],
  ['update', 'update'],
  ['delete', '-D'],
  ['truncate', 'truncate'],
])
const TYPES = new Vocabulary([
  ...OPS.keys(),
  ...['table-create', 'table-alter', 'table-drop', 'database-create', 'database-alter', 'database-drop'],
  ...['bootstrap-start', 'bootstrap-complete', 'heartbeat'],
])
const KEY_PREFIX = 'pk.'

export function maxwellJson(options: FormatOptions, context: FormatContext): Format {
  return new MaxwellJson(options, context)
}

/** Maxwell's messages: one row each, and in `old` only the columns that changed. */
class MaxwellJson implements Format {
  readonly #json = new JsonReader()
  readonly #oldJson = new JsonReader()
  readonly #table: TableFields
  readonly #messageKeys = new MessageKeys(new JsonKeys())
  /** By the fields of a message's key, and then by table. */
  readonly #keyColumns = new Memo<readonly string[], Map<string | undefined, readonly string[] | undefined>>(
    () => new Map(),
  )
  readonly #decoder: RowDecoder

  constructor(options: FormatOptions, context: FormatContext) {
    this.#table = new TableFields(context, { hasWholeRows: true })
    this.#decoder = new RowDecoder(declaredTypes(options, 'other'))
  }

  decode(message: Message, changes: Change[]): void {
    if (isTombstone(message)) return
    const json = this.#json.reset(message.bytes, message.valueStart, message.valueEnd)
    const table = this.#table
    let data: Row | undefined
    let old: Row | undefined
    let type: string | undefined
    let seconds: number | undefined
    let position: LogPosition | undefined
    table.clear()
    json.enterObject()
    for (let field = json.nextField(FIELDS); field; field = json.nextField(FIELDS)) {
      const first = json.peek()
      if (field === 'data' && first === OPEN_OBJECT) data = json.readRow()
      else if (field === 'old' && first === OPEN_OBJECT) old = json.readWith(this.#oldJson, readRow)
      else if (field === 'type' && first === QUOTE) type = json.readWord(TYPES)
      else if (field === 'database') table.readDatabase(json)
      else if (field === 'table') table.readName(json)
      else if (field === 'primary_key_columns') table.readKey(json)
      else if (field === 'ts') seconds = readOptionalNumber(json)
      else if (field === 'position' && first === QUOTE) position = parsePosition(json.readString())
      else json.skipValue()
    }
    json.finish()

    if (!type) throw unknownField(message, 'type', 'insert, update, delete, or a kind of DDL or bootstrap event')
    if (type === 'table-drop') table.warnOfDrop()
    const op = OPS.get(type)
    if (!op) return
    if (op === 'truncate') data = undefined
    else if (!data) throw badData(`"type" is ${type}, but "data" holds no row`)
    if (data) table.key ??= this.#keyOf(message, table.name, data)
    const change = table.change(op, data, this.#decoder, message)
    if (op === 'update' && data && old) change.before = this.#decoder.decode(overlay(data, old))
    change.position = position
    change.sourceTimeMs = seconds ? seconds * 1000 : undefined
    changes.push(change)
  }

  /** A message's key has a field `pk.name` for each key column, in lower case. */
  #keyOf(message: Message, table: string | undefined, row: Row): readonly string[] | undefined {
    const fields = this.#messageKeys.read(message)
    if (!fields) return undefined
    const byTable = this.#keyColumns.of(fields)
    if (!byTable.has(table)) {
      const names = row.names()
      const columns = fields
        .filter((field) => field.startsWith(KEY_PREFIX))
        .map((field) => field.slice(KEY_PREFIX.length))
        .map((column) => names.find((name) => name.toLowerCase() === column.toLowerCase()) ?? column)
      byTable.set(table, columns.length > 0 ? columns : undefined)
    }
    return byTable.get(table)
  }
}

function readRow(json: JsonReader): Row {
  return json.readRow()
}

/** As in `mysql-bin.000012:4711`. */
function parsePosition(text: string): LogPosition | undefined {
  const colon = text.lastIndexOf(':')
  return wholePosition([binlogNumber(text.slice(0, colon)), Number(text.slice(colon + 1))])
}
