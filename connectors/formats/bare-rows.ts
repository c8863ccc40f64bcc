import { Vocabulary } from '../../src/changelog/json-reader.ts'
import { OPEN_ARRAY, OPEN_OBJECT } from '../../src/changelog/json-scanner.ts'
import type { Row } from '../../src/changelog/row.ts'
import { badData } from '../../src/support/errors.ts'
import { markedFormat } from './guess.ts'
import { Memo } from './memo.ts'

const KINDS = ['op', 'op_type', 'type']
const BODIES = ['before', 'after', 'data', 'source', 'isDdl']
const FLAT_MARKS = ['__deleted', '__op']
const MARKS = new Vocabulary([...KINDS, ...BODIES, ...FLAT_MARKS])

const hasMarks = new Memo((names: readonly string[]) => names.some((name) => [...KINDS, ...FLAT_MARKS].includes(name)))

/**
 * Any object can be taken for a row, so a format of bare rows would make a table out of another format's envelopes.
 * `names` are those of the row's schema, if it has one, and `family` is how the formats in use end: `json` or `avro`.
 */
export function requireBareRow(row: Row, names: readonly string[] | undefined, family: string): void {
  const format = names === undefined || hasMarks.of(names) ? envelopeFormat(row) : undefined
  if (format) throw badData(`the value is no bare row, but a message of ${format.replace(/json$/, family)}`)
}

/** The format that a row really is a message of. Most rows cost one look-up a column. */
function envelopeFormat(row: Row): string | undefined {
  let hasKind = false
  let hasBody = false
  for (let field = 0; field < row.fieldCount; field++) {
    const mark = MARKS.indexOfField(row, field)
    if (mark < 0) continue
    if (mark >= KINDS.length + BODIES.length) return 'debezium-flat-json'
    if (mark < KINDS.length) hasKind = true
    else hasBody ||= row.bytes[row.valueStart(field)] > 0x39 && !row.isNull(field)
  }
  return hasKind && hasBody ? markedFormat(outlineOfRow(row)) : undefined
}

/** With its objects and arrays left empty, since they may be large and only their kind counts. */
function outlineOfRow(row: Row): Record<string, unknown> {
  const valueAt = (field: number): unknown => {
    const first = row.bytes[row.valueStart(field)]
    return first === OPEN_OBJECT ? {} : first === OPEN_ARRAY ? [] : JSON.parse(row.valueJson(field))
  }
  return Object.fromEntries(row.names().map((name, field) => [name, valueAt(field)]))
}

export const PLAIN_KEY_ADVICE = 'If keys are plain values, name their column with the key-column option'
