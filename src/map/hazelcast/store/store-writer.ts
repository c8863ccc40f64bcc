import { hasCode, messageOf, UpsinkError } from '../../../support/errors.ts'
import type { StoreBackend } from '../../standalone/store/backend.ts'
import { allEnded, inChunks } from '../entries.ts'
import type { Term } from './election.ts'
import { isWriteThrough, type StoreParts } from './parts.ts'
import { type PendingWrite, rowOf } from './pending.ts'

interface KeyedWrite extends PendingWrite {
  readonly key: Buffer
}

/** Drops a key from the map if it does not hold what was last written. */
export type Reconcile = (key: Buffer) => Promise<void>

/** Moves pending writes into the store, for as long as a term lasts. */
export class StoreWriter {
  readonly #parts: StoreParts
  readonly #backend: StoreBackend
  readonly #term: Term
  readonly #reconcile: Reconcile

  constructor(parts: StoreParts, backend: StoreBackend, term: Term, reconcile: Reconcile) {
    this.#parts = parts
    this.#backend = backend
    this.#term = term
    this.#reconcile = reconcile
  }

  /** Stores all that these keys have now, each key's writes in their order. Gives the keys that the store rejects. */
  async store(keys: readonly Buffer[]): Promise<Map<Buffer, UpsinkError>> {
    const { pending } = this.#parts
    const rejected = new Map<Buffer, UpsinkError>()
    const listsOf = (chunk: readonly Buffer[]): Promise<KeyedWrite[][]> =>
      Promise.all(chunk.map(async (key) => (await pending.of(key)).map((write) => ({ ...write, key }))))
    let lists = await inChunks(keys, listsOf)
    for (let round = 0; ; round++) {
      lists = lists.filter((writes) => writes.length > round)
      if (lists.length === 0) return rejected
      const writes = lists.map((list) => list[round])
      if (isWriteThrough(this.#parts)) await this.#writeThrough(writes)
      else await this.#writeBehind(writes, rejected, new Set(lists.map((list) => list[list.length - 1])))
    }
  }

  /** Each call is stored by itself, so that a failure goes to its own caller alone. */
  async #writeThrough(writes: readonly KeyedWrite[]): Promise<void> {
    const calls = new Map<string, KeyedWrite[]>()
    for (const write of writes) if (!calls.get(write.call)?.push(write)) calls.set(write.call, [write])
    await allEnded([...calls.values()].map((call) => this.#writeCall(call)))
  }

  async #writeCall(writes: readonly KeyedWrite[]): Promise<void> {
    const { entries, gaps, mailbox, name } = this.#parts
    let failure: unknown
    try {
      await this.#write(writes)
      const shown = writes.filter(({ isQuiet }) => !isQuiet)
      await entries.write(shown.map((write) => ({ key: write.key, row: rowOf(write), expiry: write.expiry })))
    } catch (error) {
      if (hasCode(error, 'CONFLICT') || !this.#term.isHeld) throw error
      const code = error instanceof UpsinkError ? error.code : 'UNAVAILABLE'
      failure = new UpsinkError(code, `The store of the map ${name} failed: ${messageOf(error)}`)
      // The store may have taken some, and the next read finds out which.
      if (code !== 'REJECTED' || writes.length > 1)
        await gaps.evicting(() => allEnded(writes.map(({ key }) => entries.evict(key))))
    }
    await this.#remove(writes)
    await allEnded(writes.map(({ id }) => mailbox.answer(id, failure)))
  }

  async #writeBehind(
    writes: readonly KeyedWrite[],
    rejected: Map<Buffer, UpsinkError>,
    latest: ReadonlySet<KeyedWrite>,
  ): Promise<void> {
    const size = this.#parts.config['write-batch-size']
    const step = size < 2 ? writes.length : size
    for (let start = 0; start < writes.length; start += step) {
      const batch = writes.slice(start, start + step)
      const refusals = await this.#findRefusals(batch)
      // A write that a later one replaces is dropped, as coalescing would, or nothing could ever mend its key.
      for (const [write, refusal] of refusals) if (latest.has(write)) rejected.set(write.key, refusal)
      const stored = batch.filter(({ key }) => !rejected.has(key))
      // A process that died after queueing a write has left the map without it.
      const checked = stored.filter((write) => latest.has(write) && !write.isQuiet)
      await inChunks(checked, (chunk) => allEnded(chunk.map((write) => this.#check(write))))
      await this.#remove(stored)
    }
  }

  /** Stores a batch, and halves it until each write that the store rejects is alone. */
  async #findRefusals(writes: readonly KeyedWrite[]): Promise<[KeyedWrite, UpsinkError][]> {
    try {
      await this.#write(writes)
      return []
    } catch (error) {
      if (!hasCode(error, 'REJECTED')) throw error
      if (writes.length === 1) return [[writes[0], error]]
      const first = await this.#findRefusals(writes.slice(0, writes.length >> 1))
      return [...first, ...(await this.#findRefusals(writes.slice(writes.length >> 1)))]
    }
  }

  async #check(write: KeyedWrite): Promise<void> {
    const shown = await this.#parts.entries.peek(write.key)
    if (shown && String(shown) !== write.value) await this.#reconcile(write.key)
  }

  async #write(writes: readonly KeyedWrite[]): Promise<void> {
    this.#requireTerm()
    await this.#backend.write(writes.map((write) => ({ key: write.key, row: rowOf(write) })))
    this.#requireTerm()
  }

  async #remove(writes: readonly KeyedWrite[]): Promise<void> {
    await inChunks(writes, (chunk) => allEnded(chunk.map(({ key, id }) => this.#parts.pending.remove(key, id))))
  }

  #requireTerm(): void {
    if (!this.#term.isHeld) throw this.#term.signal.reason
  }
}
