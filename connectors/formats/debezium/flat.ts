import type { Change } from '../../../src/changelog/change.ts'
import type { ColumnTypes } from '../../../src/changelog/columns.ts'
import type { Format } from '../../../src/changelog/format.ts'
import { JsonReader, Vocabulary } from '../../../src/changelog/json-reader.ts'
import { ABSENT, type Message } from '../../../src/changelog/message.ts'
import type { Row } from '../../../src/changelog/row.ts'
import { RowBuilder } from '../../../src/changelog/row-builder.ts'
import { badData } from '../../../src/support/errors.ts'
import { PLAIN_KEY_ADVICE, requireBareRow } from '../bare-rows.ts'
import { JsonKeys, type KeyReader } from '../key-reader.ts'
import { Memo } from '../memo.ts'
import { isTombstone, unknownWord } from '../messages.ts'
import type { FormatContext, FormatOptions } from '../options.ts'
import { JsonRows, type RowReader } from '../rows.ts'
import { declaredTypes } from '../types/declared-types.ts'
import { DebeziumEvents, type DebeziumOp, isNotice, OLD_KEY_HEADER, OPS } from './events.ts'
import { Placeholders } from './placeholders.ts'
import { SOURCE_FIELDS, type SourceField } from './source-block.ts'

const OTHER_SOURCE_FIELDS =
  'version connector name snapshot sequence txId xmin server_id gtid thread query ts_us ts_ns'.split(' ')
const TRANSACTION_FIELDS = ['id', 'total_order', 'data_collection_order']

/** What `add.fields` can put in a row, with the field of `source` that each repeats. A bare `ts_ms` is the envelope's. */
const ADDED: (readonly [column: string, meaning?: SourceField | 'deleted' | 'op'])[] = [
  ['__deleted', 'deleted'],
  ['__op', 'op'],
  ...SOURCE_FIELDS.map((field) => [`__${field}`, field === 'ts_ms' ? undefined : field] as const),
  ...SOURCE_FIELDS.map((field) => [`__source_${field}`, field] as const),
  ...OTHER_SOURCE_FIELDS.flatMap((field) => [[`__${field}`] as const, [`__source_${field}`] as const]),
  ...TRANSACTION_FIELDS.flatMap((field) => [[`__${field}`] as const, [`__transaction_${field}`] as const]),
].filter(([column]) => column !== '__id') as typeof ADDED
const ADDED_COLUMNS = new Vocabulary(ADDED.map(([column]) => column))
const FLAGS = new Vocabulary(['true', 'false'])
const OP_WORDS = new Vocabulary(OPS)

export function debeziumFlatJson(options: FormatOptions, context: FormatContext): Format {
  const declared = declaredTypes(options, 'connect')
  const keys = new JsonKeys(declared, options['key-column'])
  const values = new JsonRows({ declared, standIns: new Placeholders(options.placeholder) })
  return new FlatDebezium(keys, values, 'json', context)
}

/** Debezium after its ExtractNewRecordState transform: the new row alone, and `__deleted` or a tombstone to delete. */
export class FlatDebezium implements Format {
  readonly #events: DebeziumEvents
  readonly #values: RowReader
  readonly #family: string
  readonly #context: FormatContext
  readonly #json = new JsonReader()
  readonly #builder = new RowBuilder()
  readonly #ownTypes = new Memo((types: ColumnTypes) => new Map([...types].filter(([name]) => !isAddedColumn(name))))
  readonly #namesAdded = new Memo((names: readonly string[]) => names.some(isAddedColumn))
  /** What the row in hand says of itself. */
  #op: DebeziumOp | undefined
  #isDeleted = false
  #hasWarned = false

  constructor(keys: KeyReader, values: RowReader, family: 'json' | 'avro', context: FormatContext) {
    this.#events = new DebeziumEvents(keys)
    this.#values = values
    this.#family = family
    this.#context = context
  }

  decode(message: Message, changes: Change[]): void {
    const value = isTombstone(message)
      ? undefined
      : this.#values.read(message.bytes, message.valueStart, message.valueEnd)
    if (!value) {
      this.#decodeTombstone(message, changes)
      return
    }
    const row = this.#takeAddedFields(value)
    const { decoder, names } = this.#values
    requireBareRow(row, names, this.#family)
    if (this.#op === 'm' || (row.fieldCount === 1 && isNotice(row.names()))) return
    // With no columns left, a delete goes by its key.
    const before = this.#op === 'd' && row.fieldCount > 0 ? row : undefined
    const after = this.#op === 'd' ? undefined : row
    const types = this.#ownTypes.of(decoder.types)
    const change = this.#events.change(this.#op ?? 'u', before, after, decoder, types, message)
    // A row that does not say what it is may be the create of a key change.
    if (!this.#op) change.otherKey = this.#events.keys.fromHeader(message, OLD_KEY_HEADER)
    changes.push(change)
  }

  #decodeTombstone(message: Message, changes: Change[]): void {
    const tombstone = this.#events.tombstone(message)
    if (tombstone) changes.push(tombstone)
    else if (message.keyStart !== ABSENT) throw badData(`a tombstone's key names no columns. ${PLAIN_KEY_ADVICE}`)
    else if (!this.#hasWarned) {
      this.#hasWarned = true
      this.#context.log.warn(
        'A tombstone has no key, and deletes nothing. Unless rows have __deleted, dump the keys too',
      )
    }
  }

  /** Gives the table's own columns, and notes what the others say. */
  #takeAddedFields(value: Row): Row {
    const { names, setAside } = this.#values
    this.#events.source.clear()
    this.#op = undefined
    this.#isDeleted = false
    const hasAdded = (names === undefined || this.#namesAdded.of(names)) && this.#readAddedFields(value)
    if (setAside) this.#readAddedFields(setAside)
    if (this.#isDeleted && this.#op !== 't') this.#op = 'd'
    return hasAdded ? this.#builder.subset(value, isOwnField) : value
  }

  /** Gives whether the row has any. */
  #readAddedFields(row: Row): boolean {
    let hasAny = false
    for (let field = 0; field < row.fieldCount; field++) {
      const added = ADDED_COLUMNS.indexOfField(row, field)
      if (added < 0) continue
      hasAny = true
      const meaning = ADDED[added][1]
      if (!meaning || row.isNull(field)) continue
      if (meaning === 'deleted') this.#isDeleted = flagIn(row, field)
      else if (meaning === 'op') {
        this.#op = OP_WORDS.wordIn(row, field)
        if (!this.#op) throw unknownWord('__op', row.valueJson(field), 'c, r, u, d, t or m')
      } else
        this.#events.source.readField(meaning, this.#json.reset(row.bytes, row.valueStart(field), row.valueEnd(field)))
    }
    return hasAny
  }
}

export function isAddedColumn(name: string): boolean {
  return ADDED.some(([column]) => column === name)
}

function isOwnField(row: Row, field: number): boolean {
  return ADDED_COLUMNS.indexOfField(row, field) < 0
}

/** Debezium writes it as a string, and some converters as a boolean. */
function flagIn(row: Row, field: number): boolean {
  const text = FLAGS.wordIn(row, field) ?? row.valueJson(field)
  if (text === 'true' || text === 'false') return text === 'true'
  throw unknownWord('__deleted', text, 'true or false')
}
