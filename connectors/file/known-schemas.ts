import { isDeepStrictEqual } from 'node:util'
import { badData, UpsinkError } from '../../src/support/errors.ts'
import type { SchemaSource } from '../formats/options.ts'
import type { RecordedSchemas } from './recording.ts'

/** The schemas that recordings have brought, before those of a registry. */
export class KnownSchemas implements SchemaSource {
  readonly #byId = new Map<string, RecordedSchemas[string]>()
  readonly #findRegistry: (id: number) => Promise<SchemaSource>
  #registry: Promise<SchemaSource> | undefined

  /** The registry is looked for only once a message needs it, and may be refused then. */
  constructor(findRegistry: (id: number) => Promise<SchemaSource>) {
    this.#findRegistry = findRegistry
  }

  add(schemas: RecordedSchemas): void {
    for (const [id, texts] of Object.entries(schemas)) {
      const known = this.#byId.get(id)
      if (typeof known !== 'object') this.#byId.set(id, texts)
      else if (typeof texts === 'object' && !isDeepStrictEqual(known, texts)) {
        const cause = `Two recordings have different schemas under the id ${id}, so they are from different registries`
        throw new UpsinkError('SOURCE', `${cause}. Replay them one at a time.`)
      }
    }
  }

  async schemaTexts(id: number, signal: AbortSignal): Promise<readonly string[]> {
    const known = this.#byId.get(String(id))
    if (typeof known === 'string') throw badData(known)
    if (known) return known
    this.#registry ??= this.#findRegistry(id)
    return (await this.#registry).schemaTexts(id, signal)
  }
}
