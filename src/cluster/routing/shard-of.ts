import { hashBytes, mixHash, viewOf } from '../../support/bytes.ts'

/** The cache places records by a like hash, and would use only a part of its table for keys that were chosen by that. */
const SHARD_SEED = 0x51ed270b

/** The shard of an encoded key, where the source is not partitioned by it. This is part of the state's format. */
export function shardOf(key: Uint8Array, shardCount: number): number {
  return shardOfRange(viewOf(key), 0, key.length, shardCount)
}

export function shardOfRange(view: DataView, start: number, end: number, shardCount: number): number {
  return (mixHash(mixHash(hashBytes(view, start, end), SHARD_SEED), SHARD_SEED) >>> 2) % shardCount
}
