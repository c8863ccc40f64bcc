import type { Batch } from '../../src/outbox/destination.ts'
import { jsonData, keyData, partitionOf } from './data.ts'
import { type Data, library, type Message } from './library.ts'

/** A larger request would hold up its partition's readers. */
const REQUEST_BYTES = 128 * 2 ** 10

export interface PartitionChanges {
  readonly partition: number
  readonly puts: [key: Data, value: Data][]
  readonly deletes: Data[]
}

export interface Request {
  readonly partition: number
  readonly message: Message
  readonly isPut: boolean
}

/** Copies the batch's bytes. */
export function byPartition({ changes, table }: Batch, partitionCount: number): PartitionChanges[] {
  const partitions = new Map<number, PartitionChanges>()
  for (const { bytes, keyStart, keyEnd, rowStart, end, isDelete } of changes) {
    const key = keyData(table, bytes, keyStart, keyEnd)
    const partition = partitionOf(key, partitionCount)
    let part = partitions.get(partition)
    if (!part) {
      part = { partition, puts: [], deletes: [] }
      partitions.set(partition, part)
    }
    if (isDelete) part.deletes.push(key)
    else part.puts.push([key, jsonData(bytes, rowStart, end)])
  }
  return [...partitions.values()]
}

export function deleteRequest(map: string, key: Data, partition: number): Request {
  return { partition, message: library().MapDeleteCodec.encodeRequest(map, key, 0), isPut: false }
}

/** The protocol has no bulk delete by key. */
export function* requestsOf(map: string, batch: readonly PartitionChanges[]): Iterable<Request> {
  const { MapPutAllCodec } = library()
  for (const { partition, puts, deletes } of batch) {
    for (const key of deletes) yield deleteRequest(map, key, partition)
    for (let start = 0, end = 0; start < puts.length; start = end) {
      for (let bytes = 0; end < puts.length && bytes < REQUEST_BYTES; end++) bytes += puts[end][1].toBuffer().length
      yield { partition, message: MapPutAllCodec.encodeRequest(map, puts.slice(start, end), false), isPut: true }
    }
  }
}
