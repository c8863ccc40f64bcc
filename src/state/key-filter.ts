import { HASH_SEED, mixHash } from '../support/bytes.ts'

/**
 * A Bloom filter over keys' hashes, with all of a key's bits in one word. It takes no memory until it is first added to,
 * and never grows: past a key for each byte it merely says "maybe" more and more often.
 */
export class KeyFilter {
  readonly #wordCount: number
  #words: Int32Array | undefined

  constructor(mostBytes: number) {
    this.#wordCount = 2 ** Math.floor(Math.log2(Math.max(1, mostBytes / 4)))
  }

  add(hash: number): void {
    this.#words ??= new Int32Array(this.#wordCount)
    this.#words[hash & (this.#wordCount - 1)] |= bitsOf(hash)
  }

  mayHave(hash: number): boolean {
    if (this.#words === undefined) return false
    const bits = bitsOf(hash)
    return (this.#words[hash & (this.#wordCount - 1)] & bits) === bits
  }
}

/** A shift uses only the lowest five bits of its count. */
function bitsOf(hash: number): number {
  const mixed = mixHash(HASH_SEED, hash)
  return (1 << (mixed >>> 27)) | (1 << (mixed >>> 22)) | (1 << (mixed >>> 17)) | (1 << (mixed >>> 12))
}
