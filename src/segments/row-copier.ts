import type { TableRow } from '../outbox/host.ts'
import { copyBytes, viewOf } from '../support/bytes.ts'
import { keyEndAt, VERSION_HEADER_BYTES } from './version.ts'

/** Node's pool has smaller buffers ready. */
const FIRST_BYTES = 4000

/** Making a Buffer costs more than reading a row does, so each is made only for whoever asks for it. */
class CopiedRow implements TableRow {
  readonly #bytes: Buffer
  readonly #start: number
  readonly #keyEnd: number
  readonly #end: number

  constructor(bytes: Buffer, start: number, keyEnd: number, end: number) {
    this.#bytes = bytes
    this.#start = start
    this.#keyEnd = keyEnd
    this.#end = end
  }

  get key(): Buffer {
    return this.#bytes.subarray(this.#start, this.#keyEnd)
  }

  get row(): Buffer {
    return this.#bytes.subarray(this.#keyEnd, this.#end)
  }
}

/** Copies versions out of the caches, many to a buffer. Its buffers start small and grow to `usualBytes`. */
export class RowCopier {
  readonly #usualBytes: number
  #bytes = Buffer.alloc(0)
  #view = viewOf(this.#bytes)
  #length = 0

  constructor(usualBytes: number) {
    this.#usualBytes = usualBytes
  }

  copy(view: DataView, at: number, end: number): TableRow {
    const keyStart = at + VERSION_HEADER_BYTES
    const lengthBytes = end - keyStart
    if (this.#length + lengthBytes > this.#bytes.length) {
      const grownBytes = Math.min(this.#usualBytes, Math.max(FIRST_BYTES, 4 * this.#bytes.length))
      this.#bytes = Buffer.allocUnsafe(Math.max(lengthBytes, grownBytes))
      this.#view = viewOf(this.#bytes)
      this.#length = 0
    }
    const start = this.#length
    this.#length += lengthBytes
    copyBytes(view, keyStart, lengthBytes, this.#view, start)
    return new CopiedRow(this.#bytes, start, start + keyEndAt(view, at) - keyStart, this.#length)
  }
}

/** A row that somebody keeps holds its whole buffer, so these are small. */
const single = new RowCopier(2 ** 14)

/** Empty for a delete. */
export function copyRow(view: DataView, at: number, end: number): Buffer {
  return single.copy(view, at, end).row
}
