import { partitionOf } from '../../../connectors/kafka/records/partitioner.ts'
import { NO_TYPES, type TableShape } from '../../changelog/columns.ts'
import { isStringTag, writeKeyJson } from '../../changelog/key.ts'
import { ByteWriter, hashBytes, mixHash, sliceOf, viewOf } from '../../support/bytes.ts'
import { crc32 } from '../../support/checksums.ts'
import type { Spread } from './sharding.ts'

/** Gives the shard of the encoded key in a range. `view` is of `key`. */
export type Placement = (key: Buffer, view: DataView, start: number, end: number) => number

type Partitioner = (key: DataView, start: number, end: number, partitionCount: number) => number

const PARTITIONERS: Record<'murmur2' | 'crc32', Partitioner> = {
  murmur2: partitionOf,
  crc32: (key, start, end, partitionCount) => crc32(sliceOf(key, start, end)) % partitionCount,
}

/** The cache places records by a like hash, and would use only a part of its table for keys that were chosen by that. */
const SHARD_SEED = 0x51ed270b

/** This is part of the state's format. */
function scatter(key: DataView, start: number, end: number, shardCount: number): number {
  return (mixHash(mixHash(hashBytes(key, start, end), SHARD_SEED), SHARD_SEED) >>> 2) % shardCount
}

const spelled = new ByteWriter()

/**
 * Under `partitioning`, a key's shard is the partition that its producer would choose among as many as there are shards.
 * That is the shard that reads it wherever the shards divide the partitions evenly. It follows from the key's value
 * alone, so a producer that does otherwise costs its rows a hop, and never splits a key between two shards.
 */
export function placementOf({ shardCount, partitioning }: Spread, keyColumns: readonly string[]): Placement {
  if (!partitioning) return (_, view, start, end) => scatter(view, start, end, shardCount)
  const partitioner = PARTITIONERS[partitioning.partitioner]
  // Types are left out, since they may change and a key's shard must not.
  const shape = { key: keyColumns, types: NO_TYPES }
  const isText = partitioning.key === 'text' && keyColumns.length === 1
  const labelBytes = isText ? Buffer.byteLength(`{${JSON.stringify(keyColumns[0])}:`) : 0
  return (key, view, start, end) => {
    if (isText && isStringTag(key[start])) return partitioner(view, start + 1, end - 1, shardCount)
    spelled.length = 0
    writeKeyJson(shape, key, start, end, spelled)
    return partitioner(spelled.view, labelBytes, spelled.length - (isText ? 1 : 0), shardCount)
  }
}

/** The shard that has an encoded key. */
export function ownerOf(spread: Spread, shape: Pick<TableShape, 'key'>, key: Buffer): number {
  return placementOf(spread, shape.key)(key, viewOf(key), 0, key.length)
}
