import { hashBytes, viewOf } from '../support/bytes.ts'
import { Literal } from './literal.ts'

const TABLE_SIZE = 1024
const LONGEST_KEPT_BYTES = 256
const BRACE = viewOf(Buffer.from('{'))

/** A field's name in a text, quotes included. */
export interface NamePlace {
  readonly start: number
  readonly end: number
  readonly hash: number
}

/**
 * The text between one value of an object and the next: a comma unless the field is the first, the name, a colon and any
 * spaces. It has been checked once, so the same bytes in the same role need no scan.
 */
export class FieldHead<Meaning> extends Literal {
  /** From the head's start, quotes included. */
  readonly nameStart: number
  readonly nameEnd: number
  readonly nameHash: number
  readonly meaning: Meaning
  /** The head that followed this one last time. */
  next: FieldHead<Meaning> | undefined = undefined

  constructor(view: DataView, start: number, end: number, name: NamePlace, meaning: Meaning) {
    super(view, start, end)
    this.nameStart = name.start - start
    this.nameEnd = name.end - start
    this.nameHash = name.hash
    this.meaning = meaning
  }

  get isGuessable(): boolean {
    return this.length <= LONGEST_KEPT_BYTES
  }
}

/**
 * The heads met in one kind of object. Messages nearly always repeat the last one's fields in its order, so each head
 * points to the one that is likely to follow, and a wrong guess costs a look-up here.
 */
export class FieldHeads<Meaning> {
  /** Stands before an object's first field. */
  readonly beforeFirst: FieldHead<Meaning>
  #table: (FieldHead<Meaning> | undefined)[] | undefined
  readonly #meaningOf: (view: DataView, name: NamePlace) => Meaning

  constructor(meaningOf: (view: DataView, name: NamePlace) => Meaning) {
    this.#meaningOf = meaningOf
    this.beforeFirst = new FieldHead(BRACE, 0, 1, { start: 0, end: 0, hash: 0 }, undefined as Meaning)
  }

  /** The head for a text that has just been checked. */
  of(view: DataView, start: number, end: number, name: NamePlace): FieldHead<Meaning> {
    this.#table ??= new Array(TABLE_SIZE).fill(undefined)
    const place = hashBytes(view, start, end) & (TABLE_SIZE - 1)
    const known = this.#table[place]
    if (known?.length === end - start && known.isAt(view, start, end)) return known
    const head = new FieldHead(view, start, end, name, this.#meaningOf(view, name))
    if (head.isGuessable) this.#table[place] = head
    return head
  }
}
