import { jsonData, partitionOf } from '../../../connectors/hazelcast/data.ts'
import type { Data } from '../../../connectors/hazelcast/library.ts'
import type { Link, RawMap } from '../../../connectors/hazelcast/link.ts'
import type { RawEntry } from '../../../connectors/hazelcast/scan.ts'
import type { Expiry } from '../map.ts'
import {
  allEnded,
  type Decide,
  dataOfKey,
  type Edit,
  type Entries,
  inChunks,
  type KeyedEdit,
  rowOfData,
} from './entries.ts'
import { SharedLocks } from './shared-locks.ts'

const MAP_DEFAULT = -1
const BULK_ENTRIES = 20_000

/** Hazelcast counts whole seconds, and would cut the rest off. */
export function wholeSeconds(durationMs: number): number {
  return Math.ceil(durationMs / 1000) * 1000
}

function limitsOf({ ttlMs, maxIdleMs }: Expiry = {}): [ttlMs: number, maxIdleMs: number | undefined] {
  return [ttlMs === undefined ? MAP_DEFAULT : wholeSeconds(ttlMs), maxIdleMs && wholeSeconds(maxIdleMs)]
}

export function hasExpiry({ expiry }: Edit): boolean {
  return expiry?.ttlMs !== undefined || expiry?.maxIdleMs !== undefined
}

/** The entries in Hazelcast itself. */
export class DirectEntries implements Entries {
  readonly #link: Link
  readonly #map: RawMap
  readonly #locks: SharedLocks

  constructor(link: Link, map: RawMap) {
    this.#link = link
    this.#map = map
    this.#locks = new SharedLocks(map, dataOfKey, link.settings.timeout)
  }

  read(keys: readonly Buffer[]): Promise<(Buffer | undefined)[]> {
    return inChunks(keys, (chunk) =>
      Promise.all(chunk.map(async (key) => rowOfData(await this.#map.get(dataOfKey(key))))),
    )
  }

  /** It does not count as a use. */
  async peek(key: Buffer): Promise<Buffer | undefined> {
    return rowOfData((await this.#map.getEntryView(dataOfKey(key)))?.value)
  }

  async write(edits: readonly KeyedEdit[]): Promise<void> {
    const isBulk = (edit: Edit): boolean => edits.length > 1 && edit.row !== undefined && !hasExpiry(edit)
    const pairs = edits.filter(isBulk).map(({ key, row }): RawEntry => [dataOfKey(key), jsonData(row as Buffer)])
    await this.#setAll(pairs)
    await inChunks(
      edits.filter((edit) => !isBulk(edit)),
      (chunk) => allEnded(chunk.map((edit) => this.#writeOne(edit))),
    )
  }

  async swap({ key, row, expiry }: KeyedEdit): Promise<Buffer | undefined> {
    const data = dataOfKey(key)
    const before = row ? this.#map.put(data, jsonData(row), ...limitsOf(expiry)) : this.#map.remove(data)
    return rowOfData((await before) as Data | null)
  }

  async update(key: Buffer, decide: Decide): Promise<Buffer | undefined> {
    for (;;) {
      const held = await this.#map.get(dataOfKey(key))
      const edit = await decide(rowOfData(held))
      if (!edit || (await this.#applyIfSame({ ...edit, key }, held))) return rowOfData(held)
    }
  }

  /** Gives whether it was absent. */
  async addIfAbsent({ key, row, expiry }: KeyedEdit & { readonly row: Buffer }): Promise<boolean> {
    return !(await this.#map.putIfAbsent(dataOfKey(key), jsonData(row), ...limitsOf(expiry)))
  }

  evict(key: Buffer): Promise<boolean> {
    return this.#map.evict(dataOfKey(key))
  }

  clear(): Promise<void> {
    return this.#map.clear()
  }

  /** A call for each partition, since one for many rejects while the rest of it is still being retried. */
  async #setAll(pairs: readonly RawEntry[]): Promise<void> {
    for (let start = 0; start < pairs.length; start += BULK_ENTRIES) {
      const partitions = new Map<number, RawEntry[]>()
      for (const pair of pairs.slice(start, start + BULK_ENTRIES)) {
        const partition = partitionOf(pair[0], this.#link.partitionCount)
        if (!partitions.get(partition)?.push(pair)) partitions.set(partition, [pair])
      }
      await allEnded([...partitions.values()].map((some) => this.#map.setAll(some)))
    }
  }

  #writeOne({ key, row, expiry }: KeyedEdit): Promise<void> {
    return row ? this.#map.set(dataOfKey(key), jsonData(row), ...limitsOf(expiry)) : this.#map.delete(dataOfKey(key))
  }

  async #applyIfSame(edit: KeyedEdit, held: Data | null): Promise<boolean> {
    const { row } = edit
    const key = dataOfKey(edit.key)
    if (!held) return !row || this.addIfAbsent({ ...edit, row })
    if (!row) return (await this.#map.remove(key, held)) === true
    if (!hasExpiry(edit)) return this.#map.replaceIfSame(key, held, jsonData(row))
    // Hazelcast has no conditional write that takes an expiry.
    let isApplied = false
    await this.#locks.run([edit], async (_, isHeld) => {
      isApplied = Boolean((await this.#map.get(key))?.toBuffer().equals(held.toBuffer())) && isHeld()
      if (isApplied) await this.#writeOne(edit)
    })
    return isApplied
  }
}
