const ALIGNMENT_BITS = 4
const OFFSET_BITS = 14
const CHUNK_BYTES = 1 << (ALIGNMENT_BITS + OFFSET_BITS)
const FIRST_CHUNK_BYTES = 4096
/** Each chunk has this much more than it hands out, so that `touch` need not look where it ends. */
const TOUCH_BYTES = 128

/** Freed memory returns to the system only when the collector next runs, so all arenas reuse a few chunks. */
const spareViews: DataView[] = []
const MOST_SPARES = 32

export interface Chunk {
  readonly id: number
  readonly view: DataView
  readonly sizeBytes: number
  usedBytes: number
}

/** Where an address lies in its chunk's view. */
export function offsetOf(address: number): number {
  return (address & ((1 << OFFSET_BITS) - 1)) << ALIGNMENT_BITS
}

export function addressOf(chunk: Chunk, offset: number): number {
  return (chunk.id << OFFSET_BITS) | (offset >> ALIGNMENT_BITS)
}

export function aligned(bytes: number): number {
  return (bytes + (1 << ALIGNMENT_BITS) - 1) & -(1 << ALIGNMENT_BITS)
}

/** Memory off the JS heap, handed out in order and taken back a chunk at a time, oldest first. No address is 0. */
export class Arena {
  /** Oldest first. */
  readonly chunks: Chunk[] = []
  sizeBytes = 0
  /** Means nothing: storing it keeps the compiler from removing the reads of `touch`. */
  warmth = 0
  readonly #views: (DataView | undefined)[] = [undefined]
  readonly #freeIds: number[] = []
  #open: Chunk | undefined

  viewAt(address: number): DataView {
    return this.#views[address >>> OFFSET_BITS] as DataView
  }

  /** Reads a byte from each of the first cache lines at these addresses. The shorter the loop, the more reads overlap. */
  touch(addresses: Int32Array, from: number, to: number): void {
    const views = this.#views as DataView[]
    let sum = 0
    for (let line = 0; line <= TOUCH_BYTES; line += 64) {
      for (let i = from; i < to; i++) sum ^= views[addresses[i] >>> OFFSET_BITS].getUint8(offsetOf(addresses[i]) + line)
    }
    this.warmth = sum
  }

  /** The size must be aligned. */
  allocate(bytes: number): number {
    let chunk = this.#open
    if (chunk === undefined || chunk.usedBytes + bytes > chunk.sizeBytes) chunk = this.#addChunk(bytes)
    const address = addressOf(chunk, chunk.usedBytes)
    chunk.usedBytes += bytes
    return address
  }

  #addChunk(neededBytes: number): Chunk {
    // Chunks start small, since a process may hold a thousand arenas that are nearly empty.
    const bytes = Math.max(neededBytes, Math.min(CHUNK_BYTES, Math.max(FIRST_CHUNK_BYTES, this.sizeBytes)))
    const view =
      (bytes === CHUNK_BYTES && spareViews.pop()) || new DataView(Buffer.allocUnsafeSlow(bytes + TOUCH_BYTES).buffer)
    const chunk = { id: this.#freeIds.pop() ?? this.#views.length, view, sizeBytes: bytes, usedBytes: 0 }
    this.#views[chunk.id] = view
    this.chunks.push(chunk)
    this.sizeBytes += bytes
    if (bytes <= CHUNK_BYTES) this.#open = chunk
    return chunk
  }

  /** Frees the oldest chunk, once `empty` has moved or dropped what is in it. */
  freeOldest(empty: (chunk: Chunk) => void): void {
    const chunk = this.chunks.shift() as Chunk
    if (chunk === this.#open) this.#open = undefined
    empty(chunk)
    this.sizeBytes -= chunk.sizeBytes
    this.#views[chunk.id] = undefined
    this.#freeIds.push(chunk.id)
    if (chunk.sizeBytes === CHUNK_BYTES && spareViews.length < MOST_SPARES) spareViews.push(chunk.view)
  }
}
