// One message's changes, as they pass between two threads of one build. They are never stored. In 32-bit words:
//
//   message: count of changes | 1 if the format asked for its headers | each change
//   change:  table's number | op and flags | [source time: 2] | [parts of the position | each: 2] | [row] | [old image]
//   row:     1 if it is built | start | end | hash | count of fields | each field's facts | [a built row's JSON]
//
// Places are as the main thread needs them: in its own buffer of the message or, for a built row, in the packed memory.
// So a row's facts serve as its tape where they lie, and unpacking costs the same however many columns there are.

import { Change, type SourceTable } from '../../changelog/change.ts'
import type { Message } from '../../changelog/message.ts'
import {
  FIELD_WIDTH,
  NAME_END,
  NAME_HASH,
  NAME_START,
  Row,
  VALUE_END,
  VALUE_HASH,
  VALUE_START,
} from '../../changelog/row.ts'
import { copyBytes, viewOf } from '../../support/bytes.ts'

export const NOT_PACKED = -1

const OPS: readonly Change['op'][] = ['+I', 'update', '-D', '+U', '-U', 'tombstone', 'truncate']
const OP_MASK = 7
const HAS_TIME = 8
const HAS_POSITION = 16
const HAS_ROW = 32
const HAS_BEFORE = 64
const BEFORE_IS_ROW = 128
const IS_PARTIAL = 256
const MAY_PRECEDE_ADD = 512
const ROW_HEAD_WORDS = 5
const MOST_TABLES = 10_000

/** The same memory, in each way that it is read. */
export class Words {
  readonly bytes: Buffer
  readonly view: DataView
  readonly words: Int32Array

  constructor(bytes: Buffer) {
    this.bytes = bytes
    this.view = viewOf(bytes)
    this.words = new Int32Array(bytes.buffer, bytes.byteOffset, bytes.length >> 2)
  }
}

/** A message on the decoding thread. */
export interface CopiedMessage extends Message {
  /** How much further on it lies in the main thread's buffer. */
  readonly shift: number
  readonly isAskedForHeaders: boolean
}

const wordsFor = (bytes: number): number => (bytes + 3) >> 2

function rowWords(row: Row | undefined): number {
  return row === undefined ? 0 : ROW_HEAD_WORDS + row.fieldCount * FIELD_WIDTH + wordsFor(row.end - row.start)
}

export class ChangePacker {
  readonly #numbers = new WeakMap<SourceTable, number>()
  #tableCount = 0
  #lastTable: SourceTable | undefined
  #lastNumber = 0

  /** Gives where the changes end, or NOT_PACKED if there is no room or they hold what only a rare message does. */
  pack(changes: readonly Change[], message: CopiedMessage, out: Words, start: number): number {
    const { words, view } = out
    let at = start + 2
    if (at > words.length) return NOT_PACKED
    words[start] = changes.length
    words[start + 1] = message.isAskedForHeaders ? 1 : 0
    for (let i = 0; i < changes.length; i++) {
      const change = changes[i]
      const { row, before, position, sourceTimeMs } = change
      if (change.unavailable !== undefined || change.otherKey !== undefined) return NOT_PACKED
      if (at + 5 + 2 * (position?.length ?? 0) + rowWords(row) + rowWords(before) > words.length) return NOT_PACKED
      words[at++] = this.#numberOf(change.table)
      words[at++] = flagsOf(change)
      if (sourceTimeMs !== undefined) {
        view.setFloat64(4 * at, sourceTimeMs, true)
        at += 2
      }
      if (position !== undefined) {
        words[at++] = position.length
        for (let part = 0; part < position.length; part++, at += 2) view.setFloat64(4 * at, position[part], true)
      }
      if (row !== undefined) at = packRow(row, message, out, at)
      if (before !== undefined && before !== row) at = packRow(before, message, out, at)
    }
    return at
  }

  #numberOf(table: SourceTable): number {
    if (table !== this.#lastTable) {
      if (!this.#numbers.has(table)) this.#numbers.set(table, this.#tableCount++ | 0)
      this.#lastTable = table
      this.#lastNumber = this.#numbers.get(table) as number
    }
    return this.#lastNumber
  }
}

function flagsOf({ op, row, before, position, sourceTimeMs, isPartial, mayPrecedeAdd }: Change): number {
  let flags = 0
  while (OPS[flags] !== op) flags++
  if (sourceTimeMs !== undefined) flags |= HAS_TIME
  if (position !== undefined) flags |= HAS_POSITION
  if (row !== undefined) flags |= HAS_ROW
  if (before !== undefined) flags |= before === row ? BEFORE_IS_ROW : HAS_BEFORE
  if (isPartial) flags |= IS_PARTIAL
  return mayPrecedeAdd ? flags | MAY_PRECEDE_ADD : flags
}

function packRow(row: Row, message: CopiedMessage, { words, view }: Words, first: number): number {
  const { start, end, fieldCount } = row
  const isBuilt = row.bytes !== message.bytes
  const textAt = first + ROW_HEAD_WORDS + fieldCount * FIELD_WIDTH
  const shift = isBuilt ? 4 * textAt - start : message.shift
  let at = first
  words[at++] = isBuilt ? 1 : 0
  words[at++] = start + shift
  words[at++] = end + shift
  words[at++] = row.hash
  words[at++] = fieldCount
  for (let field = 0; field < fieldCount; field++, at += FIELD_WIDTH) {
    words[at + NAME_START] = row.nameStart(field) + shift
    words[at + NAME_END] = row.nameEnd(field) + shift
    words[at + NAME_HASH] = row.nameHash(field)
    words[at + VALUE_START] = row.valueStart(field) + shift
    words[at + VALUE_END] = row.valueEnd(field) + shift
    words[at + VALUE_HASH] = row.valueHash(field)
  }
  if (!isBuilt) return textAt
  copyBytes(row.view, start, end - start, view, 4 * textAt)
  return textAt + wordsFor(end - start)
}

/** Reads what one packer wrote. Its rows refer to the packed memory, which must never change. */
export class ChangeUnpacker {
  /** By their numbers. Tables do not travel: the first message of each is decoded here as well, to find its table. */
  readonly #tables = new Map<number, SourceTable>()
  #lastNumber = -1
  #lastTable: SourceTable | undefined
  /** Of the change that the last message was given up at: its place among the changes, and its table's number. */
  #unknown: { readonly index: number; readonly number: number } | undefined
  #bytes: Buffer = Buffer.alloc(0)
  #view = viewOf(this.#bytes)
  #at = 0

  /** Appends the message's changes. If it gives false it has appended none: decode the message, and then call `learn`. */
  unpack(from: Words, start: number, message: Message, changes: Change[]): boolean {
    const { words, view } = from
    if (words[start + 1] === 1 && message.headers().length > 0) return false
    const countBefore = changes.length
    this.#at = start + 2
    for (let left = words[start]; left > 0; left--) {
      let at = this.#at
      const number = words[at++]
      const table = this.#tableOf(number)
      if (table === undefined) {
        this.#unknown = { index: changes.length, number }
        changes.length = countBefore
        return false
      }
      const flags = words[at++]
      const timeAt = at
      if (flags & HAS_TIME) at += 2
      const positionAt = at
      if (flags & HAS_POSITION) at += 1 + 2 * words[at]
      this.#at = at
      const row = flags & HAS_ROW ? this.#row(from, message) : undefined
      const change = new Change(OPS[flags & OP_MASK], row, table, message)
      if (flags & (HAS_BEFORE | BEFORE_IS_ROW)) change.before = flags & HAS_BEFORE ? this.#row(from, message) : row
      if (flags & HAS_TIME) change.sourceTimeMs = view.getFloat64(4 * timeAt, true)
      if (flags & HAS_POSITION) change.position = positionIn(from, positionAt)
      change.isPartial = (flags & IS_PARTIAL) !== 0
      change.mayPrecedeAdd = (flags & MAY_PRECEDE_ADD) !== 0
      changes.push(change)
    }
    return true
  }

  learn(changes: readonly Change[]): void {
    if (this.#unknown === undefined) return
    const { index, number } = this.#unknown
    this.#unknown = undefined
    if (this.#tables.size >= MOST_TABLES) this.#tables.clear()
    if (index < changes.length) this.#tables.set(number, changes[index].table)
  }

  #tableOf(number: number): SourceTable | undefined {
    if (number !== this.#lastNumber || this.#lastTable === undefined) {
      this.#lastNumber = number
      this.#lastTable = this.#tables.get(number)
    }
    return this.#lastTable
  }

  #row({ bytes, view, words }: Words, message: Message): Row {
    const at = this.#at
    const start = words[at + 1]
    const end = words[at + 2]
    const hash = words[at + 3]
    const fieldCount = words[at + 4]
    const first = at + ROW_HEAD_WORDS
    this.#at = first + fieldCount * FIELD_WIDTH
    if (words[at] === 1) {
      this.#at += wordsFor(end - start)
      return new Row(bytes, view, start, end, hash, words, first, fieldCount)
    }
    if (message.bytes !== this.#bytes) {
      this.#bytes = message.bytes
      this.#view = viewOf(message.bytes)
    }
    return new Row(this.#bytes, this.#view, start, end, hash, words, first, fieldCount)
  }
}

function positionIn({ words, view }: Words, at: number): number[] {
  const position = words[at] === 0 ? [] : [view.getFloat64(4 * at + 4, true)]
  for (let part = 1; part < words[at]; part++) position.push(view.getFloat64(4 * at + 4 + 8 * part, true))
  return position
}
