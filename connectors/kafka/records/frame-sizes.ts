// What compressed frames would grow to, found without decompressing them: the libraries take no limit.

const LZ4_MAGIC = 0x184d2204
const ZSTD_MAGIC = 0xfd2fb528

/** Adds up the literals and matches of every block of every frame. */
export function lz4ContentBytes(frames: Buffer): number {
  let size = 0
  for (let at = 0; at < frames.length; ) {
    if (frames.readUInt32LE(at) !== LZ4_MAGIC) throw new Error('it is not valid LZ4')
    const flags = frames[at + 4]
    const bytesIf = (flag: number, count: number): number => (flags & flag ? count : 0)
    at += 7 + bytesIf(0x08, 8) + bytesIf(0x01, 4) // content size, dictionary id
    for (let word = frames.readUInt32LE(at); word !== 0; word = frames.readUInt32LE(at)) {
      const length = word & 0x7fffffff
      const isStored = word !== length
      size += isStored ? length : lz4BlockBytes(frames.subarray(at + 4, at + 4 + length))
      at += 4 + length + bytesIf(0x10, 4) // block checksum
    }
    at += 4 + bytesIf(0x04, 4) // content checksum
  }
  return size
}

function lz4BlockBytes(block: Buffer): number {
  let size = 0
  let at = 0
  const extended = (nibble: number): number => {
    let length = nibble
    for (let more = nibble === 15; more; more = block[at++] === 255) length += block.readUInt8(at)
    return length
  }
  while (at < block.length) {
    const token = block[at++]
    const literals = extended(token >> 4)
    size += literals
    at += literals + 2 // and the match's distance, which the last sequence lacks
    if (at <= block.length) size += 4 + extended(token & 15)
  }
  return size
}

/** The content size in the first frame's header, if it has one. */
export function zstdStatedBytes(frame: Buffer): number | undefined {
  if (frame.length < 6 || frame.readUInt32LE(0) !== ZSTD_MAGIC) throw new Error('it is not valid zstd')
  const descriptor = frame[4]
  const isSingleSegment = (descriptor & 0x20) !== 0
  const at = (isSingleSegment ? 5 : 6) + [0, 1, 2, 4][descriptor & 3] // past the window size and dictionary id
  const width = [isSingleSegment ? 1 : 0, 2, 4, 8][descriptor >> 6]
  if (width === 0) return undefined
  return width === 8 ? Number(frame.readBigUInt64LE(at)) : frame.readUIntLE(at, width) + (width === 2 ? 256 : 0)
}
