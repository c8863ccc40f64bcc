import { STORE_DESTINATION, storeOf } from '../../../connectors/destinations-of-maps.ts'
import type { Value } from '../../changelog/values.ts'
import type { Key } from '../../service/key-values.ts'
import { UpsinkError } from '../../support/errors.ts'
import { pairsOf } from '../arguments.ts'
import type { MapConfig } from '../config/schema.ts'
import { idOf } from '../keys.ts'
import { loadMapExtensions, type MapEnvironment } from '../load.ts'
import type { EntryProcessor, Expiry, LoadOptions, WritableMap } from '../map.ts'
import type { Where } from '../query/predicate.ts'
import type { MapHome } from './disk/durability.ts'
import type { Write } from './disk/recorder.ts'
import { KeptMap } from './kept-map.ts'
import { type Processing, processKeys, processWhere, type Step } from './processor.ts'
import { openMapStore } from './store/open.ts'
import { checkExpiry, encodeValue, lastByKey, loadingOf, matcher } from './values.ts'

/** A writable map in this process. Each call is atomic for its keys, and resolves once its write is as durable as the config asks. */
export class StandaloneMap<V = Value, K = Key> extends KeptMap<V, K> implements WritableMap<V, K> {
  readonly #processing: Processing = {
    context: () => this.context(),
    rows: (predicate) => this.rows(predicate),
    execute: (keys, step) => this.#execute(keys, step),
  }

  /** @internal */
  static async open<V = Value, K = Key>(
    config: MapConfig,
    home: MapEnvironment & MapHome,
  ): Promise<StandaloneMap<V, K>> {
    const extensions = await loadMapExtensions(config, home.baseDir)
    const storeConfig = storeOf(config)
    const store = storeConfig && (await openMapStore(storeConfig, { map: home.name, baseDir: home.baseDir }))
    const map = new StandaloneMap<V, K>(config, extensions, home, store)
    try {
      await map.start(config, extensions, home)
      return map
    } catch (error) {
      await map.close().catch(() => undefined)
      throw error
    }
  }

  async put(key: K, value: V, expiry?: Expiry): Promise<V | undefined> {
    return this.decoded(await this.#writeIf(this.#setting(key, value, expiry), () => true))
  }

  async set(key: K, value: V, expiry?: Expiry): Promise<void> {
    const write = this.#setting(key, value, expiry)
    await this.keeper.change([write.key], () => this.keeper.write([write]))
  }

  async setAll(entries: Iterable<readonly [K, V]>): Promise<void> {
    const all = pairsOf(entries).map(([key, value]) => this.#setting(key, value))
    const writes = lastByKey(all, ({ key }) => key)
    await this.keeper.change(
      writes.map(({ key }) => key),
      () => this.keeper.write(writes),
    )
  }

  async putIfAbsent(key: K, value: V, expiry?: Expiry): Promise<V | undefined> {
    return this.decoded(await this.#writeIf(this.#setting(key, value, expiry), (held) => !held))
  }

  async replace(key: K, value: V): Promise<V | undefined> {
    return this.decoded(await this.#writeIf(this.#setting(key, value), Boolean))
  }

  async replaceIfSame(key: K, expected: V, value: V): Promise<boolean> {
    const isExpected = matcher(expected)
    return isExpected(await this.#writeIf(this.#setting(key, value), isExpected))
  }

  /** Other sites may have an entry that this one has evicted, or has yet to be sent. */
  async remove(key: K): Promise<V | undefined> {
    const isWorthIt = (held: Buffer | undefined): boolean => held !== undefined || this.keeper.isReplicated
    return this.decoded(await this.#writeIf({ key: this.encodeKey(key), value: undefined }, isWorthIt))
  }

  async removeIfSame(key: K, expected: V): Promise<boolean> {
    const isExpected = matcher(expected)
    return isExpected(await this.#writeIf({ key: this.encodeKey(key), value: undefined }, isExpected))
  }

  #setting(key: K, value: V, expiry?: Expiry): Write {
    return { key: this.encodeKey(key), value: encodeValue(value), expiry: checkExpiry(expiry) }
  }

  /** Gives the value that the key had. */
  #writeIf(write: Write, isDue: (held: Buffer | undefined) => boolean): Promise<Buffer | undefined> {
    return this.keeper.change([write.key], async () => {
      const [held] = await this.keeper.read([write.key])
      if (isDue(held)) await this.keeper.write([write.value ? write : { ...write, previous: held }])
      else if (held) this.store.use(idOf(write.key))
      return held
    })
  }

  async setTtl(key: K, ttlMs: number): Promise<boolean> {
    const encoded = this.encodeKey(key)
    checkExpiry({ ttlMs: ttlMs ?? Number.NaN })
    return this.keeper.change([encoded], async () => {
      const [value] = await this.keeper.read([encoded])
      const expiry = { ttlMs, maxIdleMs: this.keeper.memory.factsOf(encoded)?.maxIdleMs }
      if (value) await this.keeper.write([{ key: encoded, value, expiry, keepsValue: true }])
      return value !== undefined
    })
  }

  async evict(key: K): Promise<boolean> {
    return this.keeper.evict(this.encodeKey(key))
  }

  evictAll(): Promise<void> {
    return this.keeper.evictAll()
  }

  /** Removes every entry, evicted or not, from the store and other sites too. */
  clear(): Promise<void> {
    return this.keeper.clear()
  }

  async executeOnKey<Result>(key: K, processor: EntryProcessor<V, K, Result>): Promise<Result> {
    return (await processKeys(this.#processing, [key], processor))[0][1]
  }

  executeOnKeys<Result>(keys: Iterable<K>, processor: EntryProcessor<V, K, Result>): Promise<[K, Result][]> {
    return processKeys(this.#processing, keys, processor)
  }

  executeOnEntries<Result>(processor: EntryProcessor<V, K, Result>, where?: Where): Promise<[K, Result][]> {
    return processWhere(this.#processing, where, processor)
  }

  #execute<Outcome>(keys: readonly Buffer[], step: Step<Outcome>): Promise<Outcome[]> {
    return this.keeper.change(keys, async () => {
      const values = await this.keeper.read(keys)
      const results: Outcome[] = []
      const writes: Write[] = []
      for (const [index, key] of keys.entries()) {
        const processed = step(key, values[index])
        if (!processed) continue
        results.push(processed.result)
        if (values[index]) this.store.use(idOf(key))
        if (processed.change) writes.push({ key, previous: values[index], ...processed.change })
      }
      await this.keeper.write(writes)
      return results
    })
  }

  async loadAll(options: LoadOptions<K> = {}): Promise<void> {
    if (!this.loader) throw new UpsinkError('CONFIG', `The map ${this.name} has no map-store to load from.`)
    await this.loader.loadAll(...loadingOf(options))
  }

  async flush(): Promise<void> {
    this.keeper.throwIfRefusing()
    if (this.keeper.durability?.outbox.store) await this.delivered(STORE_DESTINATION)
  }
}
