import type { Allocate, BatchWriter, SealedBatch } from '../../../connectors/kafka/records/batch-writer.ts'
import type { Message } from '../../changelog/message.ts'
import type { RoutedRecord } from '../routing/sharding.ts'

/** One transaction of a shard's owner. */
export interface Transaction {
  /** For the shard's own partition of the changelog, in order. */
  readonly changelog: readonly SealedBatch[]
  readonly routed: readonly RoutedRecord[]
  /** For buffers that are needed only until the transaction has committed. */
  readonly allocate: Allocate
}

/** The right to write a shard's changelog. Getting it fences whoever had it. */
export interface ChangelogOutlet {
  readonly topicId: string
  /** The longest value that is sure to fit a message, whatever its key. */
  readonly pieceBytes: number
  newBatches(expectedBytes: number, allocate?: Allocate): BatchWriter
  /**
   * Rides out outages, and gives the offset after the changelog's last record. One call at a time. It rejects with
   * UNAVAILABLE once another has the right.
   */
  commit(transaction: Transaction): Promise<number>
}

export interface ChangelogPage {
  readonly messages: readonly Message[]
  /** Past all that was fetched, markers and aborted records too. */
  readonly nextOffset: number
}

/** Reads the committed records of a shard's changelog, and rides out outages. */
export interface ChangelogInlet {
  next(): Promise<ChangelogPage>
  /** Where the changelog ends now, or later. */
  findEnd(): Promise<number>
  /** Where it ended at the last fetch. */
  readonly knownEnd: number
}

/** A shard's changelog. Whatever it opens ends, and rejects all waits, once the signal aborts. */
export interface Changelog {
  readonly topicId: string
  /** How long compaction keeps a tombstone, at least. */
  readonly tombstoneMs: number
  read(fromOffset: number, signal: AbortSignal): ChangelogInlet
  /** Once it resolves, the last writer's last transaction is committed or aborted. */
  fence(signal: AbortSignal): Promise<ChangelogOutlet>
}
