import type { AvroBytes } from './bytes.ts'
import type { AvroSchema } from './schema.ts'

/** What has been made of each type that a whole key or value can have: of a union's branches, or else of the one. */
export class Branches<Plan> {
  readonly #isUnion: boolean
  readonly #plans: Plan[]

  constructor(schema: AvroSchema, make: (branch: AvroSchema) => Plan) {
    this.#isUnion = schema.type === 'union'
    this.#plans = (schema.type === 'union' ? schema.branches : [schema]).map(make)
  }

  choose(avro: AvroBytes): Plan {
    return this.#plans[this.#isUnion ? avro.index(this.#plans.length) : 0]
  }
}
