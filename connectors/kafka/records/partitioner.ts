const SEED = 0x9747b28c
const MULTIPLIER = 0x5bd1e995

/** The partition that the Java client gives a key: its MurmurHash2, without the sign bit, modulo the count. */
export function partitionOf(key: DataView, start: number, end: number, partitionCount: number): number {
  let hash = SEED ^ (end - start)
  let at = start
  for (; at + 4 <= end; at += 4) {
    const word = Math.imul(key.getInt32(at, true), MULTIPLIER)
    hash = Math.imul(hash, MULTIPLIER) ^ Math.imul(word ^ (word >>> 24), MULTIPLIER)
  }
  if (at < end) {
    for (let shift = 0; at < end; at++, shift += 8) hash ^= key.getUint8(at) << shift
    hash = Math.imul(hash, MULTIPLIER)
  }
  hash = Math.imul(hash ^ (hash >>> 13), MULTIPLIER)
  return ((hash ^ (hash >>> 15)) & 0x7fffffff) % partitionCount
}
