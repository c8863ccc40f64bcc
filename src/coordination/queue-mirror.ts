import { Backoff } from '../support/backoff.ts'
import { splitQueueKey } from './names.ts'
import { Queue } from './queue.ts'
import type { CoordinationStore, Entry, Snapshot } from './store.ts'

const RETRY = { baseMs: 50, multiplier: 2, maxMs: 1000, jitter: 0.2 }

/** After a fresh read, any key that is not among these may have gone. */
export type MirrorListener = (keys: readonly string[], isFreshRead: boolean) => void

/** A client's copy of all the queues of a group, kept current by one watch however many claims wait. */
export class QueueMirror {
  readonly #queues = new Map<string, Queue>()
  readonly #onChange: MirrorListener
  #revision = 0n

  constructor(onChange: MirrorListener) {
    this.#onChange = onChange
  }

  /** Every change up to here is in the copy. */
  get revision(): bigint {
    return this.#revision
  }

  queue(prefix: string): Queue | undefined {
    return this.#queues.get(prefix)
  }

  /** Runs until the signal aborts. After a broken watch it reads everything again, so compaction cannot hurt it. */
  async follow(store: CoordinationStore, prefix: string, signal: AbortSignal): Promise<void> {
    const range = { key: prefix, isPrefix: true }
    const backoff = new Backoff(RETRY)
    while (!signal.aborted) {
      try {
        const snapshot = await store.read(range, signal)
        this.#replace(snapshot)
        for await (const events of store.watch(range, snapshot.revision, signal)) {
          for (const { key, entry } of events) this.#apply(key, entry)
          this.#revision = events[events.length - 1].revision
          this.#onChange(
            events.map(({ key }) => key),
            false,
          )
          backoff.reset()
        }
      } catch {
        // A store that stays away ends the session through its lease.
        await backoff.wait(signal).catch(() => undefined)
      }
    }
  }

  #replace({ entries, revision }: Snapshot): void {
    this.#queues.clear()
    for (const entry of entries) this.#apply(entry.key, entry)
    this.#revision = revision
    this.#onChange(
      entries.map(({ key }) => key),
      true,
    )
  }

  #apply(key: string, entry: Entry | undefined): void {
    const [prefix] = splitQueueKey(key)
    const queue = this.#queues.get(prefix) ?? new Queue()
    queue.apply(key, entry)
    if (queue.isEmpty) this.#queues.delete(prefix)
    else this.#queues.set(prefix, queue)
  }
}
