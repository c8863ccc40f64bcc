import type { ColumnKind } from '../../../src/changelog/columns.ts'
import { badData } from '../../../src/support/errors.ts'
import type { ValueTypes } from '../types/declared-types.ts'
import { arrayType, mapType, plainType, structType, UNTYPED, type ValueType } from '../types/value-type.ts'
import { logicalType } from './logical-types.ts'

/** A schema as Kafka Connect's JSON converter writes it, not yet checked. */
export interface ConnectSchema {
  readonly type?: unknown
  readonly name?: unknown
  readonly parameters?: unknown
  readonly field?: unknown
  readonly fields?: unknown
  readonly items?: ConnectSchema
  readonly keys?: ConnectSchema
  readonly values?: ConnectSchema
}

const PLAIN_KINDS = new Map<unknown, ColumnKind>([
  ['boolean', 'boolean'],
  ['int8', 'int16'],
  ['int16', 'int16'],
  ['int32', 'int32'],
  ['int64', 'int64'],
  ['float', 'float32'],
  ['float32', 'float32'],
  ['double', 'float64'],
  ['float64', 'float64'],
  ['string', 'string'],
  ['bytes', 'bytes'],
])

/** As against a column that happens to be named `schema`. */
export function isConnectSchema(value: unknown): value is ConnectSchema {
  const type = (value as ConnectSchema | null)?.type
  return PLAIN_KINDS.has(type) || type === 'struct' || type === 'array' || type === 'map'
}

export function fieldsOf(struct: ConnectSchema | undefined): ConnectSchema[] {
  const fields = struct?.fields ?? []
  if (Array.isArray(fields) && fields.every((field) => typeof field?.field === 'string')) return fields
  throw badData('the schema has a struct whose "fields" is no list of named fields')
}

export function columnsOf(struct: ConnectSchema | undefined): ValueTypes {
  return new Map(fieldsOf(struct).map((field) => [field.field as string, valueTypeOf(field)]))
}

export function valueTypeOf(schema: ConnectSchema | undefined): ValueType {
  if (!schema) return UNTYPED
  const logical = logicalType(schema.name, schema.parameters)
  if (logical) return logical
  if (schema.type === 'struct') return structType(columnsOf(schema))
  if (schema.type === 'array') return arrayType(valueTypeOf(schema.items))
  if (schema.type === 'map') return mapType(valueTypeOf(schema.keys), valueTypeOf(schema.values))
  const kind = PLAIN_KINDS.get(schema.type)
  return kind ? plainType(kind) : UNTYPED
}
