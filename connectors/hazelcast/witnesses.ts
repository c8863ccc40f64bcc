// Each lane keeps a witness in every partition of the notes map, under "witness/SHARD/LANE/PARTITION". Its value is the
// base64 of the key of one row that the lane has written to that partition of the map, or empty.

import type { PartitionChanges } from './batch.ts'
import { dataOf, identityOf, placedKey, stringData, textOf } from './data.ts'
import type { Data } from './library.ts'
import type { RawMap } from './link.ts'

/**
 * Shows which partitions have lost their data, also while upsink was not running. A witness goes with its partition.
 * The row that it names goes too if the map was cleared, or has fewer backups than the notes.
 */
export class Witnesses {
  readonly #notes: RawMap
  readonly #keys: Data[]
  /** False where rows go of their own accord. */
  readonly #namesRows: boolean
  readonly #rows: (Data | undefined)[] = []

  constructor(notes: RawMap, lane: string, partitionCount: number, namesRows: boolean) {
    this.#notes = notes
    this.#namesRows = namesRows
    this.#keys = Array.from({ length: partitionCount }, (_, partition) =>
      placedKey(`witness/${lane}/${partition}`, partition, partitionCount),
    )
  }

  async findLost(map: RawMap): Promise<number[]> {
    const areWhole = await Promise.all(
      this.#keys.map(async (key, partition) => {
        const witness = await this.#notes.get(key)
        if (!witness) return false
        if (textOf(witness) === '') return true
        const row = dataOf(Buffer.from(textOf(witness), 'base64'))
        if (this.#namesRows && !(await map.containsKey(row))) return false
        this.#rows[partition] = row
        return true
      }),
    )
    return [...areWhole.keys()].filter((partition) => !areWhole[partition])
  }

  async plant(partitions: readonly number[]): Promise<void> {
    await this.#notes.setAll(partitions.map((partition) => [this.#keys[partition], stringData('')]))
  }

  /** Comes before a batch, so that no witness names a row that it deletes. */
  async beforeWriting(batch: readonly PartitionChanges[]): Promise<void> {
    const outdated = batch.filter(({ partition, deletes }) => {
      const row = this.#rows[partition]
      const id = row && deletes.length > 0 && identityOf(row)
      return id && deletes.some((key) => identityOf(key) === id)
    })
    await Promise.all(outdated.map(({ partition }) => this.#name(partition, undefined)))
  }

  async afterWriting(batch: readonly PartitionChanges[]): Promise<void> {
    const fresh = batch.filter(({ partition, someKey }) => this.#namesRows && someKey && !this.#rows[partition])
    await Promise.all(fresh.map(({ partition, someKey }) => this.#name(partition, someKey)))
  }

  /** Only replaces, since to put back a witness that has gone would hide the loss. */
  async #name(partition: number, row: Data | undefined): Promise<void> {
    await this.#notes.replace(this.#keys[partition], stringData(row?.toBuffer().toString('base64') ?? ''))
    // A copy, since the key shares its memory with much of the batch.
    this.#rows[partition] = row && dataOf(Buffer.alloc(row.toBuffer().length, row.toBuffer()))
  }
}
