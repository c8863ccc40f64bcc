import type { ColumnKind } from '../../../src/changelog/columns.ts'
import { fixedDecimal, logicalType, VARIABLE_DECIMAL } from '../connect/logical-types.ts'
import { countedType, DATE_TYPE } from '../types/scalar-types.ts'
import { arrayType, plainType, UNTYPED, type ValueType } from '../types/value-type.ts'
import { type AvroSchema, splitNull } from './schema.ts'

const AVRO_TIMES = new Map<unknown, ValueType>([
  ['date', DATE_TYPE],
  ['time-millis', countedType('time', 3)],
  ['time-micros', countedType('time', 6)],
  ['timestamp-millis', countedType('timestamptz', 3)],
  ['timestamp-micros', countedType('timestamptz', 6)],
  ['timestamp-nanos', countedType('timestamptz', 9)],
  ['local-timestamp-millis', countedType('timestamp', 3)],
  ['local-timestamp-micros', countedType('timestamp', 6)],
  ['local-timestamp-nanos', countedType('timestamp', 9)],
])

const PLAIN_KINDS: Partial<Record<AvroSchema['type'], ColumnKind>> = {
  boolean: 'boolean',
  int: 'int32',
  long: 'int64',
  float: 'float32',
  double: 'float64',
  bytes: 'bytes',
  fixed: 'bytes',
  string: 'string',
  enum: 'string',
  record: 'object',
  map: 'object',
}

/** Connect's name for a type comes first, since Avro's own says "an instant" of Connect's timestamps with no zone. */
export function avroValueType(given: AvroSchema): ValueType {
  const schema = splitNull(given).rest
  const { type, attributes } = schema
  if (schema.type === 'array') return arrayType(avroValueType(schema.items))
  if (schema.type === 'record') {
    const isDecimal = logicalType(attributes['connect.name'] ?? schema.name, undefined) === VARIABLE_DECIMAL
    return isDecimal ? VARIABLE_DECIMAL : plainType('object')
  }
  if (attributes.logicalType === 'decimal' && (type === 'bytes' || type === 'fixed')) {
    // Connect's converter makes up a precision where the column has none.
    const parameters = attributes['connect.parameters'] as Record<string, unknown> | undefined
    return fixedDecimal(
      parameters ? parameters['connect.decimal.precision'] : attributes.precision,
      attributes.scale ?? 0,
    )
  }
  const connectType = logicalType(attributes['connect.name'], attributes['connect.parameters'])
  if (connectType) return connectType
  const time = type === 'int' || type === 'long' ? AVRO_TIMES.get(attributes.logicalType) : undefined
  if (time) return time
  if (attributes.logicalType === 'uuid' && type === 'string') return plainType('uuid')
  if (attributes['connect.type'] === 'int8' || attributes['connect.type'] === 'int16') return plainType('int16')
  const kind = PLAIN_KINDS[type]
  return kind ? plainType(kind) : UNTYPED
}
