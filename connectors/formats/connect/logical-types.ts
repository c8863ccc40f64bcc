import type { ColumnKind } from '../../../src/changelog/columns.ts'
import { badData } from '../../../src/support/errors.ts'
import { countedType, DATE_TYPE, decimalType, timeTextType } from '../types/scalar-types.ts'
import { plainType, type ValueType } from '../types/value-type.ts'

const CONNECT = 'org.apache.kafka.connect.data.'
const TIME = 'io.debezium.time.'
const DATA = 'io.debezium.data.'

export const VARIABLE_DECIMAL = decimalType({ kind: 'decimal' }, 'digits')

const plain = (name: string, kind: ColumnKind): [string, ValueType] => [name, plainType(kind)]

/** Debezium uses Connect's own time types for columns with no zone. */
const NAMED_TYPES = new Map<string, ValueType>([
  [`${CONNECT}Date`, DATE_TYPE],
  [`${CONNECT}Time`, countedType('time', 3)],
  [`${CONNECT}Timestamp`, countedType('timestamp', 3)],
  [`${TIME}Date`, DATE_TYPE],
  [`${TIME}Time`, countedType('time', 3)],
  [`${TIME}MicroTime`, countedType('time', 6)],
  [`${TIME}NanoTime`, countedType('time', 9)],
  [`${TIME}Timestamp`, countedType('timestamp', 3)],
  [`${TIME}MicroTimestamp`, countedType('timestamp', 6)],
  [`${TIME}NanoTimestamp`, countedType('timestamp', 9)],
  [`${TIME}MicroDuration`, countedType('interval', 6)],
  [`${TIME}NanoDuration`, countedType('interval', 9)],
  [`${TIME}IsoDate`, timeTextType('date')],
  [`${TIME}IsoTime`, timeTextType('time')],
  [`${TIME}IsoTimestamp`, timeTextType('timestamp')],
  plain(`${TIME}ZonedTime`, 'timetz'),
  plain(`${TIME}ZonedTimestamp`, 'timestamptz'),
  plain(`${TIME}Interval`, 'interval'),
  plain(`${DATA}Json`, 'json'),
  plain(`${DATA}Uuid`, 'uuid'),
  [`${DATA}VariableScaleDecimal`, VARIABLE_DECIMAL],
])

/** The type that a Connect schema's name stands for, if it says more than the schema's plain type does. */
export function logicalType(name: unknown, parameters: unknown): ValueType | undefined {
  if (name !== `${CONNECT}Decimal`) return NAMED_TYPES.get(name as string)
  const given = (parameters ?? {}) as Record<string, unknown>
  return fixedDecimal(given['connect.decimal.precision'], given.scale)
}

export function fixedDecimal(givenPrecision: unknown, givenScale: unknown): ValueType {
  const [precision, scale] = [givenPrecision, givenScale].map((given) =>
    typeof given === 'string' || typeof given === 'number' ? Number(given) : Number.NaN,
  )
  if (!Number.isInteger(scale)) throw badData('the schema has a decimal with no scale')
  const isPrecise = Number.isInteger(precision) && precision > 0
  return decimalType(isPrecise ? { kind: 'decimal', precision, scale } : { kind: 'decimal', scale }, 'base64')
}
