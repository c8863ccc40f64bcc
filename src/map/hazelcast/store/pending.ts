// The pending map has, under each key with writes that the store has yet to get, a String of JSON. Version 1:
//
//   v       1
//   writes  oldest first: its id, the id of the call that made it, the value as JSON text or null to delete, its expiry,
//           and isQuiet if the map is not to be changed for it

import { stringData, textOf } from '../../../../connectors/hazelcast/data.ts'
import type { Data } from '../../../../connectors/hazelcast/library.ts'
import type { Link, RawMap } from '../../../../connectors/hazelcast/link.ts'
import { scanMap } from '../../../../connectors/hazelcast/scan.ts'
import { UpsinkError } from '../../../support/errors.ts'
import type { Expiry, Registration } from '../../map.ts'
import { dataOfKey, keyOfData } from '../entries.ts'

const VERSION = 1

export interface PendingWrite {
  readonly id: string
  readonly call: string
  readonly value: string | null
  readonly expiry?: Expiry | undefined
  readonly isQuiet?: boolean | undefined
}

export function rowOf({ value }: PendingWrite): Buffer | undefined {
  return value === null ? undefined : Buffer.from(value)
}

function parse(data: Data | null): PendingWrite[] {
  const { v, writes } = data ? JSON.parse(textOf(data)) : { v: VERSION, writes: [] }
  if (v === VERSION) return writes
  throw new UpsinkError('CONFIG', 'A later release of upsink has queued writes for the store of this map.')
}

/** The writes on their way to a shared map's store. They lie in the cluster, so they outlast any one process. */
export class PendingWrites {
  readonly #link: Link
  readonly #map: RawMap

  constructor(link: Link, map: RawMap) {
    this.#link = link
    this.#map = map
  }

  async of(key: Buffer): Promise<PendingWrite[]> {
    return parse(await this.#map.get(dataOfKey(key)))
  }

  /** Gives how many the key then has. */
  append(key: Buffer, write: PendingWrite, replacesEarlier: boolean): Promise<number> {
    return this.#change(key, (writes) => (replacesEarlier ? [write] : [...writes, write]))
  }

  /** Gives how many the key still has. */
  remove(key: Buffer, id: string): Promise<number> {
    return this.#change(key, (writes) => writes.filter((write) => write.id !== id))
  }

  size(): Promise<number> {
    return this.#map.size()
  }

  async *all(): AsyncIterable<{ readonly key: Buffer; readonly writes: PendingWrite[] }> {
    for await (const page of scanMap(this.#link, this.#map.getName()))
      for (const [key, record] of page) yield { key: keyOfData(key), writes: parse(record) }
  }

  /** Events can be lost, as when a member leaves. */
  async onWrite(tell: (key: Buffer) => void): Promise<Registration> {
    const listener = ({ key }: { key: Data }): void => tell(keyOfData(key))
    const id = await this.#map.addEntryListener({ added: listener, updated: listener })
    return { remove: async () => void (await this.#map.removeEntryListener(id)) }
  }

  async #change(key: Buffer, next: (writes: PendingWrite[]) => PendingWrite[]): Promise<number> {
    const data = dataOfKey(key)
    for (;;) {
      const held = await this.#map.get(data)
      const writes = next(parse(held))
      const record = writes.length > 0 ? stringData(JSON.stringify({ v: VERSION, writes })) : undefined
      if (await this.#replace(data, held, record)) return writes.length
    }
  }

  async #replace(key: Data, held: Data | null, record: Data | undefined): Promise<boolean> {
    if (!held) return !record || !(await this.#map.putIfAbsent(key, record))
    return record ? this.#map.replaceIfSame(key, held, record) : (await this.#map.remove(key, held)) === true
  }
}
