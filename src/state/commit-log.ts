import { BehaviorSubject, Subject } from 'rxjs'
import type { ByteWriter } from '../support/bytes.ts'
import { Mutex } from '../support/mutex.ts'
import { type Commit, commitIn, commitParts } from './commit.ts'
import type { Journal } from './journal.ts'

/** Makes sealed commits durable in order, and keeps them until both a checkpoint and the outbox are past them. */
export class CommitLog {
  /** Each commit once it is durable. Its buffers are reused afterwards, so take what is needed at once. */
  readonly commits$ = new Subject<Commit>()
  readonly durable$: BehaviorSubject<number>
  readonly #journal: Journal
  readonly #writing = new Mutex()
  #failure: { readonly error: unknown } | undefined
  #trimmedSequence = 0

  constructor(journal: Journal) {
    this.#journal = journal
    this.durable$ = new BehaviorSubject(journal.lastSequence)
  }

  /** The first commit that has not been trimmed. */
  get firstSequence(): number {
    return this.#journal.firstSequence
  }

  /** Parts that are only promised keep their place in the order. */
  append(promised: readonly Commit[] | Promise<readonly Commit[]>): Promise<void> {
    return this.#write(async () => {
      const parts = await promised
      await this.#journal.append(...parts.map(commitParts))
      for (const part of parts) this.commits$.next(part)
      this.durable$.next(this.#journal.lastSequence)
    })
  }

  /** Lets the commits that have been appended outlast a power cut, where appends are not synced. */
  sync(): Promise<void> {
    return this.#write(() => this.#journal.sync())
  }

  async trim(sequence: number): Promise<void> {
    if (sequence <= this.#trimmedSequence) return
    this.#trimmedSequence = sequence
    await this.#write(() => this.#journal.trim(sequence))
  }

  /** After one failure nothing more is written: the next commit would take the lost one's number. */
  #write(task: () => Promise<void>): Promise<void> {
    return this.#writing.run(async () => {
      if (this.#failure) throw this.#failure.error
      await task().catch((error: unknown) => {
        this.#failure = { error }
        throw error
      })
    })
  }

  async read(sequence: number, maxBytes: number, into?: ByteWriter): Promise<Commit[]> {
    return (await this.#journal.read(sequence, maxBytes, into)).map(commitIn)
  }

  bytesAfter(sequence: number): number {
    return this.#journal.bytesAfter(sequence)
  }

  close(): Promise<void> {
    return this.#writing.run(() => this.#journal.close()).finally(() => this.commits$.complete())
  }
}
