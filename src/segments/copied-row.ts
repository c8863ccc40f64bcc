import type { TableRow } from '../outbox/host.ts'
import { copyBytes } from '../support/bytes.ts'
import { keyEndAt, VERSION_HEADER_BYTES } from './version.ts'

/** A row that somebody keeps holds this much with it. */
const SHARED_BYTES = 2 ** 15

/** Making a Buffer costs more than reading a row does, so each is made only for whoever asks for it. */
class CopiedRow implements TableRow {
  readonly #bytes: ArrayBufferLike
  readonly #start: number
  readonly #keyEnd: number
  readonly #end: number

  constructor(bytes: ArrayBufferLike, start: number, keyEnd: number, end: number) {
    this.#bytes = bytes
    this.#start = start
    this.#keyEnd = keyEnd
    this.#end = end
  }

  get key(): Buffer {
    return Buffer.from(this.#bytes, this.#start, this.#keyEnd - this.#start)
  }

  get row(): Buffer {
    return Buffer.from(this.#bytes, this.#keyEnd, this.#end - this.#keyEnd)
  }
}

let bytes: ArrayBufferLike = new ArrayBuffer(0)
let bytesView = new DataView(bytes)
/** Asking a buffer for its length, or a Buffer for its memory, is a call into the engine. */
let capacityBytes = 0
let usedBytes = 0

/** Copies a version out of a cache, into a buffer that it shares with other copies. A delete has an empty row. */
export function copyVersion(view: DataView, at: number, end: number): TableRow {
  const keyStart = at + VERSION_HEADER_BYTES
  const lengthBytes = end - keyStart
  if (usedBytes + lengthBytes > capacityBytes) {
    capacityBytes = Math.max(lengthBytes, SHARED_BYTES)
    bytes = Buffer.allocUnsafeSlow(capacityBytes).buffer
    bytesView = new DataView(bytes)
    usedBytes = 0
  }
  const start = usedBytes
  usedBytes += lengthBytes
  copyBytes(view, keyStart, lengthBytes, bytesView, start)
  return new CopiedRow(bytes, start, start + keyEndAt(view, at) - keyStart, usedBytes)
}
