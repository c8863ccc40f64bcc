// How a standalone map changes.
//
// A change has its keys' locks from its first read to its end. It goes to the store if that is written through, then to
// disk, in one commit with what the outbox needs of it, and only then to memory. So no reader and no listener sees what
// a crash or the store could take back, and a load never puts an old value over a new one. Changes of different keys
// run side by side, and share their commits.

import { existsSync } from 'node:fs'
import { isSameJson } from '../../outbox/comparison.ts'
import { hasCode, UpsinkError } from '../../support/errors.ts'
import { Mutex } from '../../support/mutex.ts'
import type { MapConfig } from '../config/schema.ts'
import { idOf, keyOfId } from '../keys.ts'
import { asMapError, Durability, hasTargets, type MapHome, withinGrace, writesBehind } from './disk/durability.ts'
import { Recorder, type Write } from './disk/recorder.ts'
import { restoreEntries } from './disk/restore.ts'
import { KeyLocks, pagesOf } from './key-locks.ts'
import type { Memory } from './memory.ts'
import type { StoreBackend, StoreWriter } from './store/backend.ts'
import { StoreFront } from './store/store-front.ts'

export class Keeper {
  readonly memory: Memory
  readonly store: StoreFront | undefined
  readonly locks = new KeyLocks()
  /** Undefined while the map needs no disk. */
  durability: Durability | undefined
  recorder: Recorder | undefined
  /** Why the map takes no more changes: it has closed, or its disk has failed. */
  refusal: UpsinkError | undefined
  readonly #config: MapConfig
  readonly #home: MapHome
  readonly #writesBehind: boolean
  readonly #writesThrough: boolean
  readonly #opening = new Mutex()

  constructor(config: MapConfig, home: MapHome, memory: Memory, backend: StoreBackend | undefined) {
    this.#config = config
    this.#home = home
    this.memory = memory
    this.store = backend && new StoreFront(backend, () => this.durability)
    this.#writesBehind = writesBehind(config, backend?.isWritable ? backend : undefined)
    this.#writesThrough = backend?.isWritable === true && !this.#writesBehind
  }

  async open(): Promise<void> {
    const isHotRestart = this.#config['hot-restart'].enabled
    if (!isHotRestart && !this.#writesBehind && !hasTargets(this.#config) && !existsSync(this.#home.dir)) return
    const { disk } = await this.onDisk()
    if (isHotRestart) await restoreEntries(disk, this.memory).catch((error) => this.#throwFromDisk(error))
  }

  /** Opens the disk, unless it is open. */
  onDisk(): Promise<Durability> {
    return this.#opening.run(async () => {
      this.throwIfRefusing()
      if (this.durability) return this.durability
      const config = this.#config
      const opened = await Durability.open(config, this.#storeBehind(), this.#home).catch((error) =>
        this.#throwFromDisk(error),
      )
      opened.disk.shard.failure$.subscribe((error) => this.#fail(error))
      const settings = {
        isHotRestart: config['hot-restart'].enabled,
        writesBehind: this.#writesBehind,
        hasTargets: hasTargets(config),
      }
      this.recorder = new Recorder(opened.disk, this.memory, settings)
      this.durability = opened
      return opened
    })
  }

  #storeBehind(): StoreWriter | undefined {
    const backend = this.store?.backend
    if (!backend?.isWritable) return undefined
    return {
      write: async (changes) => {
        await backend.write(changes)
        for (const { key } of changes) this.memory.noteStored(key, this.#home.clock.nowMs())
      },
    }
  }

  #throwFromDisk(error: unknown): never {
    throw asMapError(error, this.#home)
  }

  #fail(cause: UpsinkError): void {
    const error = asMapError(cause, this.#home) as UpsinkError
    this.#home.log.error({ code: error.code }, error.message)
    this.#refuse(error)
  }

  #refuse(reason: UpsinkError): void {
    this.refusal ??= reason
    this.durability?.outbox.refuse(reason)
  }

  get isReplicated(): boolean {
    return this.durability?.disk.state.value.isReplicated ?? false
  }

  throwIfRefusing(): void {
    if (this.refusal) throw this.refusal
  }

  /** Runs a change once the outbox has room and the keys, or all keys, are free. */
  async change<T>(
    keys: readonly Buffer[] | 'all',
    work: () => Promise<T>,
    source: 'own' | 'another site' = 'own',
  ): Promise<T> {
    if (this.durability?.outbox.isFull) await this.durability.outbox.whenRoom(source)
    this.throwIfRefusing()
    if (keys === 'all') return this.locks.runAlone(work)
    const ids = keys.map((key) => idOf(key))
    return this.locks.run(ids, work)
  }

  /** As `read`, but what the store gives stays out of memory. */
  async peek(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    const values = keys.map((key) => this.memory.valueOf(key))
    const loaded = ((await this.store?.load(keys.filter((_, index) => !values[index]))) ?? []).values()
    return values.map((value) => value ?? loaded.next().value)
  }

  /** The keys' values, from memory or else from the store. The caller has their locks. */
  async read(keys: readonly Buffer[], { prefersStore = false } = {}): Promise<(Buffer | undefined)[]> {
    const values = keys.map((key) => (prefersStore ? undefined : this.memory.valueOf(key)))
    const missing = this.store ? [...keys.keys()].filter((index) => !values[index]) : []
    if (!this.store || missing.length === 0) return values
    const loaded = await this.store.load(missing.map((index) => keys[index]))
    for (const [at, value] of loaded.entries()) {
      const key = keys[missing[at]]
      values[missing[at]] = value
      if (!value) continue
      if (!this.refusal) this.recorder?.loaded(key, value, this.#home.clock.nowMs())
      this.memory.place(key, value, { cause: 'loaded' })
    }
    this.durability?.disk.commitSoon()
    return values
  }

  /** Each key at most once. The caller has their locks. */
  async write(writes: readonly Write[], alongside?: () => void): Promise<void> {
    await this.#persist(writes, alongside)
    for (const { key, value, previous, expiry, verdict, keepsValue } of writes) {
      if (value) this.memory.place(key, value, { ...expiry, cause: verdict && 'merged' })
      else if (!this.memory.drop(key, 'removed') && previous) this.memory.noteRemoved(key, previous)
      if (!value && this.store?.backend.isWritable === false) this.store.gaps++
      this.recorder?.placed(key)
      if (this.#writesThrough && !keepsValue) this.memory.noteStored(key, this.#home.clock.nowMs())
    }
  }

  /** All of `write` but its last step. The edits that `alongside` makes are in the same commit. */
  async #persist(writes: readonly Write[], alongside?: () => void): Promise<void> {
    if (writes.length === 0 && !alongside) return
    const changes = this.store?.backend.isWritable ? writes.filter(({ keepsValue }) => !keepsValue) : []
    for (const { key, value } of changes) this.store?.backend.check({ key, row: value })
    // Should a crash come between the store and the disk, a hot restart must not bring the older value back.
    const doubts = this.#writesThrough && this.#config['hot-restart'].enabled ? this.durability?.disk.doubts : undefined
    if (doubts) {
      await this.#commit(() => {
        for (const { key } of changes) doubts.set(key, {})
      })
    }
    if (this.#writesThrough && changes.length > 0) await this.#writeThrough(this.store as StoreFront, changes)
    await this.#commit(() => {
      for (const { key } of changes) doubts?.remove(key)
      for (const write of writes) this.recorder?.write(write, this.#home.clock.nowMs())
      alongside?.()
    })
  }

  /** Makes some edits of the records, if the map has any, and waits until all so far are durable. */
  async #commit(edit?: () => void): Promise<void> {
    if (!this.durability) return
    try {
      edit?.()
      await this.durability.disk.commit()
    } catch (error) {
      this.#throwFromDisk(error)
    }
  }

  async #writeThrough(store: StoreFront, writes: readonly Write[]): Promise<void> {
    try {
      await store.writeThrough(writes.map(({ key, value }) => ({ key, row: value })))
    } catch (error) {
      if (writes.length > 1 || !hasCode(error, 'REJECTED')) await this.#evictStale(store, writes).catch(() => undefined)
      throw error
    }
  }

  /** A write that failed may have arrived all the same, or some of a batch. */
  async #evictStale(store: StoreFront, writes: readonly Write[]): Promise<void> {
    store.gaps++
    const keys = writes.map(({ key }) => key).filter((key) => this.memory.valueOf(key))
    for (const [index, stored] of (await store.load(keys)).entries()) {
      const held = this.memory.valueOf(keys[index])
      if (held && !(stored && isSameJson(stored, held))) this.memory.drop(keys[index], 'evicted')
    }
  }

  async evict(key: Buffer): Promise<boolean> {
    this.throwIfRefusing()
    const wasHeld = await this.locks.run([idOf(key)], () => this.memory.drop(key, 'evicted'))
    await this.#commit()
    return wasHeld
  }

  async evictAll(): Promise<void> {
    this.throwIfRefusing()
    await this.locks.runAlone(async () => {
      const ids = this.memory.ids()
      for (const page of pagesOf(this.recorder ? [...ids] : [])) {
        for (const id of page) this.dropped(keyOfId(id))
        await this.#commit()
      }
      if (this.store) this.store.gaps++
      this.memory.dropAll('evictedAll', ids.size)
    })
  }

  /** If the store fails halfway, the entries that it has deleted are removed one by one. */
  clear(): Promise<void> {
    return this.change('all', async () => {
      const { memory, store, recorder } = this
      const ids = memory.ids()
      // All are listed before any is deleted, which a store's listing may not survive.
      for await (const page of store?.backend.isWritable ? store.keyPages() : [])
        for (const key of page) ids.add(idOf(key))
      const count = ids.size
      for await (const page of recorder?.droppedKeys() ?? []) for (const key of page) ids.add(idOf(key))
      const due = store || recorder ? [...ids] : []
      let done = 0
      try {
        for (const page of pagesOf(due)) {
          const keys = page.map(keyOfId)
          await this.#persist(keys.map((key) => ({ key, value: undefined })))
          for (const key of keys) recorder?.placed(key)
          done += keys.length
        }
      } catch (error) {
        for (const key of due.slice(0, Math.min(done, count)).map(keyOfId)) {
          if (!memory.drop(key, 'removed')) memory.noteRemoved(key, undefined)
        }
        throw error
      }
      if (store?.backend.isWritable) store.wholeAtGaps = store.gaps
      else if (store) store.gaps++
      memory.dropAll('cleared', count)
    })
  }

  /** For each entry that leaves memory without being removed. */
  dropped(key: Buffer): void {
    if (this.store) this.store.gaps++
    try {
      if (!this.refusal && this.recorder?.dropped(key)) this.durability?.disk.commitSoon()
    } catch {
      // The shard has reported its failure, and whoever caused the eviction is not at fault.
    }
  }

  async close(): Promise<void> {
    this.#refuse(new UpsinkError('STOPPED', `The map ${this.#home.name} is closed.`))
    await withinGrace(this.locks.runAlone(() => undefined))
    await this.#opening.run(() => this.durability?.close()).finally(() => this.store?.backend.close())
  }
}
