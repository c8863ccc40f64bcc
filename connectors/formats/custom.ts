import { Change, type LogPosition, type Op, type SourceTable } from '../../src/changelog/change.ts'
import type { Format } from '../../src/changelog/format.ts'
import { parseRow } from '../../src/changelog/json-reader.ts'
import { type Header, keyOf, type Message, payloadOf } from '../../src/changelog/message.ts'
import type { Row } from '../../src/changelog/row.ts'
import { stringifyValue } from '../../src/changelog/values.ts'
import { badData, messageOf } from '../../src/support/errors.ts'
import type { FormatOptions } from './options.ts'
import { wholePosition } from './positions.ts'
import { Tables } from './tables.ts'
import { declaredTypes } from './types/declared-types.ts'
import { RowDecoder } from './types/row-decoder.ts'

/** The buffers are shared with other messages: read them, and do not change them. */
export interface CustomMessage {
  readonly key: Buffer | null
  /** Null for a tombstone. */
  readonly value: Buffer | null
  readonly headers: readonly Header[]
  readonly topic: string
  readonly partition: number
  readonly offset: number
}

export interface CustomChange {
  /** An `update` has its new row, and may have `before`. A `tombstone` has its key as its row, a `truncate` no row. */
  readonly op: Op | 'update' | 'tombstone' | 'truncate'
  /** Bigints stay exact, a Date becomes ISO 8601, and a Uint8Array becomes base64. */
  readonly row?: object
  readonly before?: object
  /** The source table's name, for filters and truncates. */
  readonly table?: string
  /** The columns of the source table's own key. */
  readonly key?: readonly string[]
  readonly position?: LogPosition
  readonly sourceTimeMs?: number
  /** Whether columns that `row` lacks keep their stored values. */
  readonly isPartial?: boolean
}

export interface FormatDefinition {
  /**
   * Decides the default `match`. `retract`, the default: every old row is retracted whole. `cdc`: rows are known by
   * the source's key. `upsert`: the last write to the sink's key wins.
   */
  readonly style?: SourceTable['style']
  /** Column types, written as in the `types` option, which overrides them. */
  readonly types?: Readonly<Record<string, string>>
  /** The same message must always give the same changes. Whatever this throws makes the message bad data. */
  decode(message: CustomMessage): CustomChange | Iterable<CustomChange> | undefined | null
}

const OPS: readonly string[] = ['+I', '+U', '-U', '-D', 'update', 'tombstone', 'truncate']

export function customFormat(definition: FormatDefinition): (options: FormatOptions) => Format {
  return (options) => {
    const decoder = new RowDecoder(
      declaredTypes({ ...options, types: { ...definition.types, ...options.types } }, 'other'),
    )
    const tables = new Tables(definition.style ?? 'retract')
    const toRow = (given: object | undefined, field: string): Row => {
      if (typeof given !== 'object' || given === null || Array.isArray(given)) {
        throw badData(`it gave a change whose "${field}" is no object`)
      }
      return decoder.decode(parseRow(Buffer.from(stringifyValue(given))))
    }
    const toChange = (given: CustomChange, message: Message): Change => {
      const { op, before, position } = given
      if (given instanceof Promise) throw badData('its decode function must not be async')
      if (!OPS.includes(op)) throw badData(`it gave the op ${JSON.stringify(op)}, and not one of ${OPS.join(', ')}`)
      const table = tables.get(
        undefined,
        undefined,
        given.table,
        given.key?.length ? given.key : undefined,
        decoder.types,
      )
      const change = new Change(op, op === 'truncate' ? undefined : toRow(given.row, 'row'), table, message)
      if (op === 'update' && before) change.before = toRow(before, 'before')
      change.position = position && wholePosition([...position])
      if (position && !change.position) throw badData('it gave a position that is no list of whole numbers')
      change.sourceTimeMs = given.sourceTimeMs
      change.isPartial = given.isPartial === true
      return change
    }
    return {
      decode(message, changes) {
        try {
          const result = definition.decode(toCustomMessage(message)) ?? []
          for (const given of Symbol.iterator in result ? result : [result]) changes.push(toChange(given, message))
        } catch (error) {
          throw badData(`the format ${options.format} failed: ${messageOf(error)}`)
        }
      },
    }
  }
}

function toCustomMessage(message: Message): CustomMessage {
  const { origin, offset } = message
  return {
    key: keyOf(message) ?? null,
    value: payloadOf(message) ?? null,
    get headers() {
      return message.headers()
    },
    topic: origin.topic,
    partition: origin.partition,
    offset,
  }
}
