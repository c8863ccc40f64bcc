import type { ColumnType, TableShape } from '../../changelog/columns.ts'
import { isJson, JsonReader, OTHER_FIELD, Vocabulary } from '../../changelog/json-reader.ts'
import { OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../../changelog/json-scanner.ts'
import { parseValue, stringifyValue, type Value } from '../../changelog/values.ts'
import { bareKeyJson, decodeKey } from '../keys.ts'
import { ANY_ITEM, parsePath, printPath, type Step } from './path.ts'
import { type JsonRange, rankOf, ranksByMeaning, wholeJson } from './rank.ts'

/** Computes an attribute. An array is several values, of which any may pass a test. */
export type Extractor<V = Value, K = Value> = (value: V, key: K) => unknown

/** What gives a filter's names their meaning. */
export interface QueryContext {
  readonly shape: TableShape
  readonly extractors?: ReadonlyMap<string, Extractor> | undefined
}

/** An entry as filters see it: an encoded key, and a value as JSON between `start` and `end`. */
export interface Subject {
  readonly key: Buffer
  readonly bytes: Buffer
  readonly start: number
  readonly end: number
  /** Spares extractors the parsing, where the value may be at hand. */
  readonly parsed?: (() => Value) | undefined
}

export function subjectOf(key: Buffer, row: Buffer, parsed?: () => Value): Subject {
  return { key, bytes: row, start: 0, end: row.length, parsed }
}

/** Undefined where the path leads to nothing. */
export type Found = JsonRange | undefined

/** Finds one attribute in JSON, without building what it passes on the way. */
export class Attribute {
  /** The same for all spellings. */
  readonly name: string
  /** Where the source has declared it. */
  readonly type: ColumnType | undefined
  readonly hasManyValues: boolean
  readonly #shape: TableShape
  readonly #isOfKey: boolean
  readonly #extractor: Extractor | undefined
  readonly #steps: readonly Step[]
  readonly #words: (Vocabulary<string> | undefined)[]
  /** After this many steps comes a string that holds JSON, as a jsonb column does. */
  readonly #stepsToJsonText: number = -1
  readonly #json = new JsonReader()

  constructor(attribute: string, { shape, extractors }: QueryContext) {
    const path = parsePath(attribute)
    this.name = printPath(path)
    this.#shape = shape
    this.#isOfKey = path.root === '__key'
    this.#extractor = this.#isOfKey ? undefined : extractors?.get(path.steps[0] as string)
    this.#steps = this.#extractor ? path.steps.slice(1) : path.steps
    this.hasManyValues = this.#extractor !== undefined || this.#steps.includes(ANY_ITEM)
    this.#words = this.#steps.map((step) =>
      typeof step === 'string' && step !== OTHER_FIELD ? new Vocabulary([step]) : undefined,
    )
    if (this.#extractor) return
    const isBareKey = this.#isOfKey && shape.key.length === 1
    const [column, ...inner] = isBareKey ? [shape.key[0], ...path.steps] : path.steps
    const type = shape.types.get(column as string)
    this.type = inner.reduce((outer, step) => (typeof step === 'number' ? outer?.items : undefined), type)
    if (type?.kind === 'json' && inner.length > 0) this.#stepsToJsonText = isBareKey ? 0 : 1
  }

  /** Differs where the column types make it find other ranks in the same row. */
  get reading(): string {
    return `${ranksByMeaning(this.type) && this.type?.kind} ${this.#stepsToJsonText}`
  }

  ranks(subject: Subject): string[] {
    return this.find(subject).map((found) => rankOf(found, this.type))
  }

  /** Those of its values that are strings. */
  texts(subject: Subject): string[] {
    return this.find(subject).flatMap((found) => (found?.bytes[found.start] === QUOTE ? textOf(found) : []))
  }

  /** At least one. */
  find(subject: Subject): Found[] {
    const found: Found[] = []
    if (this.#isOfKey) this.#walk(this.#json.reset(Buffer.from(bareKeyJson(this.#shape, subject.key))), 0, found)
    else if (this.#extractor) this.#extract(this.#extractor, subject, found)
    else this.#walk(this.#json.reset(subject.bytes, subject.start, subject.end), 0, found)
    if (found.length === 0) found.push(undefined)
    return found
  }

  #extract(extractor: Extractor, subject: Subject, found: Found[]): void {
    const value = subject.parsed?.() ?? parseValue(subject.bytes, subject.start, subject.end)
    const result = extractor(value, decodeKey(this.#shape, subject.key))
    const values = Array.isArray(result) && typeof this.#steps[0] !== 'number' ? result : [result]
    for (const one of values) this.#walk(this.#json.reset(Buffer.from(stringifyValue(one))), 0, found)
  }

  /** Follows the steps from `depth` on into the next value, and leaves the reader anywhere. */
  #walk(json: JsonReader, depth: number, found: Found[]): void {
    const step = this.#steps[depth]
    if (step === undefined) found.push(takeValue(json))
    else if (depth === this.#stepsToJsonText && json.peek() === QUOTE) this.#walkText(takeValue(json), depth, found)
    else if (step === ANY_ITEM && json.peek() === OPEN_ARRAY) this.#walkItems(json, depth + 1, found)
    else if (typeof step === 'number' ? seekItem(json, step) : this.#seekField(json, depth)) {
      this.#walk(json, depth + 1, found)
    } else found.push(undefined)
  }

  #walkText(text: JsonRange, depth: number, found: Found[]): void {
    const inner = wholeJson(Buffer.from(textOf(text)))
    if (isJson(inner.bytes) && this.#json.reset(inner.bytes).peek() !== QUOTE) this.#walk(this.#json, depth, found)
  }

  #walkItems(json: JsonReader, depth: number, found: Found[]): void {
    const items: JsonRange[] = []
    for (json.enterArray(); json.nextItem(); ) items.push(takeValue(json))
    for (const { bytes, start, end } of items) this.#walk(json.reset(bytes, start, end), depth, found)
  }

  #seekField(json: JsonReader, depth: number): boolean {
    if (json.peek() !== OPEN_OBJECT) return false
    const words = this.#words[depth]
    for (json.enterObject(); ; json.passValue()) {
      const name = words ? json.nextField(words) : json.nextName()
      if (name === undefined || name === this.#steps[depth]) return name !== undefined
    }
  }
}

function seekItem(json: JsonReader, place: number): boolean {
  if (json.peek() !== OPEN_ARRAY) return false
  json.enterArray()
  for (let passed = 0; json.nextItem(); passed++, json.passValue()) if (passed === place) return true
  return false
}

function takeValue(json: JsonReader): JsonRange {
  json.peek()
  const start = json.at
  json.passValue()
  return { bytes: json.bytes, view: json.view, start, end: json.at }
}

function textOf({ bytes, start, end }: JsonRange): string {
  return JSON.parse(bytes.toString('utf8', start, end))
}
