import { ByteWriter } from '../support/bytes.ts'

export const PIECE_BYTES = 2 ** 20
const CAPACITY_BYTES = PIECE_BYTES + 2 ** 16
/** Most commits of a process with many sinks are small. Doubling takes this to the full capacity. */
const FIRST_CAPACITY_BYTES = CAPACITY_BYTES / 32

/**
 * Items written one after another into buffers of about a megabyte, none split between two. So a large commit is never
 * copied to grow, can be read back in parts, and leaves its memory to the next.
 */
export class Pieces {
  readonly all: ByteWriter[] = []
  readonly #spares: ByteWriter[]
  #last: ByteWriter | undefined

  constructor(spares: ByteWriter[]) {
    this.#spares = spares
  }

  /** Where the next item goes. */
  next(): ByteWriter {
    return this.#last === undefined || this.#last.length >= PIECE_BYTES ? this.begin() : this.#last
  }

  /** Adds an empty piece. */
  begin(): ByteWriter {
    this.#last = this.#spares.pop() ?? new ByteWriter(this.all.length === 0 ? FIRST_CAPACITY_BYTES : CAPACITY_BYTES)
    this.#last.length = 0
    this.all.push(this.#last)
    return this.#last
  }

  /** An empty buffer of its own for about this much. Only a large one is worth a piece. */
  allocate(bytes: number): ByteWriter {
    return bytes > PIECE_BYTES / 4 ? this.begin() : new ByteWriter(bytes)
  }

  /** Gives the buffers back. */
  clear(): void {
    for (const piece of this.all.splice(0)) if (piece.bytes.length === CAPACITY_BYTES) this.#spares.push(piece)
    this.#last = undefined
  }
}
