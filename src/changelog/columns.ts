/**
 * What a column holds, and so how its values are spelled in a row. Decimals are strings of digits, bytes are base64,
 * dates, times and intervals are ISO 8601, and `json` is a string that holds JSON text.
 */
export type ColumnKind =
  | 'boolean'
  | 'int16'
  | 'int32'
  | 'int64'
  | 'float32'
  | 'float64'
  | 'decimal'
  | 'string'
  | 'bytes'
  | 'date'
  | 'time'
  | 'timetz'
  | 'timestamp'
  | 'timestamptz'
  | 'interval'
  | 'uuid'
  | 'json'
  | 'array'
  | 'object'

export interface ColumnType {
  readonly kind: ColumnKind
  /** Of a decimal, where the source fixes them. */
  readonly precision?: number
  readonly scale?: number
  /** Of an array. */
  readonly items?: ColumnType
}

/** The columns whose type is known, in the source's order. */
export type ColumnTypes = ReadonlyMap<string, ColumnType>

export const NO_TYPES: ColumnTypes = new Map()

/** A sink's table as its readers and destinations need to know it. The object is replaced when it changes. */
export interface TableShape {
  readonly key: readonly string[]
  readonly types: ColumnTypes
}
