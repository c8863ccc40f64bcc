import { ABSENT, type Message } from '../../../src/changelog/message.ts'
import { badData, hasCode, UpsinkError } from '../../../src/support/errors.ts'
import { Memo } from '../memo.ts'
import type { SchemaSource } from '../options.ts'
import { type AvroSchema, parseAvroSchema } from './schema.ts'

/** Confluent's framing: a zero byte, and the schema's id in four. */
export const FRAME_BYTES = 5

const MOST_SCHEMAS = 1000
/** A batch is decoded while the next is prepared, so the schemas of the last few stay, however many they are. */
const BATCHES_IN_USE = 8

interface Entry {
  /** Or why the id gives none. */
  readonly schema: AvroSchema | string
  readonly texts?: readonly string[]
  lastBatch: number
}

/** Registries count from 1, so a number that only begins with zero bytes is not taken for a frame. */
export function schemaIdAt(bytes: Buffer, start: number, end: number): number | undefined {
  if (start === ABSENT || end - start < FRAME_BYTES || bytes[start] !== 0) return undefined
  const id = (bytes[start + 1] << 24) | (bytes[start + 2] << 16) | (bytes[start + 3] << 8) | bytes[start + 4]
  return id > 0 ? id : undefined
}

/** The schemas that recent messages were written with. */
export class SchemaCache {
  readonly #registry: SchemaSource
  readonly #mostSchemas: number
  readonly #entries = new Map<number, Entry>()
  #batch = 0

  constructor(registry: SchemaSource, mostSchemas = MOST_SCHEMAS) {
    this.#registry = registry
    this.#mostSchemas = mostSchemas
  }

  async prepare(messages: readonly Message[], signal: AbortSignal): Promise<void> {
    const batch = ++this.#batch
    for (const id of schemaIdsIn(messages)) {
      const known = this.#entries.get(id)
      // An id that the registry lacked is asked for again, since it may have been restored.
      if (known && typeof known.schema !== 'string') known.lastBatch = batch
      else this.#entries.set(id, { ...(await this.#fetch(id, signal)), lastBatch: batch })
    }
    for (const [id, { lastBatch }] of this.#entries) {
      if (this.#entries.size <= this.#mostSchemas) break
      if (lastBatch <= batch - BATCHES_IN_USE) this.#entries.delete(id)
    }
  }

  /** The schema of a framed key or value that has been prepared. */
  at(bytes: Buffer, start: number, end: number): AvroSchema {
    const id = schemaIdAt(bytes, start, end)
    if (id === undefined) throw badData("the value is not in Confluent's framing, a zero byte and then a schema's id")
    const schema = this.#entries.get(id)?.schema
    if (schema === undefined)
      throw new UpsinkError('SOURCE', `Schema ${id} was not fetched before its message was read.`)
    if (typeof schema === 'string') throw badData(schema)
    return schema
  }

  textsOf(id: number): readonly string[] | undefined {
    return this.#entries.get(id)?.texts
  }

  async #fetch(id: number, signal: AbortSignal): Promise<Omit<Entry, 'lastBatch'>> {
    try {
      const texts = await this.#registry.schemaTexts(id, signal)
      return { schema: parseAvroSchema(texts), texts }
    } catch (error) {
      if (hasCode(error, 'BAD_DATA')) return { schema: `schema ${id}: ${error.message}` }
      throw error
    }
  }
}

/** What has been made of each schema. A topic's messages nearly always have the last one's, which is found at once. */
export class BySchema<Plan> {
  readonly #schemas: SchemaCache
  readonly #plans: Memo<AvroSchema, Plan>
  #lastId: number | undefined
  #lastPlan: Plan | undefined

  constructor(schemas: SchemaCache, make: (schema: AvroSchema) => Plan) {
    this.#schemas = schemas
    this.#plans = new Memo(make)
  }

  /** For a framed key or value that has been prepared. */
  at(bytes: Buffer, start: number, end: number): Plan {
    const id = schemaIdAt(bytes, start, end)
    if (id !== undefined && id === this.#lastId) return this.#lastPlan as Plan
    this.#lastPlan = this.#plans.of(this.#schemas.at(bytes, start, end))
    this.#lastId = id
    return this.#lastPlan
  }
}

export function schemaIdsIn(messages: readonly Message[]): Set<number> {
  const ids = new Set<number | undefined>()
  let [lastKeyId, lastValueId]: (number | undefined)[] = []
  for (const { bytes, keyStart, keyEnd, valueStart, valueEnd } of messages) {
    const keyId = schemaIdAt(bytes, keyStart, keyEnd)
    const valueId = schemaIdAt(bytes, valueStart, valueEnd)
    if (keyId !== lastKeyId || valueId !== lastValueId) ids.add(keyId).add(valueId)
    lastKeyId = keyId
    lastValueId = valueId
  }
  ids.delete(undefined)
  return ids as Set<number>
}
