import { randomUUID } from 'node:crypto'
import { scanMap } from '../../../../connectors/hazelcast/scan.ts'
import { hasCode } from '../../../support/errors.ts'
import { Mutex } from '../../../support/mutex.ts'
import { idOf, keyOfId } from '../../keys.ts'
import type { MapRow } from '../../map-base.ts'
import { type KeyLocks, pagesOf } from '../../standalone/key-locks.ts'
import type { StoreBackend } from '../../standalone/store/backend.ts'
import { hasExpiry } from '../direct-entries.ts'
import { allEnded, type Decide, type Entries, inChunks, type KeyedEdit, keyOfData } from '../entries.ts'
import type { IndexedTypes } from '../indexed-types.ts'
import type { IsHeld, SharedLocks } from '../shared-locks.ts'
import { isWriteThrough, type StoreParts } from './parts.ts'
import { rowOf } from './pending.ts'

/** Past these, a writer waits for the store to catch up. */
const MOST_PENDING = { keys: 100_000, writesOfKey: 100 }
const COUNT_EVERY_WRITES = 1000

export interface StoredParts extends StoreParts {
  /** For reads, and for what the store can say of a write without being asked. */
  readonly loader: StoreBackend
  readonly sharedLocks: SharedLocks
  readonly ownLocks: KeyLocks
  readonly types: IndexedTypes
}

/**
 * A shared map in front of a store. Any process reads the store, under the key's lock. Only the elected one writes it,
 * from the pending writes, which also answer for a key that has left the map before the store has its value.
 */
export class StoredEntries implements Entries {
  readonly #parts: StoredParts
  readonly #door = new Mutex()
  #uncounted = COUNT_EVERY_WRITES
  #isBehind = false

  constructor(parts: StoredParts) {
    this.#parts = parts
  }

  async read(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    const rows = await this.#parts.entries.read(keys)
    const loaded = await this.load(
      keys.filter((_, index) => !rows[index]),
      false,
    )
    return rows.map((row, index) => row ?? loaded.get(keys[index]))
  }

  /** Brings into the map those of the keys that it lacks or, with `replace`, all. */
  async load(keys: readonly Buffer[], replace: boolean): Promise<Map<Buffer, Buffer | undefined>> {
    const { ownLocks, sharedLocks } = this.#parts
    const found = new Map<Buffer, Buffer | undefined>()
    await inChunks(keys, async (chunk) => {
      const task = async (locked: { key: Buffer }[], isHeld: IsHeld): Promise<void> => {
        const rows = await this.#loadLocked(
          locked.map(({ key }) => key),
          replace,
          isHeld,
        )
        for (const [index, { key }] of locked.entries()) found.set(key, rows[index])
      }
      await ownLocks.run(
        chunk.map((key) => idOf(key)),
        () =>
          sharedLocks.run(
            chunk.map((key) => ({ key })),
            task,
          ),
      )
      return []
    })
    return found
  }

  async write(edits: readonly KeyedEdit[], isQuiet = false): Promise<void> {
    for (const edit of edits) this.#parts.loader.check(edit)
    await inChunks(edits, async (chunk) => {
      await this.#parts.sharedLocks.run(chunk, (locked) => this.#writeLocked(locked, isQuiet))
      return []
    })
  }

  swap(edit: KeyedEdit): Promise<Buffer | undefined> {
    return this.update(edit.key, async () => edit)
  }

  async update(key: Buffer, decide: Decide): Promise<Buffer | undefined> {
    let current: Buffer | undefined
    let isDone = false
    const task = async (_: unknown, isHeld: IsHeld): Promise<void> => {
      ;[current] = await this.#loadLocked([key], false, isHeld)
      const edit = await decide(current)
      isDone = !edit || isHeld()
      if (!edit || !isDone) return
      this.#parts.loader.check({ key, row: edit.row })
      await this.#writeLocked([{ ...edit, key }], false)
    }
    while (!isDone) await this.#parts.sharedLocks.run([{ key }], task)
    return current
  }

  /** The store loses its keys too, or a read would bring back those that were evicted. */
  async clear(): Promise<void> {
    const { entries, loader } = this.#parts
    try {
      const ids = loader.isWritable ? await this.allIds() : []
      for (const page of pagesOf(ids))
        await this.write(
          page.map((id) => ({ key: keyOfId(id), row: undefined })),
          true,
        )
    } finally {
      await entries.clear()
    }
  }

  /** Of the members' entries and of those beyond. */
  async allIds(): Promise<string[]> {
    const { link, name } = this.#parts
    const held = new Set<string>()
    for await (const page of scanMap(link, name)) for (const [key] of page) held.add(idOf(keyOfData(key)))
    return [...held, ...(await this.#idsBeyond(held))]
  }

  /** The entries other than those with these ids. They stay out of the map, so a query evicts nothing. */
  async *rowsBeyond(known: ReadonlySet<string>): AsyncIterable<MapRow[]> {
    for (const ids of pagesOf(await this.#idsBeyond(known))) {
      const keys = ids.map(keyOfId)
      const rows = await this.#loadLocked(keys, false, () => false)
      yield keys.flatMap((key, index) => (rows[index] ? { key, row: rows[index] } : []))
    }
  }

  /** The store is listed last, since a pending write may move there meanwhile. */
  async #idsBeyond(known: ReadonlySet<string>): Promise<string[]> {
    const { pending, loader } = this.#parts
    const exists = new Map<string, boolean>()
    for await (const { key, writes } of pending.all()) exists.set(idOf(key), writes.at(-1)?.value !== null)
    for await (const page of loader.keyPages())
      for (const id of page.map((key) => idOf(key))) if (!known.has(id) && !exists.has(id)) exists.set(id, true)
    return [...exists.keys()].filter((id) => exists.get(id) && !known.has(id))
  }

  async flush(): Promise<void> {
    const { mailbox, pending, loader } = this.#parts
    if (!loader.isWritable) return
    let size = await pending.size()
    const isMoving = async (): Promise<boolean> => {
      const before = size
      size = await pending.size()
      return size < before
    }
    if (size > 0) await mailbox.flush(isMoving)
  }

  /** Waits if the store is too far behind. Writers pass in the order in which they came, and must hold no lock. */
  admit(writes: number): Promise<void> {
    const isFull = async (): Promise<boolean> => (await this.#parts.pending.size()) >= MOST_PENDING.keys
    return this.#door.run(async () => {
      this.#uncounted += writes
      if (this.#uncounted >= COUNT_EVERY_WRITES) {
        this.#uncounted = 0
        this.#isBehind ||= await isFull()
      }
      if (!this.#isBehind) return
      await this.flush().catch(async (error) => {
        if (!hasCode(error, 'REJECTED') || (await isFull())) throw error
      })
      this.#isBehind = false
    })
  }

  /** Drops a key from the map if it does not hold what was last written. */
  reconcile(key: Buffer): Promise<void> {
    const { ownLocks, sharedLocks, entries, pending, gaps } = this.#parts
    const task = async (): Promise<void> => {
      const [shown, writes] = await Promise.all([entries.peek(key), pending.of(key)])
      if (shown && writes.length > 0 && String(shown) !== writes[writes.length - 1].value)
        await gaps.evicting(() => entries.evict(key))
    }
    return ownLocks.run([idOf(key)], () => sharedLocks.run([{ key }], task))
  }

  async #loadLocked(keys: readonly Buffer[], replace: boolean, isHeld: IsHeld): Promise<(Buffer | undefined)[]> {
    const { entries, pending, loader, types } = this.#parts
    const rows = replace ? keys.map(() => undefined) : await entries.read(keys)
    const missing = [...keys.keys()].filter((index) => !rows[index])
    const waiting = await Promise.all(missing.map(async (index) => (await pending.of(keys[index])).at(-1)))
    // A write-through that is still pending was never acknowledged, and the store's process will put it in the map.
    const isThrough = isWriteThrough(this.#parts)
    const unknown = missing.filter((_, at) => isThrough || !waiting[at])
    const loaded = unknown.length > 0 ? await loader.load(unknown.map((index) => keys[index])) : []
    for (const [at, index] of unknown.entries()) rows[index] = loaded[at]
    const kept: (KeyedEdit & { row: Buffer })[] = []
    for (const [at, index] of missing.entries()) {
      const write = waiting[at]
      if (write && isThrough) continue
      const row = write ? rowOf(write) : rows[index]
      rows[index] = row
      if (row) kept.push({ key: keys[index], row })
    }
    await types.note(kept.map(({ row }) => row))
    if (isHeld()) await (replace ? entries.write(kept) : allEnded(kept.map((edit) => entries.addIfAbsent(edit))))
    return rows
  }

  async #writeLocked(edits: readonly KeyedEdit[], isQuiet: boolean): Promise<void> {
    const { entries, pending, mailbox, loader, config, gaps } = this.#parts
    if (edits.some(hasExpiry)) await gaps.beforeExpiry()
    if (!loader.isWritable) return entries.write(edits)
    const isThrough = isWriteThrough(this.#parts)
    const call = randomUUID()
    const queue = async ({ key, row, expiry }: KeyedEdit, index: number): Promise<void> => {
      const write = { id: `${call}.${index}`, call, value: row ? String(row) : null, expiry, isQuiet }
      const count = await pending.append(key, write, !isThrough && config['write-coalescing'])
      this.#isBehind ||= count >= MOST_PENDING.writesOfKey
      if (isThrough) await mailbox.outcome(write.id)
    }
    await allEnded(edits.map(queue))
    if (!isThrough && !isQuiet) await entries.write(edits)
  }
}
