// One message's changes, as they pass between two threads of one build. They are never stored. In 32-bit words:
//
//   message: count of changes | 1 if the format asked for its headers | each change
//   change:  table's number | op and flags | [source time: 2] | [parts of the position | each: 2] | [row] | [old image]
//   row:     start in the message, or BUILT | length | hash | count of fields | each field's facts | [a built row's JSON]
//
// A field's places count from its row's start.

import { Change, type SourceTable } from '../../changelog/change.ts'
import { ABSENT, type Message } from '../../changelog/message.ts'
import { FIELD_WIDTH, type Row } from '../../changelog/row.ts'
import { noteField, RowTape } from '../../changelog/row-tape.ts'
import { ByteWriter, copyBytes, viewOf } from '../../support/bytes.ts'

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
const BUILT = -1
const ROW_HEAD_WORDS = 4
const BLOCK_BYTES = 64 * 1024
const MOST_TABLES = 10_000

/** The same memory, in both the ways that it is read. */
export interface Words {
  readonly words: Int32Array
  readonly view: DataView
}

/** Where a message's first byte is. */
export function startOf({ keyStart, valueStart }: Message): number {
  return keyStart === ABSENT || (valueStart !== ABSENT && valueStart < keyStart) ? valueStart : keyStart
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
  pack(changes: readonly Change[], hasAskedForHeaders: boolean, out: Words, start: number): number {
    const { words, view } = out
    let at = start + 2
    if (at > words.length) return NOT_PACKED
    words[start] = changes.length
    words[start + 1] = hasAskedForHeaders ? 1 : 0
    for (let i = 0; i < changes.length; i++) {
      const change = changes[i]
      const { row, before, position, sourceTimeMs, message } = change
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

function packRow(row: Row, message: Message, { words, view }: Words, first: number): number {
  const { start, fieldCount } = row
  const length = row.end - start
  const isBuilt = row.bytes !== message.bytes
  let at = first
  words[at++] = isBuilt ? BUILT : start - startOf(message)
  words[at++] = length
  words[at++] = row.hash
  words[at++] = fieldCount
  for (let field = 0; field < fieldCount; field++) {
    words[at++] = row.nameStart(field) - start
    words[at++] = row.nameEnd(field) - start
    words[at++] = row.nameHash(field)
    words[at++] = row.valueStart(field) - start
    words[at++] = row.valueEnd(field) - start
    words[at++] = row.valueHash(field)
  }
  if (!isBuilt) return at
  copyBytes(row.view, start, length, view, 4 * at)
  return at + wordsFor(length)
}

/** Reads what one packer wrote. Its changes refer to nothing in the packed memory, which may then be used again. */
export class ChangeUnpacker {
  /** By their numbers. Tables do not travel: the first message of each is decoded here as well, to find its table. */
  readonly #tables = new Map<number, SourceTable>()
  #lastNumber = -1
  #lastTable: SourceTable | undefined
  /** Of the change that the last message was given up at: its place among the changes, and its table's number. */
  #unknown: { readonly index: number; readonly number: number } | undefined
  readonly #tape = new RowTape()
  #block = new ByteWriter(256)
  #bytes: Buffer = this.#block.bytes
  #view = this.#block.view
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

  #row({ words, view }: Words, message: Message): Row {
    let at = this.#at
    const place = words[at++]
    const length = words[at++]
    const hash = words[at++]
    const fieldCount = words[at++]
    const isBuilt = place === BUILT
    if (isBuilt && this.#block.length + length > this.#block.bytes.length)
      this.#block = new ByteWriter(Math.max(BLOCK_BYTES, length))
    const start = isBuilt ? this.#block.length : startOf(message) + place
    const tape = this.#tape
    let next = tape.beginWith(fieldCount)
    const { facts } = tape
    for (let field = 0; field < fieldCount; field++, at += FIELD_WIDTH, next += FIELD_WIDTH) {
      const nameStart = start + words[at]
      const valueStart = start + words[at + 3]
      noteField(
        facts,
        next,
        nameStart,
        start + words[at + 1],
        words[at + 2],
        valueStart,
        start + words[at + 4],
        words[at + 5],
      )
    }
    tape.next = next
    tape.hash = hash
    this.#at = isBuilt ? at + wordsFor(length) : at
    if (isBuilt) {
      const block = this.#block
      block.range(view, 4 * at, 4 * at + length)
      return tape.finish(block.bytes, block.view, start, start + length)
    }
    if (message.bytes !== this.#bytes) {
      this.#bytes = message.bytes
      this.#view = viewOf(message.bytes)
    }
    return tape.finish(this.#bytes, this.#view, start, start + length)
  }
}

function positionIn({ words, view }: Words, at: number): number[] {
  const position = words[at] === 0 ? [] : [view.getFloat64(4 * at + 4, true)]
  for (let part = 1; part < words[at]; part++) position.push(view.getFloat64(4 * at + 4 + 8 * part, true))
  return position
}
