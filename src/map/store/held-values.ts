import { ExactNumber, parseValue, type Value } from '../../changelog/values.ts'
import type { Entry } from './entry.ts'
import { NativeMemory } from './native-memory.ts'
import type { StoreSettings } from './settings.ts'

/** An entry's object, its times, the heads of its strings, and its places in the store's tables, as V8 lays them out. */
const ENTRY_BYTES = 300
const PARSED_BYTES_PER_CHARACTER = 2

/** A number with an exponent or more than 15 digits. Text in a string can match too, which only costs time. */
const LONG_NUMBER = /(?:^|[:,[])\s*-?(?:[\d.]{16}|[\d.]{1,15}[eE])/

function frozen(value: Value): Value {
  if (typeof value !== 'object' || value === null) return value
  for (const inner of Object.values(value)) frozen(inner)
  return Object.freeze(value) as Value
}

function copyOf(value: Value): Value {
  if (typeof value !== 'object' || value === null || value instanceof ExactNumber) return value
  if (Array.isArray(value)) return value.map(copyOf)
  const copy = { ...value }
  for (const name in copy) if (typeof copy[name] === 'object') copy[name] = copyOf(copy[name])
  return copy
}

/**
 * The in-memory formats. BINARY holds JSON text, and NATIVE a slot off the heap; both give each reader a copy. OBJECT
 * holds the text too, for filters and for readers of bytes, and from the first read on one frozen value for all.
 */
export class HeldValues {
  heapBytes = 0
  readonly native: NativeMemory | undefined
  readonly #settings: StoreSettings
  readonly #isShared: boolean

  constructor(settings: StoreSettings) {
    this.#settings = settings
    this.#isShared = settings.format === 'OBJECT'
    this.native = settings.format === 'NATIVE' ? new NativeMemory() : undefined
  }

  hold(entry: Entry, bytes: Buffer, start: number, end: number): void {
    const { native } = this
    entry.held = native ? native.add(bytes, start, end) : bytes.toString('utf8', start, end)
    entry.isPlain = this.#settings.makesMetadata ? !LONG_NUMBER.test(this.#textOf(entry)) : undefined
    const { length } = native ? '' : (entry.held as string)
    this.#count(entry, ENTRY_BYTES + entry.id.length + (length === end - start ? length : 2 * length))
  }

  release(entry: Entry): void {
    this.native?.free(entry.held as number)
    entry.parsed = undefined
    this.#count(entry, -entry.heapBytes)
  }

  clear(): void {
    this.native?.clear()
    this.heapBytes = 0
  }

  costBytesOf(entry: Entry): number {
    return entry.heapBytes + (this.native?.bytesOf(entry.held as number) ?? 0)
  }

  /** The caller's own copy. */
  jsonOf(entry: Entry): Buffer {
    return this.native ? Buffer.from(this.native.read(entry.held as number)) : Buffer.from(entry.held as string)
  }

  valueOf(entry: Entry, isByIndex: boolean): Value {
    const parsed = entry.parsed ?? (this.#keepsParsed(isByIndex) ? this.#keepParsed(entry) : undefined)
    if (parsed === undefined) return this.#parse(entry)
    return this.#isShared ? parsed : copyOf(parsed)
  }

  /** Leaves the entry as it is. */
  passingValueOf(entry: Entry): Value {
    return entry.parsed !== undefined && this.#isShared ? entry.parsed : this.#parse(entry)
  }

  #keepsParsed(isByIndex: boolean): boolean {
    const { keepsParsed } = this.#settings
    return this.#isShared || keepsParsed === 'ALWAYS' || (keepsParsed === 'INDEX-ONLY' && isByIndex && !this.native)
  }

  #keepParsed(entry: Entry): Value {
    const parsed = this.#parse(entry)
    entry.parsed = this.#isShared ? frozen(parsed) : parsed
    this.#count(entry, PARSED_BYTES_PER_CHARACTER * this.#textOf(entry).length)
    return parsed
  }

  #parse(entry: Entry): Value {
    const text = this.#textOf(entry)
    return (entry.isPlain ?? !LONG_NUMBER.test(text)) ? JSON.parse(text) : parseValue(Buffer.from(text))
  }

  #textOf(entry: Entry): string {
    return this.native ? this.native.read(entry.held as number).toString() : (entry.held as string)
  }

  #count(entry: Entry, bytes: number): void {
    entry.heapBytes += bytes
    this.heapBytes += bytes
  }
}
