import { Change, type SourceTable } from '../../src/changelog/change.ts'
import type { JsonReader } from '../../src/changelog/json-reader.ts'
import type { Message } from '../../src/changelog/message.ts'
import type { Row } from '../../src/changelog/row.ts'
import type { FormatContext } from './options.ts'
import { repeatedNames, repeatedText } from './repeated.ts'
import { Tables } from './tables.ts'
import type { RowDecoder } from './types/row-decoder.ts'

/** The fields by which a message of Canal, Maxwell or GoldenGate names its table. It is filled anew for each message. */
export class TableFields {
  name: string | undefined
  key: SourceTable['key']
  #database: string | undefined
  readonly #log: FormatContext['log']
  readonly #tables: Tables
  readonly #databases = repeatedText()
  readonly #names = repeatedText()
  readonly #keys = repeatedNames()

  constructor({ log }: FormatContext, rows: { readonly hasWholeRows: boolean }) {
    this.#log = log
    this.#tables = new Tables('cdc', rows)
  }

  clear(): void {
    this.#database = this.name = this.key = undefined
  }

  readDatabase(json: JsonReader): void {
    this.#database = this.#databases.read(json)
  }

  readName(json: JsonReader): void {
    this.name = this.#names.read(json)
  }

  readKey(json: JsonReader): void {
    this.key = this.#keys.read(json)
  }

  /** A change of this table. The row is not yet decoded. */
  change(op: Change['op'], row: Row | undefined, decoder: RowDecoder, message: Message): Change {
    const table = this.#tables.get(this.#database, undefined, this.name, this.key, decoder.types)
    const change = new Change(op, row && decoder.decode(row), table, message)
    // Flink names no table, and writes an update as a delete and an insert.
    change.mayPrecedeAdd = op === '-D' && this.name === undefined
    return change
  }

  /** A drop is often half of a swap for a rebuilt table, whose rows no message brings, so emptying the sink would lose them. */
  warnOfDrop(): void {
    const table = [this.#database, this.name].filter(Boolean).join('.')
    this.#log.warn({ table }, 'The source dropped a table. Any rows that came from it are kept')
  }
}
