import type { Observer } from 'rxjs'
import type { TableShape } from '../changelog/columns.ts'
import { parseValue, type Value } from '../changelog/values.ts'
import { checkOptionNames } from '../support/option-names.ts'
import type { RawEntryEvent, RawEvent } from './changes.ts'
import { decodeKey } from './keys.ts'
import type { ListenOptions, MapEvent } from './map.ts'
import { type QueryContext, subjectOf } from './query/attribute.ts'
import { compileFilter, type Filter } from './query/filter.ts'
import type { Predicate } from './query/predicate.ts'
import { toPredicate } from './query/where.ts'

/** What an engine may leave out. It may also send more. */
export interface FollowOptions {
  readonly key: Buffer | undefined
  readonly includeValue: boolean
  readonly local: boolean
}

export interface EventSource<V, K> {
  readonly name: string
  context(): QueryContext
  encodeKey(key: K): Buffer | undefined
  revive(value: Value): V
}

const NO_VALUE = Buffer.from('null')

/** Makes one listener's events of an engine's raw ones. */
export class EventView<V, K> {
  readonly needs: FollowOptions
  readonly #options: ListenOptions<K>
  readonly #source: EventSource<V, K>
  readonly #predicate: Predicate | undefined
  /** The key and the filter depend on the columns' types. */
  #shape: TableShape | undefined
  #key: Buffer | undefined
  #passes: Filter | undefined

  constructor(options: ListenOptions<K>, source: EventSource<V, K>) {
    checkOptionNames(options, ['key', 'where', 'includeValue', 'local'])
    const { where, includeValue = true, local = false } = options
    this.#options = options
    this.#source = source
    this.#predicate = where === undefined ? undefined : toPredicate(where)
    this.needs = { key: this.#encodedKey(), includeValue: includeValue || where !== undefined, local }
  }

  observerFor(observer: Observer<MapEvent<V, K>>): Observer<RawEvent> {
    return {
      next: (raw) => {
        try {
          const event = 'key' in raw ? this.#entryEventOf(raw) : { ...raw, map: this.#source.name }
          if (event) observer.next(event)
        } catch (error) {
          observer.error(error)
        }
      },
      error: (error) => observer.error(error),
      complete: () => observer.complete(),
    }
  }

  #entryEventOf({ type, key, row, previous, isLocal }: RawEntryEvent): MapEvent<V, K> | undefined {
    const context = this.#source.context()
    if (context.shape !== this.#shape) {
      this.#shape = context.shape
      this.#key = this.#encodedKey()
      this.#passes = this.#predicate && compileFilter(this.#predicate, context)
    }
    if ((this.needs.local && !isLocal) || this.#key?.equals(key) === false) return undefined
    if (this.#passes?.(subjectOf(key, row ?? previous ?? NO_VALUE)) === false) return undefined
    const [value, oldValue] = [this.#shown(row), this.#shown(previous)]
    return { type, map: this.#source.name, key: decodeKey(context.shape, key) as K, value, oldValue }
  }

  #shown(row: Buffer | undefined): V | undefined {
    return row && this.#options.includeValue !== false ? this.#source.revive(parseValue(row)) : undefined
  }

  #encodedKey(): Buffer | undefined {
    return this.#options.key === undefined ? undefined : this.#source.encodeKey(this.#options.key)
  }
}
