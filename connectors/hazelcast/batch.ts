import type { Batch } from '../../src/outbox/destination.ts'
import { ByteWriter } from '../../src/support/bytes.ts'
import { keyData, partitionOf } from './data.ts'
import { type Data, library, type Message } from './library.ts'
import { putAllMessage, writeEntry } from './put-all.ts'

/** A larger request would hold up its partition's readers. */
const REQUEST_BYTES = 128 * 2 ** 10

export interface PartitionChanges {
  readonly partition: number
  /** The entries of each bulk write. */
  readonly puts: ByteWriter[]
  /** The key of one of them. */
  someKey: Data | undefined
  readonly deletes: Data[]
}

export interface Request {
  readonly partition: number
  readonly message: Message
  /** 0 for a delete. */
  readonly entryBytes: number
}

/** Copies the batch's bytes. */
export function byPartition({ changes, table }: Batch, partitionCount: number): PartitionChanges[] {
  const partitions = new Map<number, PartitionChanges>()
  for (const change of changes) {
    const key = keyData(table, change.bytes, change.keyStart, change.keyEnd)
    const partition = partitionOf(key, partitionCount)
    let part = partitions.get(partition)
    if (!part) {
      part = { partition, puts: [], someKey: undefined, deletes: [] }
      partitions.set(partition, part)
    }
    if (change.isDelete) part.deletes.push(key)
    else {
      if ((part.puts.at(-1)?.length ?? REQUEST_BYTES) >= REQUEST_BYTES) part.puts.push(new ByteWriter())
      writeEntry(part.puts[part.puts.length - 1], key, change)
      part.someKey ??= key
    }
  }
  return [...partitions.values()]
}

export function deleteRequest(map: string, key: Data, partition: number): Request {
  return { partition, message: library().MapDeleteCodec.encodeRequest(map, key, 0), entryBytes: 0 }
}

/** The protocol has no bulk delete by key. */
export function* requestsOf(map: string, batch: readonly PartitionChanges[]): Iterable<Request> {
  for (const { partition, puts, deletes } of batch) {
    for (const key of deletes) yield deleteRequest(map, key, partition)
    for (const out of puts) yield { partition, message: putAllMessage(map, out.written()), entryBytes: out.length }
  }
}
