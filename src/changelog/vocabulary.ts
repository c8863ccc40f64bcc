import { type FieldHead, FieldHeads } from './field-heads.ts'
import { QUOTE } from './json-scanner.ts'
import { Name, type Row } from './row.ts'

/** What `JsonReader.nextField` gives for a name that is not in the vocabulary. */
export const OTHER_FIELD = ' other'

/** The words that a caller knows, such as an envelope's field names. */
export class Vocabulary<const Word extends string> {
  readonly #names: Name[]
  /** By the lowest bits of their hashes. */
  readonly #buckets: number[][]
  readonly heads = new FieldHeads<Word | typeof OTHER_FIELD>(
    (view, { hash, start, end }) => this.find(hash, view, start, end) ?? OTHER_FIELD,
  )
  /** The field that a reader took last. */
  lastHead: FieldHead<Word | typeof OTHER_FIELD> | undefined = undefined

  constructor(words: readonly Word[]) {
    this.#names = words.map((word) => new Name(word))
    this.#buckets = Array.from({ length: 2 ** (32 - Math.clz32(4 * words.length)) }, () => [])
    for (const [index, { hash }] of this.#names.entries()) this.#buckets[hash & (this.#buckets.length - 1)].push(index)
  }

  /** The word that a JSON string spells, given its hash. */
  find(hash: number, view: DataView, start: number, end: number): Word | undefined {
    const index = this.#indexOf(hash, view, start, end)
    return index < 0 ? undefined : (this.#names[index].text as Word)
  }

  /** The place among the words of a field's name, or -1. */
  indexOfField(row: Row, field: number): number {
    return this.#indexOf(row.nameHash(field), row.view, row.nameStart(field), row.nameEnd(field))
  }

  /** The word that a field has as its value, if any. */
  wordIn(row: Row, field: number): Word | undefined {
    const start = row.valueStart(field)
    return row.bytes[start] === QUOTE
      ? this.find(row.valueHash(field), row.view, start, row.valueEnd(field))
      : undefined
  }

  #indexOf(hash: number, view: DataView, start: number, end: number): number {
    const bucket = this.#buckets[hash & (this.#buckets.length - 1)]
    for (let i = 0; i < bucket.length; i++) {
      const name = this.#names[bucket[i]]
      if (name.hash === hash && name.isSpelledBy(view, start, end)) return bucket[i]
    }
    return -1
  }
}
