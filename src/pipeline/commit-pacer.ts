import type { Table } from './table.ts'

/** What a crash makes the sink read again, and how late a reader of the lag learns of progress. */
const LONGEST_COMMIT_MS = 5000
/** A commit ends once the source is this close, so that the last one, which all wait for, is small. */
const MESSAGES_PER_LAG = 16
/** Sealing holds the thread, for about a tenth of a second at this size. */
const MOST_RECORD_BYTES = 64 * 2 ** 20
/** New keys merge with nothing, so a larger commit would only keep them from the destinations. */
const NEW_KEYS_BYTES = 8 * 2 ** 20
/** Nor do routed rows, which their owners wait for. */
const ROUTED_BYTES = 4 * 2 ** 20
/** Net changes hold the previous row, once as it was noted and once beside the row. */
const COPIES_WITH_NET_CHANGES = 3

/**
 * Decides when to commit. A sink that keeps up commits every batch. One that is behind lets a commit grow, in memory that
 * the caches do not need, since a key that changes many times in it is journalled and delivered once.
 */
export class CommitPacer {
  readonly #table: Table
  #messages = 0
  #sinceMs = 0
  #rowsBefore: number

  constructor(table: Table) {
    this.#table = table
    this.#rowsBefore = table.counters.value.rows
  }

  /** Call it after each batch, with the messages that are left to read, and commit if it says so. */
  isDueAfter(batchMessages: number, lag: number): boolean {
    const { shard, router, materializer, options, counters } = this.#table
    if (this.#messages === 0) this.#sinceMs = shard.nowMs()
    this.#messages += batchMessages
    const routedBytes = router?.unsentBytes ?? 0
    const unsealedBytes = shard.unsealedBytes + routedBytes
    const heldBytes = unsealedBytes * (materializer.netChanges.isOn ? COPIES_WITH_NET_CHANGES : 1)
    const isMostlyNewKeys = counters.value.rows - this.#rowsBefore > 0.75 * this.#messages
    const isDue =
      this.#messages >= MESSAGES_PER_LAG * lag ||
      shard.nowMs() - this.#sinceMs >= LONGEST_COMMIT_MS ||
      unsealedBytes > (isMostlyNewKeys ? NEW_KEYS_BYTES : MOST_RECORD_BYTES) ||
      routedBytes > ROUTED_BYTES ||
      heldBytes > options.budget.commitBytes
    if (!isDue) return false
    this.#messages = 0
    this.#rowsBefore = counters.value.rows
    return true
  }
}
