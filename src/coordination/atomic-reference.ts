import { randomUUID } from 'node:crypto'
import { canonicalJson, parseValue, stringifyValue, type Value } from '../changelog/values.ts'
import { hasCode, UpsinkError } from '../support/errors.ts'
import { Mutex } from '../support/mutex.ts'
import type { Group } from './group.ts'
import type { CoordinationStore } from './store.ts'

/** etcd takes requests of up to 1.5 MiB. */
const MOST_VALUE_BYTES = 2 ** 20

interface Reading {
  readonly json: string
  /** Of the last write; 0 if there was none. */
  readonly modifiedRevision: bigint
  readonly revision: bigint
}

interface Change {
  readonly before: string
  /** Undefined if it was left as it was. */
  readonly after: string | undefined
}

const parse = (json: string): Value => parseValue(Buffer.from(json))

/** One JSON value, null at first, that is read and changed linearizably. It needs no session. */
export class AtomicReference<T = Value> {
  /** As `object@group`. */
  readonly name: string
  readonly #group: Group
  readonly #key: string
  readonly #turns = new Mutex()
  #lastOutage: UpsinkError | undefined

  /** @internal */
  constructor(name: string, object: string, group: Group) {
    this.name = name
    this.#group = group
    this.#key = group.keys.reference(object)
  }

  async get(): Promise<T | null> {
    return parse((await this.#read()).json) as T | null
  }

  async set(value: T | null): Promise<void> {
    await this.getAndSet(value)
  }

  async getAndSet(value: T | null): Promise<T | null> {
    const json = this.#stringify(value)
    return parse((await this.#change(() => json)).before) as T | null
  }

  /** Values are compared by value: the order of fields and the spelling of numbers do not count. */
  async compareAndSet(expected: T | null, value: T | null): Promise<boolean> {
    const wanted = canonicalJson(parse(this.#stringify(expected)))
    const json = this.#stringify(value)
    const { after } = await this.#change((current) => (canonicalJson(parse(current)) === wanted ? json : undefined))
    return after !== undefined
  }

  /** Gives the new value. The function runs again whenever another client's write came between. */
  async alter(change: (current: T | null) => T | null): Promise<T | null> {
    const { after } = await this.#change((current) => this.#stringify(change(parse(current) as T | null)))
    return parse(after as string) as T | null
  }

  /** Removes it from the store. It then reads as null, and can be used again. */
  destroy(): Promise<void> {
    return this.#group.use((store, signal) => store.delete({ key: this.#key }, signal))
  }

  #stringify(value: T | null): string {
    if (value instanceof Promise) {
      value.catch(() => undefined)
      throw new UpsinkError('CONFIG', `The reference ${this.name} takes a value, not a promise or an async function.`)
    }
    const json = stringifyValue(value)
    if (Buffer.byteLength(json) > MOST_VALUE_BYTES)
      throw new UpsinkError('BAD_DATA', `The reference ${this.name} holds at most ${MOST_VALUE_BYTES} bytes of JSON.`)
    // What could not be read back, such as a value nested too deep, must not be stored.
    parse(json)
    return json
  }

  async #read(): Promise<Reading> {
    const { entries, revision } = await this.#group.use((store, signal) => store.read({ key: this.#key }, signal))
    const [entry] = entries
    const json = entry ? entry.value.slice(entry.value.indexOf(' ') + 1) : 'null'
    return { json, modifiedRevision: entry?.modifiedRevision ?? 0n, revision }
  }

  /** A client's changes take turns, since of many at once all but one would start again. Those behind an outage share it. */
  #change(next: (json: string) => string | undefined): Promise<Change> {
    const outageBefore = this.#lastOutage
    return this.#turns.run(async () => {
      if (this.#lastOutage !== outageBefore) throw this.#lastOutage
      return this.#changeNow(next).catch((error: unknown) => {
        if (hasCode(error, 'UNAVAILABLE')) this.#lastOutage = error
        throw error
      })
    })
  }

  /** Even a plain `set` is conditional, so that one sent twice cannot land again after another's. */
  async #changeNow(next: (json: string) => string | undefined): Promise<Change> {
    for (;;) {
      const reading = await this.#read()
      const after = next(reading.json)
      const isDone =
        after === undefined || (await this.#group.use((store, signal) => this.#replace(store, reading, after, signal)))
      if (isDone) return { before: reading.json, after }
    }
  }

  async #replace(store: CoordinationStore, reading: Reading, json: string, signal: AbortSignal): Promise<boolean> {
    const value = `${randomUUID()} ${json}`
    const outcome = await store.put({ key: this.#key, value, ifRevision: reading.modifiedRevision }, signal)
    if (outcome !== 'unsure') return outcome !== 'refused'
    // Only the first write after the reading can have met the condition.
    for await (const [first] of store.watch({ key: this.#key }, reading.revision, signal))
      return first.entry?.value === value
    throw new UpsinkError('UNAVAILABLE', `It is not known whether the reference ${this.name} was changed.`)
  }
}
