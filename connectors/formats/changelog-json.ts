import { Change, type Op } from '../../src/changelog/change.ts'
import type { Format } from '../../src/changelog/format.ts'
import { JsonReader, Vocabulary } from '../../src/changelog/json-reader.ts'
import { OPEN_OBJECT } from '../../src/changelog/json-scanner.ts'
import type { Row } from '../../src/changelog/row.ts'
import { badData } from '../../src/support/errors.ts'
import { isTombstone, unknownField } from './messages.ts'
import type { FormatOptions } from './options.ts'
import { Tables } from './tables.ts'
import { declaredTypes } from './types/declared-types.ts'
import { RowDecoder } from './types/row-decoder.ts'

const FIELDS = new Vocabulary(['op', 'data'])
const OPS = new Vocabulary<Op>(['+I', '+U', '-U', '-D'])

/** `{"op":"+I","data":{...}}`. A tombstone says nothing here, since every retraction carries its row. */
export function changelogJson(options: FormatOptions): Format {
  const json = new JsonReader()
  const decoder = new RowDecoder(declaredTypes(options, 'other'))
  const table = new Tables('retract', { hasWholeRows: true }).unnamed(undefined, decoder.types)
  return {
    decode(message, changes) {
      if (isTombstone(message)) return
      let op: Op | undefined
      let row: Row | undefined
      json.reset(message.bytes, message.valueStart, message.valueEnd).enterObject()
      for (let field = json.nextField(FIELDS); field; field = json.nextField(FIELDS)) {
        if (field === 'op') op = json.readWord(OPS)
        else if (field === 'data' && json.peek() === OPEN_OBJECT) row = json.readRow()
        else json.skipValue()
      }
      json.finish()
      if (!op) throw unknownField(message, 'op', '+I, +U, -U or -D')
      if (!row) throw badData('"data" holds no row')
      changes.push(new Change(op, decoder.decode(row), table, message))
    },
  }
}
