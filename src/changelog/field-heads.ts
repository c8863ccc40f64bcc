import { hashBytes } from '../support/bytes.ts'

const TABLE_SIZE = 1024
const LONGEST_KEPT_BYTES = 256
const NO_BYTES = new DataView(new ArrayBuffer(0))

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
export class FieldHead<Meaning> {
  readonly length: number
  /** From the head's start, quotes included. */
  readonly nameStart: number
  readonly nameEnd: number
  readonly nameHash: number
  readonly meaning: Meaning
  /** The head that followed this one last time. */
  next: FieldHead<Meaning> | undefined = undefined
  /** The first four bytes, the last four, and the words that cover those between. */
  readonly #firstWord: number
  readonly #lastWord: number
  readonly #middleWords: number[] = []

  constructor(view: DataView, start: number, end: number, name: NamePlace, meaning: Meaning) {
    this.length = end - start
    this.nameStart = name.start - start
    this.nameEnd = name.end - start
    this.nameHash = name.hash
    this.meaning = meaning
    this.#firstWord = this.isGuessable ? view.getInt32(start, true) : 0
    this.#lastWord = this.isGuessable ? view.getInt32(end - 4, true) : 0
    for (let at = start + 4; this.isGuessable && at < end - 4; at += 4) this.#middleWords.push(view.getInt32(at, true))
  }

  get isGuessable(): boolean {
    return this.length >= 4 && this.length <= LONGEST_KEPT_BYTES
  }

  /** Only for a head that is guessable. */
  isAt(view: DataView, at: number, end: number): boolean {
    const { length } = this
    if (at + length > end || view.getInt32(at, true) !== this.#firstWord) return false
    if (view.getInt32(at + length - 4, true) !== this.#lastWord) return false
    if (length <= 8) return true
    const words = this.#middleWords
    for (let i = 0; i < words.length; i++) if (view.getInt32(at + 4 + 4 * i, true) !== words[i]) return false
    return true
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
    this.beforeFirst = new FieldHead(NO_BYTES, 0, 0, { start: 0, end: 0, hash: 0 }, undefined as Meaning)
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
