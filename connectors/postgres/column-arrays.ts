// Rows go to Postgres column by column, each column as one text[] in the binary wire format, which needs no escaping.
// Numbers are big-endian:
//
//   i32 dimensions = 1 | i32 flags = 0 | i32 item type = 25 | i32 items | i32 first index = 1 | item...
//   item: i32 length, or -1 for null | UTF-8

import { ByteWriter, copyBytes } from '../../src/support/bytes.ts'
import { type Cells, MOST_COLUMNS } from './row-encoder.ts'

const HEADER_BYTES = 20
const TEXT_TYPE = 25

/** Buffers that statements have used, for all tables: new ones for each would pile up until a full collection. */
const spareBuffers: ByteWriter[] = []
const MOST_SPARE_BYTES = 12 * 2 ** 20
let spareBytes = 0

function takeBuffer(): ByteWriter {
  const spare = spareBuffers.pop()
  spareBytes -= spare?.bytes.length ?? 0
  const out = spare ?? new ByteWriter()
  out.length = 0
  out.reserve(HEADER_BYTES)
  return out
}

/** The parameters of one statement. */
export class ColumnArrays implements Cells {
  readonly #arrays: ByteWriter[]

  constructor(width: number) {
    this.#arrays = Array.from({ length: width }, takeBuffer)
  }

  addPlain(place: number, view: DataView, start: number, end: number): void {
    const out = this.#arrays[place]
    const at = out.reserve(4 + end - start)
    out.view.setInt32(at, end - start)
    copyBytes(view, start, end - start, out.view, at + 4)
  }

  add(place: number, text: string | null): void {
    const out = this.#arrays[place]
    const at = out.reserve(4)
    if (text !== null) out.text(text)
    out.view.setInt32(at, text === null ? -1 : out.length - at - 4)
  }

  parameters(rowCount: number): Buffer[] {
    return this.#arrays.map((out) => {
      for (const [index, word] of [1, 0, TEXT_TYPE, rowCount, 1].entries()) out.view.setInt32(4 * index, word)
      return out.written()
    })
  }

  /** Lets other statements use the buffers. The first column takes the last one given back, which is its size. */
  release(): void {
    for (const out of this.#arrays.toReversed()) {
      if (spareBytes + out.bytes.length > MOST_SPARE_BYTES || spareBuffers.length >= MOST_COLUMNS) return
      spareBytes += out.bytes.length
      spareBuffers.push(out)
    }
  }
}
