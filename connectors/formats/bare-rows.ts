import { Vocabulary } from '../../src/changelog/json-reader.ts'
import type { Row } from '../../src/changelog/row.ts'
import { badData } from '../../src/support/errors.ts'
import { markedFormat } from './guess.ts'

const KINDS = ['op', 'op_type', 'type']
const BODIES = ['before', 'after', 'data', 'source', 'isDdl']
const FLAT_MARKS = ['__deleted', '__op']
const MARKS = new Vocabulary([...KINDS, ...BODIES, ...FLAT_MARKS])

/**
 * Any object can be taken for a row, so a format of bare rows would make a table out of another format's envelopes.
 * Gives the format that a row really is a message of. Most rows cost one look-up a column.
 */
export function envelopeFormat(row: Row): string | undefined {
  let hasKind = false
  let hasBody = false
  for (let field = 0; field < row.fieldCount; field++) {
    const mark = MARKS.indexOfField(row, field)
    if (mark < 0) continue
    if (mark >= KINDS.length + BODIES.length) return 'debezium-flat-json'
    if (mark < KINDS.length) hasKind = true
    else hasBody ||= row.bytes[row.valueStart(field)] > 0x39 && !row.isNull(field)
  }
  return hasKind && hasBody ? markedFormat(JSON.parse(row.toString())) : undefined
}

/** `family` is how the names of the formats in use end: `json` or `avro`. */
export function notBareRow(format: string, family: string): Error {
  return badData(`the value is no bare row, but a message of ${format.replace(/json$/, family)}`)
}

export const PLAIN_KEY_ADVICE = 'If keys are plain values, name their column with the key-column option'
