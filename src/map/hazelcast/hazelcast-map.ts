import { UpsinkError } from '../../support/errors.ts'
import { pairsOf } from '../arguments.ts'
import { idOf } from '../keys.ts'
import type { EntryProcessor, Expiry, LoadOptions, WritableMap } from '../map.ts'
import type { Where } from '../query/predicate.ts'
import { type Processing, processKeys, processWhere, type Step } from '../standalone/processor.ts'
import { checkExpiry, encodeValue, lastByKey, loadingOf, matcher } from '../standalone/values.ts'
import { wholeSeconds } from './direct-entries.ts'
import { allEnded, type Decide, dataOfKey, type Edit, inChunks, type KeyedEdit } from './entries.ts'
import { forgetChanged } from './near-cache.ts'
import { SharedMap } from './shared-map.ts'

/** A writable map that processes share through a Hazelcast cluster. Each call is atomic for each of its keys. */
export class HazelcastMap<V, K> extends SharedMap<V, K> implements WritableMap<V, K> {
  readonly #processing: Processing = {
    context: () => this.context(),
    rows: (predicate) => this.rows(predicate),
    execute: (keys, step) => this.#execute(keys, step),
  }

  async put(key: K, value: V, expiry?: Expiry): Promise<V | undefined> {
    const edit = this.#setting(key, value, expiry)
    const before = await this.#change([edit], () => this.source.swap(edit))
    this.counts.puts++
    return this.decoded(before)
  }

  async set(key: K, value: V, expiry?: Expiry): Promise<void> {
    await this.#write([this.#setting(key, value, expiry)])
  }

  async setAll(entries: Iterable<readonly [K, V]>): Promise<void> {
    const edits = pairsOf(entries).map(([key, value]) => this.#setting(key, value))
    await this.#write(lastByKey(edits, ({ key }) => key))
  }

  async putIfAbsent(key: K, value: V, expiry?: Expiry): Promise<V | undefined> {
    return this.decoded(await this.#writeIf(this.#setting(key, value, expiry), (held) => !held))
  }

  async replace(key: K, value: V): Promise<V | undefined> {
    return this.decoded(await this.#writeIf(this.#setting(key, value), Boolean))
  }

  async replaceIfSame(key: K, expected: V, value: V): Promise<boolean> {
    return this.#writeIfSame(this.#setting(key, value), expected)
  }

  async remove(key: K): Promise<V | undefined> {
    const edit = { key: this.encodeKey(key), row: undefined }
    const before = await this.#change([edit], () => this.source.swap(edit))
    if (before) this.counts.removes++
    return this.decoded(before)
  }

  async removeIfSame(key: K, expected: V): Promise<boolean> {
    return this.#writeIfSame({ key: this.encodeKey(key), row: undefined }, expected)
  }

  async setTtl(key: K, ttlMs: number): Promise<boolean> {
    const encoded = this.encodeKey(key)
    checkExpiry({ ttlMs: ttlMs ?? Number.NaN })
    if (this.store && !(await this.containsKey(key))) return false
    return this.#change([{ key: encoded }], async () => {
      await this.store?.gaps.beforeExpiry()
      return this.raw.setTtl(dataOfKey(encoded), wholeSeconds(ttlMs))
    })
  }

  async evict(key: K): Promise<boolean> {
    const encoded = this.encodeKey(key)
    return this.#change([{ key: encoded }], () => this.#evicting(() => this.parts.entries.evict(encoded)))
  }

  evictAll(): Promise<void> {
    return this.#changeAll(() => this.#evicting(() => this.raw.evictAll()))
  }

  #evicting<T>(evict: () => Promise<T>): Promise<T> {
    return this.store ? this.store.gaps.evicting(evict) : evict()
  }

  async clear(): Promise<void> {
    await this.call(async () => this.store?.whenLoaded())
    await this.#changeAll(() => this.source.clear())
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

  async loadAll(options: LoadOptions<K> = {}): Promise<void> {
    const { store } = this
    if (!store) throw new UpsinkError('CONFIG', `The map ${this.name} has no map-store to load from.`)
    const [keys, replace] = loadingOf(options)
    await this.call(() => store.loadAll(keys, replace))
    if (replace) forgetChanged(this.nearCache)
  }

  async flush(): Promise<void> {
    await this.call(async () => this.store?.entries.flush())
  }

  #setting(key: K, value: V, expiry?: Expiry): KeyedEdit {
    return { key: this.encodeKey(key), row: encodeValue(value), expiry: checkExpiry(expiry) }
  }

  async #write(edits: readonly KeyedEdit[]): Promise<void> {
    await this.#change(edits, () => this.source.write(edits))
    this.counts.puts += edits.length
  }

  /** Gives the value that the key had. */
  #writeIf(edit: KeyedEdit, isDue: (held: Buffer | undefined) => boolean): Promise<Buffer | undefined> {
    return this.#update(edit.key, (held) => (isDue(held) ? edit : undefined))
  }

  async #writeIfSame(edit: KeyedEdit, expected: V): Promise<boolean> {
    const isExpected = matcher(expected)
    return isExpected(await this.#writeIf(edit, isExpected))
  }

  #execute<Outcome>(keys: readonly Buffer[], step: Step<Outcome>): Promise<Outcome[]> {
    const process = async (key: Buffer): Promise<Outcome[]> => {
      let results: Outcome[] = []
      await this.#update(key, (held) => {
        const processed = step(key, held)
        results = processed ? [processed.result] : []
        return processed?.change && { row: processed.change.value, expiry: processed.change.expiry }
      })
      return results
    }
    return inChunks(keys, async (chunk) => (await allEnded(chunk.map(process))).flat())
  }

  async #update(key: Buffer, decide: (held: Buffer | undefined) => Edit | undefined): Promise<Buffer | undefined> {
    let last: Edit | undefined
    const decideAndNote: Decide = async (held) => {
      last = decide(held)
      await this.parts.types.admit([last?.row])
      return last
    }
    const before = await this.#change([{ key }], () => this.source.update(key, decideAndNote))
    if (last) this.counts[last.row ? 'puts' : 'removes']++
    return before
  }

  /** This process's changes of a key are made one at a time, in the order of the calls. */
  #change<T>(edits: readonly (Partial<Edit> & { key: Buffer })[], work: () => Promise<T>): Promise<T> {
    const { ownLocks, types } = this.parts
    const run = async (): Promise<T> => {
      await types.admit(edits.map(({ row }) => row))
      return work()
    }
    const ids = edits.map(({ key }) => idOf(key))
    return this.#admit(edits.length, () => ownLocks.run(ids, run)).finally(() => {
      for (const { key } of edits) this.nearCache?.invalidate(key)
    })
  }

  #changeAll(work: () => Promise<void>): Promise<void> {
    return this.#admit(0, () => this.parts.ownLocks.runAlone(work)).finally(() => forgetChanged(this.nearCache))
  }

  #admit<T>(count: number, work: () => Promise<T>): Promise<T> {
    const write = this.call(async () => {
      await this.store?.entries.admit(count)
      return work()
    })
    this.writes.add(write)
    return write.finally(() => this.writes.delete(write))
  }
}
