import type { LogPosition } from '../../src/changelog/change.ts'
import type { Format } from '../../src/changelog/format.ts'
import { JsonReader, Vocabulary } from '../../src/changelog/json-reader.ts'
import { QUOTE } from '../../src/changelog/json-scanner.ts'
import { hasColumnsOf, overlay } from '../../src/changelog/overlay.ts'
import type { Row } from '../../src/changelog/row.ts'
import { badData } from '../../src/support/errors.ts'
import { isTombstone, unknownField } from './messages.ts'
import type { FormatContext, FormatOptions } from './options.ts'
import { TableFields } from './table-fields.ts'
import { declaredTypes } from './types/declared-types.ts'
import { RowDecoder } from './types/row-decoder.ts'

const FIELDS = new Vocabulary(['before', 'after', 'op_type', 'table', 'primary_keys', 'pos', 'op_ts'])
/** K is an update of the primary key, where GoldenGate is set to tell those apart. */
const OPS = { I: '+I', U: 'update', K: 'update', D: '-D', T: 'truncate' } as const
const OP_WORDS = new Vocabulary(Object.keys(OPS) as (keyof typeof OPS)[])

/** Oracle GoldenGate's JSON. By default it compresses updates to the key and the changed columns, and does not say so. */
export function oggJson(options: FormatOptions, context: FormatContext): Format {
  const json = new JsonReader()
  const table = new TableFields(context, { hasWholeRows: false })
  const decoder = new RowDecoder(declaredTypes(options, 'other'))
  return {
    decode(message, changes) {
      if (isTombstone(message)) return
      let before: Row | undefined
      let after: Row | undefined
      let opType: keyof typeof OPS | undefined
      let position: LogPosition | undefined
      let timeMs: number | undefined
      table.clear()
      json.reset(message.bytes, message.valueStart, message.valueEnd).enterObject()
      for (let field = json.nextField(FIELDS); field; field = json.nextField(FIELDS)) {
        if (field === 'before') before = readImage(json)
        else if (field === 'after') after = readImage(json)
        else if (field === 'op_type') opType = json.readWord(OP_WORDS)
        else if (field === 'table') table.readName(json)
        else if (field === 'primary_keys') table.readKey(json)
        else if (field === 'pos' && json.peek() === QUOTE) position = parsePosition(json.readString())
        else if (field === 'op_ts' && json.peek() === QUOTE) timeMs = parseTime(json.readString())
        else json.skipValue()
      }
      json.finish()

      if (!opType) throw unknownField(message, 'op_type', 'I, U, D or T')
      const op = OPS[opType]
      let row = op === 'truncate' ? undefined : op === '-D' ? before : after
      if (!row && op !== 'truncate') {
        throw badData(`"op_type" is ${opType}, but "${op === '-D' ? 'before' : 'after'}" holds no row`)
      }
      if (op === 'update' && row && before && !hasColumnsOf(row, before)) row = overlay(before, row)
      const change = table.change(op, row, decoder, message)
      if (op === 'update') {
        change.before = before && decoder.decode(before)
        change.isPartial = true
      }
      change.position = position
      change.sourceTimeMs = timeMs
      changes.push(change)
    },
  }
}

/** An image that the trail lacks is written as an empty object. */
function readImage(json: JsonReader): Row | undefined {
  const row = json.readRowOrNull()
  return row && row.fieldCount > 0 ? row : undefined
}

/** The trail file's number and the place in it, padded to 20 digits together. */
function parsePosition(text: string): LogPosition | undefined {
  return /^\d{1,24}$/.test(text) ? [Number(text.slice(0, -10)), Number(text.slice(-10))] : undefined
}

/** It names no zone, but it is only ever compared with others of the same source. */
function parseTime(text: string): number | undefined {
  return Date.parse(`${text.slice(0, 10)}T${text.slice(11, 23).replace('Z', '')}Z`) || undefined
}
