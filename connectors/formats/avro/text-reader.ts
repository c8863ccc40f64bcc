import { equalBytes, viewOf } from '../../../src/support/bytes.ts'
import type { AvroBytes } from './bytes.ts'
import type { AvroSchema } from './schema.ts'

/** Reads an enum, or a string that mostly repeats from message to message: comparing bytes costs less than making it. */
export class TextReader {
  readonly #symbols: readonly string[] | undefined
  #bytes = viewOf(Buffer.alloc(0))
  #length = 0
  #text = ''

  /** Undefined for any other type. */
  static of(schema: AvroSchema): TextReader | undefined {
    if (schema.type === 'enum') return new TextReader(schema.symbols)
    return schema.type === 'string' ? new TextReader(undefined) : undefined
  }

  private constructor(symbols: readonly string[] | undefined) {
    this.#symbols = symbols
  }

  read(avro: AvroBytes): string {
    if (this.#symbols !== undefined) return this.#symbols[avro.index(this.#symbols.length)]
    const start = avro.takeSized()
    const length = avro.at - start
    if (length === 1 && avro.bytes[start] < 0x80) return String.fromCharCode(avro.bytes[start])
    if (length !== this.#length || !equalBytes(this.#bytes, 0, avro.view, start, length)) {
      const bytes = Buffer.from(avro.bytes.subarray(start, avro.at))
      this.#bytes = viewOf(bytes)
      this.#length = length
      this.#text = bytes.toString()
    }
    return this.#text
  }
}
