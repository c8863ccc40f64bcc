import { setTimeout as sleep } from 'node:timers/promises'
import { Cluster } from '../client/cluster.ts'
import type { Access } from '../client/link.ts'
import type { Metadata } from '../client/metadata.ts'
import type { KafkaConnection } from '../config.ts'

const LOOK_EVERY_MS = 5000

interface Waiter {
  readonly topics: readonly string[]
  known(): string
  wake(): void
}

/** Text that changes when one of the topics comes, goes, grows or gets another leader. */
export function describeLayouts({ topics: found }: Metadata, topics: readonly string[]): string {
  let text = ''
  for (const topic of topics) {
    const layout = found.get(topic)
    text += `;${layout?.id}`
    for (const { leader, leaderEpoch } of layout?.partitions ?? [])
      text += ` ${leader?.host}:${leader?.port}@${leaderEpoch}`
  }
  return text
}

/** Nothing tells a reader of a new partition, so somebody has to ask. This asks once for all the readers of a process. */
export class LayoutWatch {
  static readonly #byConnection = new WeakMap<KafkaConnection, LayoutWatch>()
  readonly #access: Access
  readonly #waiters = new Set<Waiter>()
  /** Open while anybody waits. */
  #cluster: Cluster | undefined

  private constructor(access: Access) {
    this.#access = access
  }

  static of(access: Access): LayoutWatch {
    const watch = LayoutWatch.#byConnection.get(access.settings) ?? new LayoutWatch(access)
    LayoutWatch.#byConnection.set(access.settings, watch)
    return watch
  }

  /** Resolves once the topics may no longer be as `known` describes them, or the signal aborts. */
  untilChanged(topics: readonly string[], known: () => string, signal: AbortSignal): Promise<void> {
    if (signal.aborted) return Promise.resolve()
    return new Promise((resolve) => {
      const wake = (): void => {
        signal.removeEventListener('abort', wake)
        this.#remove(waiter)
        resolve()
      }
      const waiter = { topics, known, wake }
      signal.addEventListener('abort', wake)
      this.#waiters.add(waiter)
      if (this.#cluster) return
      this.#cluster = new Cluster(this.#access)
      this.#keepLooking(this.#cluster).catch(() => undefined)
    })
  }

  #remove(waiter: Waiter): void {
    if (!this.#waiters.delete(waiter) || this.#waiters.size > 0) return
    this.#cluster?.close()
    this.#cluster = undefined
  }

  /** Ends by rejecting, once the cluster is closed. */
  async #keepLooking(cluster: Cluster): Promise<never> {
    for (;;) {
      await sleep(LOOK_EVERY_MS, undefined, { signal: cluster.signal })
      const waiters = [...this.#waiters]
      // A failure may concern one topic alone, so each reader then looks for itself.
      const found = await cluster.metadata([...new Set(waiters.flatMap(({ topics }) => topics))]).catch(() => undefined)
      for (const { topics, known, wake } of waiters) if (!found || describeLayouts(found, topics) !== known()) wake()
    }
  }
}
