import { badData } from '../../../src/support/errors.ts'

const PRIMITIVES = ['null', 'boolean', 'int', 'long', 'float', 'double', 'bytes', 'string'] as const

/** All that the schema's JSON says of a type, such as `logicalType` and `connect.name`. */
export type Attributes = Readonly<Record<string, unknown>>

export interface AvroField {
  readonly name: string
  readonly schema: AvroSchema
}

export interface AvroRecord {
  readonly type: 'record'
  readonly attributes: Attributes
  readonly name: string
  readonly fields: AvroField[]
}

/** A writer's schema with its names resolved, so a recursive one is a cycle. */
export type AvroSchema =
  | AvroRecord
  | ({ readonly attributes: Attributes } & (
      | { readonly type: (typeof PRIMITIVES)[number] }
      | { readonly type: 'enum'; readonly symbols: readonly string[] }
      | { readonly type: 'fixed'; readonly size: number }
      | { readonly type: 'array' | 'map'; readonly items: AvroSchema }
      | { readonly type: 'union'; readonly branches: readonly AvroSchema[] }
    ))

/** Parses schemas in order, each of which may name the types of those before it, and gives the last. */
export function parseAvroSchema(texts: readonly string[]): AvroSchema {
  const named = new Map<string, AvroSchema>()
  try {
    return texts.map((text) => parse(JSON.parse(text), '', named)).at(-1) as AvroSchema
  } catch (error) {
    if (error instanceof RangeError) throw refusal('its types nest too deeply')
    throw error instanceof SyntaxError ? refusal(error.message) : error
  }
}

function parse(json: unknown, namespace: string, named: Map<string, AvroSchema>): AvroSchema {
  const inner = (part: unknown, space = namespace): AvroSchema => parse(part, space, named)
  if (Array.isArray(json)) return { type: 'union', attributes: {}, branches: json.map((branch) => inner(branch)) }
  const attributes = (typeof json === 'string' ? { type: json } : (json ?? {})) as Attributes
  const { type } = attributes
  if (type && typeof type === 'object') return inner(type)
  if (typeof type !== 'string') throw refusal('a type is missing')
  const primitive = PRIMITIVES.find((name) => name === type)
  if (primitive) return { type: primitive, attributes }
  if (type === 'array') return { type, attributes, items: inner(attributes.items) }
  if (type === 'map') return { type, attributes, items: inner(attributes.values) }
  if (type !== 'record' && type !== 'error' && type !== 'enum' && type !== 'fixed') {
    const known = named.get(qualified(type, namespace)) ?? named.get(type)
    if (!known) throw refusal(`the type ${type} is not defined`)
    return known
  }

  if (typeof attributes.name !== 'string') throw refusal(`a ${type} has no name`)
  const name = qualified(attributes.name, typeof attributes.namespace === 'string' ? attributes.namespace : namespace)
  const define = <Schema extends AvroSchema>(schema: Schema): Schema => {
    named.set(name, schema)
    return schema
  }
  const { size, symbols, fields } = attributes
  if (type === 'fixed') {
    if (!Number.isSafeInteger(size) || (size as number) < 0) throw refusal(`${name} has no size`)
    return define({ type, attributes, size: size as number })
  }
  if (type === 'enum') {
    if (!Array.isArray(symbols)) throw refusal(`${name} has no symbols`)
    return define({ type, attributes, symbols: symbols.map(String) })
  }
  if (!Array.isArray(fields)) throw refusal(`${name} has no fields`)
  const record = define<AvroRecord>({ type: 'record', attributes, name, fields: [] })
  for (const field of fields) {
    if (typeof field?.name !== 'string') throw refusal(`a field of ${name} has no name`)
    record.fields.push({ name: field.name, schema: inner(field.type, name.replace(/\.?[^.]*$/, '')) })
  }
  if (new Set(record.fields.map((field) => field.name)).size < fields.length) throw refusal(`${name} has a field twice`)
  return record
}

function qualified(name: string, namespace: string): string {
  return name.includes('.') || namespace === '' ? name : `${namespace}.${name}`
}

function refusal(cause: string): Error {
  return badData(`the schema is not valid Avro: ${cause}`)
}

/** Parts a union of null and one other type into those two. Any other type is all `rest`, and its `nullBranch` is -1. */
export function splitNull(schema: AvroSchema): { nullBranch: number; rest: AvroSchema } {
  const branches = schema.type === 'union' && schema.branches.length === 2 ? schema.branches : []
  const nullBranch = branches.findIndex(({ type }) => type === 'null')
  return { nullBranch, rest: nullBranch < 0 ? schema : branches[1 - nullBranch] }
}

/** The fields of a record that may be null. */
export function fieldsOf(schema: AvroSchema | undefined): AvroField[] | undefined {
  const record = schema && splitNull(schema).rest
  return record?.type === 'record' ? record.fields : undefined
}
