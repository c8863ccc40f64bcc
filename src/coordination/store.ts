/** One key. Revisions count the writes of the whole store, so they order those of different keys too. */
export interface Entry {
  readonly key: string
  readonly value: string
  readonly createdRevision: bigint
  readonly modifiedRevision: bigint
}

/** One key, or every key that starts with a prefix. Only a prefix ends with "/". */
export interface Range {
  readonly key: string
  readonly isPrefix?: boolean
}

export interface Snapshot {
  /** Oldest first. */
  readonly entries: readonly Entry[]
  readonly revision: bigint
}

export interface StoreEvent {
  readonly key: string
  readonly revision: bigint
  /** Undefined if the key was deleted. */
  readonly entry: Entry | undefined
}

export interface Put {
  readonly key: string
  readonly value: string
  /** The key goes when this lease does. */
  readonly leaseId?: string
  /** Writes only if the key was last written at this revision; 0 if it must not exist. */
  readonly ifRevision?: bigint
}

/**
 * The revision of a put that was applied, or why it was not. One that was sent twice, since its first answer never came,
 * is `unsure` if its condition failed the second time.
 */
export type PutOutcome = bigint | 'refused' | 'unsure' | 'lease-gone'

export interface Lease {
  readonly id: string
  /** May be longer than was asked for, and is infinite in a store that cannot outlive its clients. */
  readonly ttlMs: number
}

/**
 * All that locks, semaphores and references need of an engine: linearizable keys, leases and watches. Calls retry for
 * a while and then reject with UNAVAILABLE; a write may still land after that.
 */
export interface CoordinationStore {
  read(range: Range, signal: AbortSignal): Promise<Snapshot>
  put(put: Put, signal: AbortSignal): Promise<PutOutcome>
  delete(range: Range, signal: AbortSignal): Promise<void>
  /** Every change after a revision, in order and a whole revision at a time. It rejects once it cannot go on. */
  watch(range: Range, afterRevision: bigint, signal: AbortSignal): AsyncIterable<readonly StoreEvent[]>
  grant(ttlMs: number, signal: AbortSignal): Promise<Lease>
  /** False if the lease has ended. */
  renew(leaseId: string, signal: AbortSignal): Promise<boolean>
  revoke(leaseId: string, signal: AbortSignal): Promise<void>
  close(): void
}
