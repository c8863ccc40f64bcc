import type { Change, LogPosition } from '../../../src/changelog/change.ts'
import { type JsonReader, OTHER_FIELD, Vocabulary } from '../../../src/changelog/json-reader.ts'
import { QUOTE } from '../../../src/changelog/json-scanner.ts'
import { readOptionalNumber } from '../messages.ts'
import { binlogNumber, wholePosition } from '../positions.ts'
import { repeatedText } from '../repeated.ts'

/** The fields of Debezium's `source` that matter here. */
export const SOURCE_FIELDS = [
  'db',
  'schema',
  'table',
  'file',
  'ts_ms',
  'lsn',
  'pos',
  'row',
  'scn',
  'commit_lsn',
  'change_lsn',
  'event_serial_no',
] as const
export type SourceField = (typeof SOURCE_FIELDS)[number]

const WORDS = new Vocabulary(SOURCE_FIELDS)
const SQL_SERVER_LSN = /^([0-9a-f]{8}):([0-9a-f]{8}):([0-9a-f]{4})$/i

/** Where and when in the source database one change was made. It is filled anew for each message. */
export class SourceBlock {
  isPresent = false
  database: string | undefined
  schema: string | undefined
  table: string | undefined
  #timeMs: number | undefined
  #file: string | undefined
  /** Postgres's LSN, Oracle's SCN, or the place in a binlog file. */
  #offset: number | undefined
  /** The place among changes with the same offset. */
  #serial: number | undefined
  #commitLsn: string | undefined
  #changeLsn: string | undefined
  readonly #names = { db: repeatedText(), schema: repeatedText(), table: repeatedText(), file: repeatedText(2) }

  /** Forgets the last message's block. */
  clear(): void {
    if (!this.isPresent) return
    this.isPresent = false
    this.database = this.schema = this.table = this.#file = this.#commitLsn = this.#changeLsn = undefined
    this.#timeMs = this.#offset = this.#serial = undefined
  }

  readJson(json: JsonReader): void {
    if (json.takeNull()) return
    this.isPresent = true
    json.enterObject()
    for (let field = json.nextField(WORDS); field; field = json.nextField(WORDS)) {
      if (field === OTHER_FIELD) json.passValue()
      else this.readField(field, json)
    }
  }

  readField(field: SourceField, json: JsonReader): void {
    if (json.peek() !== QUOTE) this.setNumber(field, readOptionalNumber(json))
    else if (field === 'db') this.setText(field, this.#names.db.read(json))
    else if (field === 'schema') this.setText(field, this.#names.schema.read(json))
    else if (field === 'table') this.setText(field, this.#names.table.read(json))
    else if (field === 'file') this.setText(field, this.#names.file.read(json))
    else this.setText(field, json.readString())
  }

  setText(field: SourceField, text: string | undefined): void {
    this.isPresent = true
    if (field === 'db') this.database = text
    else if (field === 'schema') this.schema = text
    else if (field === 'table') this.table = text
    else if (field === 'file') this.#file = text
    else if (field === 'commit_lsn') this.#commitLsn = text
    else if (field === 'change_lsn') this.#changeLsn = text
    else if (field === 'scn' && text) this.#offset = Number(text)
  }

  setNumber(field: SourceField, value: number | undefined): void {
    this.isPresent = true
    if (value === undefined) return
    if (field === 'ts_ms') this.#timeMs = value
    else if (field === 'lsn' || field === 'scn') this.#offset = value
    else if (field === 'pos') {
      this.#offset = value
      this.#file ??= ''
    } else if (field === 'row' || field === 'event_serial_no') this.#serial = value
  }

  /** Gives the change its position and time. */
  stamp(change: Change): void {
    change.position = this.#position()
    // Old MySQL snapshots, and Flink CDC's, write zero for a time that they do not know.
    change.sourceTimeMs = this.#timeMs || undefined
  }

  #position(): LogPosition | undefined {
    if (this.#commitLsn !== undefined) {
      const commit = sqlServerLsn(this.#commitLsn)
      // A snapshot has no change of its own: it shows all that the commit did.
      const change = sqlServerLsn(this.#changeLsn ?? 'ffffffff:ffffffff:ffff')
      return commit && change && wholePosition([...commit, ...change, this.#serial ?? 0])
    }
    if (this.#offset === undefined) return undefined
    if (this.#file === undefined) return this.#offset > 0 ? wholePosition([this.#offset]) : undefined
    return wholePosition([binlogNumber(this.#file), this.#offset, this.#serial ?? 0])
  }
}

function sqlServerLsn(text: string): number[] | undefined {
  return SQL_SERVER_LSN.exec(text)
    ?.slice(1)
    .map((part) => Number.parseInt(part, 16))
}
