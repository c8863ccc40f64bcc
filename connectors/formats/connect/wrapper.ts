import { JsonReader, Vocabulary } from '../../../src/changelog/json-reader.ts'
import { LETTER_N, OPEN_OBJECT, QUOTE } from '../../../src/changelog/json-scanner.ts'
import { badData } from '../../../src/support/errors.ts'
import { Repeated } from '../repeated.ts'
import { type ConnectSchema, isConnectSchema } from './schema.ts'

const FIELDS = new Vocabulary(['schema', 'payload'])
const [LETTER_P, LETTER_S] = [0x70, 0x73]

/**
 * Finds the payload in a JSON text that may be wrapped as `{ schema, payload }`, and what the caller has made of its
 * schema. Between `open` and `close` the caller takes one value from `json`.
 */
export class SchemaWrapper<Meaning> {
  readonly json = new JsonReader()
  readonly #withoutSchema: Meaning
  readonly #schemas: Repeated<Meaning | undefined>
  #left: 'the end' | 'the closing brace' | 'nothing' = 'nothing'

  constructor(interpret: (schema: ConnectSchema) => Meaning, withoutSchema: Meaning) {
    this.#withoutSchema = withoutSchema
    this.#schemas = new Repeated((schema) => {
      return schema === null ? withoutSchema : isConnectSchema(schema) ? interpret(schema) : undefined
    })
  }

  open(bytes: Buffer, start: number, end: number): Meaning {
    const letter = bytes[start + 2]
    if (bytes[start + 1] !== QUOTE || letter === LETTER_S || letter === LETTER_P) {
      const meaning = this.#unwrap(this.json.reset(bytes, start, end))
      if (meaning !== undefined) return meaning
    }
    this.json.reset(bytes, start, end)
    this.#left = 'the end'
    return this.#withoutSchema
  }

  close(): void {
    if (this.#left === 'nothing') return
    if (this.#left === 'the closing brace' && this.json.nextField(FIELDS)) {
      throw badData('the message has other fields beside "schema" and "payload"')
    }
    this.json.finish()
  }

  #unwrap(json: JsonReader): Meaning | undefined {
    if (json.peek() !== OPEN_OBJECT) return undefined
    json.enterObject()
    const first = json.nextField(FIELDS)
    if (first === 'schema') {
      const meaning = this.#readSchema(json)
      this.#left = 'the closing brace'
      return meaning !== undefined && json.nextField(FIELDS) === 'payload' ? meaning : undefined
    }
    if (first !== 'payload') return undefined
    const payloadAt = json.at
    json.skipValue()
    const meaning = json.nextField(FIELDS) === 'schema' ? this.#readSchema(json) : undefined
    if (meaning === undefined || json.nextField(FIELDS)) return undefined
    json.finish()
    json.reset(json.bytes, payloadAt, json.end)
    this.#left = 'nothing'
    return meaning
  }

  #readSchema(json: JsonReader): Meaning | undefined {
    const first = json.peek()
    return first === OPEN_OBJECT || first === LETTER_N ? this.#schemas.read(json) : undefined
  }
}
