// While the changelog has links for a record, the state has a record of that in the space `chain`, under the same key:
//
//   u32 LE links | u32 LE their bytes

import type { Header } from '../../changelog/message.ts'
import { LargeEdits } from '../../state/large-edits.ts'
import type { Slot } from '../../state/slot.ts'
import { keyIn, Space } from '../../state/spaces.ts'
import { linkKey } from './format.ts'
import { appendingPatch, makePatch } from './patch.ts'

/** A shorter value costs hardly more than a link and the note of it. */
export const LARGE_FROM_BYTES = 1024
/** What a link costs in Kafka beside its patch and its key, with its tombstone. */
const LINK_OVERHEAD_BYTES = 32

export type ChangelogRecord = readonly [key: Buffer, value: Buffer | undefined, headers?: readonly Header[]]

interface Chain {
  readonly links: number
  readonly bytes: number
}

/** Chooses the changelog's records for the large values that a commit has changed. */
export class LargeRecords {
  readonly edits = new LargeEdits(LARGE_FROM_BYTES)
  readonly #slot: Slot
  readonly #pieceBytes: number

  /** No value in the changelog is longer than `pieceBytes`. */
  constructor(slot: Slot, pieceBytes: number) {
    this.#slot = slot
    this.#pieceBytes = pieceBytes
  }

  /** Call it as a commit is sealed. It leaves out the values that are no longer large, and covers all that are. */
  take(): ChangelogRecord[] {
    return [...this.edits.take()].flatMap(([name, before]) => this.#recordsOf(Buffer.from(name, 'latin1'), before))
  }

  #recordsOf(key: Buffer, before: Buffer | undefined): ChangelogRecord[] {
    const value = this.#slot.get(key)
    const chain = this.#chainOf(key)
    const isLarge = value !== undefined && value.length >= LARGE_FROM_BYTES
    const overheadBytes = LINK_OVERHEAD_BYTES + 2 * key.length
    const roomBytes = Math.min(this.#pieceBytes, (value?.length ?? 0) - chain.bytes - overheadBytes)
    const patch = isLarge && before && makePatch(before, value, roomBytes)
    if (patch) {
      this.#keep(key, { links: chain.links + 1, bytes: chain.bytes + patch.length + overheadBytes })
      return [[linkKey(chain.links + 1, key), patch]]
    }
    const records = isLarge ? this.#whole(key, value) : []
    const links = Math.max(0, records.length - 1)
    for (let stale = links + 1; stale <= chain.links; stale++) records.push([linkKey(stale, key), undefined])
    if (links > 0 || chain.links > 0) this.#keep(key, { links, bytes: 0 })
    return records
  }

  #whole(key: Buffer, value: Buffer): ChangelogRecord[] {
    const step = this.#pieceBytes
    const records: ChangelogRecord[] = [[key, value.subarray(0, step)]]
    for (let at = step; at < value.length; at += step)
      records.push([linkKey(records.length, key), appendingPatch(at, value.subarray(at, at + step))])
    return records
  }

  #chainOf(key: Buffer): Chain {
    const stored = this.#slot.get(keyIn(Space.chain, key))
    return { links: stored?.readUInt32LE(0) ?? 0, bytes: stored?.readUInt32LE(4) ?? 0 }
  }

  #keep(key: Buffer, { links, bytes }: Chain): void {
    const stored = Buffer.allocUnsafe(8)
    stored.writeUInt32LE(links, 0)
    stored.writeUInt32LE(bytes, 4)
    this.#slot.set(keyIn(Space.chain, key), links > 0 ? stored : undefined)
  }
}
