import { ByteWriter, copyBytes } from '../../src/support/bytes.ts'
import type { Cells } from './row-encoder.ts'

const [TAB, NEWLINE] = [0x09, 0x0a]
const ESCAPES: Record<string, string> = { '\t': '\\t', '\n': '\\n', '\r': '\\r', '\\': '\\\\' }

/** Rows in COPY's text format. */
export class CopyText implements Cells {
  readonly #out: ByteWriter
  readonly #lastPlace: number

  constructor(width: number, capacityBytes: number) {
    this.#out = new ByteWriter(capacityBytes)
    this.#lastPlace = width - 1
  }

  addPlain(place: number, view: DataView, start: number, end: number): void {
    const out = this.#out
    const at = out.reserve(end - start + 1)
    copyBytes(view, start, end - start, out.view, at)
    out.bytes[out.length - 1] = place === this.#lastPlace ? NEWLINE : TAB
  }

  add(place: number, text: string | null): void {
    this.#out.text(text === null ? '\\N' : text.replace(/[\t\n\r\\]/g, (character) => ESCAPES[character]))
    this.#out.byte(place === this.#lastPlace ? NEWLINE : TAB)
  }

  written(): Buffer {
    return this.#out.written()
  }
}
