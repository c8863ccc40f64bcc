import type { TableShape } from '../../../changelog/columns.ts'
import { parseValue, type Value } from '../../../changelog/values.ts'
import { messageOf, UpsinkError } from '../../../support/errors.ts'
import { ANY_KEY, decodeKey, encodeAnyKey, idOf } from '../../keys.ts'
import { PAGE_KEYS } from '../key-locks.ts'
import { encodeValue } from '../values.ts'
import type { EntryChange, StoreBackend } from './backend.ts'
import type { MapStore } from './map-store.ts'

/** How many calls of `load` stand in for one of `loadAll` at a time. */
const PARALLEL_LOADS = 16

type Module = Partial<MapStore<Value, Value>>

interface ModuleUse {
  readonly map: string
  /** A sink's map reads nothing from its store, so that one need only take writes. */
  readonly kind: 'fed' | 'standalone'
  readonly properties: Readonly<Record<string, unknown>>
}

function jsonOf(value: Value | undefined): Buffer | undefined {
  return value === undefined || value === null ? undefined : encodeValue(value)
}

/** A user's `MapLoader` or `MapStore`. */
export class ModuleBackend implements StoreBackend {
  readonly isWritable: boolean
  readonly #module: Module
  readonly #use: ModuleUse

  constructor(module: Module, use: ModuleUse) {
    const has = (...methods: (keyof Module)[]): boolean => methods.some((name) => typeof module[name] === 'function')
    this.#module = module
    this.#use = use
    this.isWritable = has('store', 'storeAll')
    const deletes = has('delete', 'deleteAll')
    if (use.kind === 'standalone' && !has('load', 'loadAll')) throw this.#refusal('needs the method load')
    if (this.isWritable !== deletes || (use.kind === 'fed' && !deletes))
      throw this.#refusal('needs both the methods store and delete')
  }

  #refusal(cause: string, options?: ErrorOptions): UpsinkError {
    return new UpsinkError('CONFIG', `The store of the map ${this.#use.map} ${cause}.`, options)
  }

  async start(): Promise<this> {
    try {
      await this.#module.init?.(this.#use.properties, this.#use.map)
      return this
    } catch (cause) {
      throw this.#refusal(`cannot start: ${messageOf(cause)}`, { cause })
    }
  }

  async load(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    const module = this.#module
    const decoded = keys.map((key) => decodeKey(ANY_KEY, key))
    if (module.loadAll && (keys.length > 1 || !module.load)) {
      const found = new Map<string, Buffer | undefined>()
      for await (const [key, value] of await module.loadAll(decoded)) found.set(idOf(encodeAnyKey(key)), jsonOf(value))
      return keys.map((key) => found.get(idOf(key)))
    }
    const rows: (Buffer | undefined)[] = []
    for (let done = 0; done < keys.length; done += PARALLEL_LOADS) {
      const loads = decoded.slice(done, done + PARALLEL_LOADS).map(async (key) => jsonOf(await module.load?.(key)))
      rows.push(...(await Promise.all(loads)))
    }
    return rows
  }

  async *keyPages(): AsyncIterable<readonly Buffer[]> {
    let page: Buffer[] = []
    for await (const key of (await this.#module.loadAllKeys?.()) ?? []) {
      if (page.push(encodeAnyKey(key)) < PAGE_KEYS) continue
      yield page
      page = []
    }
    if (page.length > 0) yield page
  }

  check(): void {}

  /** Keeps the changes' order: each run of stores, or of deletes, is one call. */
  async write(changes: readonly EntryChange[], shape: TableShape = ANY_KEY): Promise<void> {
    const runs: [Value, Value | undefined][][] = []
    for (const [index, { key, row }] of changes.entries()) {
      if (index === 0 || !row !== !changes[index - 1].row) runs.push([])
      runs[runs.length - 1].push([decodeKey(shape, key), row && parseValue(row)])
    }
    for (const run of runs) {
      if (run[0][1] === undefined) await this.#delete(run.map(([key]) => key))
      else await this.#store(run as [Value, Value][])
    }
  }

  async #store(entries: [Value, Value][]): Promise<void> {
    const module = this.#module
    if (module.storeAll && (entries.length > 1 || !module.store)) await module.storeAll(entries)
    else for (const [key, value] of entries) await module.store?.(key, value)
  }

  async #delete(keys: Value[]): Promise<void> {
    const module = this.#module
    if (module.deleteAll && (keys.length > 1 || !module.delete)) await module.deleteAll(keys)
    else for (const key of keys) await module.delete?.(key)
  }

  async close(): Promise<void> {
    await this.#module.destroy?.()
  }
}
