import type { TableRow } from '../outbox/host.ts'
import { copyBytes, viewOf } from '../support/bytes.ts'
import { keyEndAt, VERSION_HEADER_BYTES } from './version.ts'

/** A row that somebody keeps holds this much with it. */
const SHARED_BYTES = 2 ** 15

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

let bytes = Buffer.alloc(0)
let bytesView = viewOf(bytes)
let usedBytes = 0

/** Copies a version out of a cache, into a buffer that it shares with other copies. A delete has an empty row. */
export function copyVersion(view: DataView, at: number, end: number): TableRow {
  const keyStart = at + VERSION_HEADER_BYTES
  const lengthBytes = end - keyStart
  if (usedBytes + lengthBytes > bytes.length) {
    bytes = Buffer.allocUnsafeSlow(Math.max(lengthBytes, SHARED_BYTES))
    bytesView = viewOf(bytes)
    usedBytes = 0
  }
  const start = usedBytes
  usedBytes += lengthBytes
  copyBytes(view, keyStart, lengthBytes, bytesView, start)
  return new CopiedRow(bytes, start, start + keyEndAt(view, at) - keyStart, usedBytes)
}
