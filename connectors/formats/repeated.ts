import { parseBounded } from '../../src/changelog/json-outline.ts'
import type { JsonReader } from '../../src/changelog/json-reader.ts'
import { Literal } from '../../src/changelog/literal.ts'

const MOST_ENTRIES = 512
const LONGEST_START_BYTES = 512
const MOST_BYTES = 8 * 2 ** 20

interface Entry<Meaning> {
  /** The value's first bytes, and the rest of a long one, which a native call compares sooner. */
  readonly start: Literal
  readonly rest: Buffer | undefined
  readonly length: number
  readonly meaning: Meaning
}

/**
 * Reads a JSON value that message after message spells the same, such as a schema or a table's name, by comparing
 * bytes in place of parsing them. Equal bytes give the same object.
 */
export class Repeated<Meaning> {
  readonly #interpret: (value: unknown) => Meaning
  readonly #mostEntries: number
  /** Each hit moves one place forward, so that busy tables come first. */
  readonly #entries: Entry<Meaning>[] = []
  #heldBytes = 0

  constructor(interpret: (value: unknown) => Meaning, mostEntries = MOST_ENTRIES) {
    this.#interpret = interpret
    this.#mostEntries = mostEntries
  }

  read(json: JsonReader): Meaning {
    json.peek()
    const { bytes, view, at, end } = json
    const entries = this.#entries
    for (let i = 0; i < entries.length; i++) {
      const entry = entries[i]
      const { start, rest, length } = entry
      if (at + length > end || !start.isAt(view, at, end)) continue
      if (rest !== undefined && rest.compare(bytes, at + start.length, at + length) !== 0) continue
      if (i > 0) {
        entries[i] = entries[i - 1]
        entries[i - 1] = entry
      }
      json.at += length
      return entry.meaning
    }
    return this.#learn(json)
  }

  #learn(json: JsonReader): Meaning {
    const start = json.at
    json.skipValue()
    const value = parseBounded(json.bytes, start, json.at)
    const meaning = this.#interpret(value)
    // A number is the one value that may be the start of another.
    if (typeof value === 'number') return meaning
    const length = json.at - start
    const restAt = start + Math.min(length, LONGEST_START_BYTES)
    const rest = restAt < json.at ? Buffer.from(json.bytes.subarray(restAt, json.at)) : undefined
    const entries = this.#entries
    this.#heldBytes += length
    while (entries.length >= this.#mostEntries || (this.#heldBytes > MOST_BYTES && entries.length > 0)) {
      this.#heldBytes -= (entries.pop() as Entry<Meaning>).length
    }
    entries.unshift({ start: new Literal(json.view, start, restAt), rest, length, meaning })
    return meaning
  }
}

/** Gives undefined for anything but a string. */
export function repeatedText(mostEntries?: number): Repeated<string | undefined> {
  return new Repeated((value) => (typeof value === 'string' ? value : undefined), mostEntries)
}

/** Gives undefined for anything but a list of one name or more. */
export function repeatedNames(): Repeated<readonly string[] | undefined> {
  return new Repeated((names) => {
    return Array.isArray(names) && names.length > 0 && names.every((name) => typeof name === 'string')
      ? names
      : undefined
  })
}
