import { isDeepStrictEqual } from 'node:util'
import { badData, UpsinkError } from '../../src/support/errors.ts'
import type { SchemaSource } from '../formats/options.ts'
import type { RecordedSchemas } from './recording.ts'

/** Refuses an id that stands for two schemas. */
export function joinSchemas(earlier: RecordedSchemas, later: RecordedSchemas): RecordedSchemas {
  const found = Object.entries(earlier).filter(([, texts]) => typeof texts !== 'string')
  const [id] =
    found.find(([one, texts]) => typeof later[one] === 'object' && !isDeepStrictEqual(later[one], texts)) ?? []
  if (id === undefined) return { ...earlier, ...later, ...Object.fromEntries(found) }
  const cause = `Two recordings have different schemas under the id ${id}, so they are from different registries`
  throw new UpsinkError('SOURCE', `${cause}. Replay them one at a time.`)
}

/** The schemas that recordings have brought, before those of a registry. */
export class KnownSchemas implements SchemaSource {
  #recorded: RecordedSchemas = {}
  readonly #findRegistry: (id: number) => Promise<SchemaSource>
  #registry: Promise<SchemaSource> | undefined

  /** The registry is looked for only once a message needs it, and may be refused then. */
  constructor(findRegistry: (id: number) => Promise<SchemaSource>) {
    this.#findRegistry = findRegistry
  }

  add(schemas: RecordedSchemas): void {
    this.#recorded = joinSchemas(this.#recorded, schemas)
  }

  async schemaTexts(id: number, signal: AbortSignal): Promise<readonly string[]> {
    const known = this.#recorded[id]
    if (typeof known === 'string') throw badData(known)
    if (known) return known
    this.#registry ??= this.#findRegistry(id)
    return (await this.#registry).schemaTexts(id, signal)
  }
}
