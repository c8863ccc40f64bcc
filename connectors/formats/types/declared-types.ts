import type { ColumnKind } from '../../../src/changelog/columns.ts'
import { QUOTE } from '../../../src/changelog/json-scanner.ts'
import { canonicalNumber } from '../../../src/changelog/values.ts'
import { badData } from '../../../src/support/errors.ts'
import type { FormatOptions } from '../options.ts'
import { notFinite } from './decimals.ts'
import { type DeclaredType, parseColumnType } from './declared.ts'
import { countedType, DATE_TYPE, decimalType, timeTextType } from './scalar-types.ts'
import { arrayType, copyValue, plainType, type ValueType } from './value-type.ts'

export type ValueTypes = ReadonlyMap<string, ValueType>

const BOOLEANS = new Map([
  ['true', 'true'],
  ['1', 'true'],
  ['false', 'false'],
  ['0', 'false'],
])

/** The `types` option. Kafka Connect sends a decimal of a fixed scale as base64; all other producers send digits. */
export function declaredTypes({ types = {} }: FormatOptions, producer: 'connect' | 'other'): ValueTypes {
  return new Map(
    Object.entries(types).map(([column, type]) => [
      column,
      valueTypeOf(typeof type === 'string' ? parseColumnType(type) : type, producer),
    ]),
  )
}

function valueTypeOf(declared: DeclaredType, producer: 'connect' | 'other'): ValueType {
  const { kind, unitDigits, scale, items } = declared
  switch (kind) {
    case 'array':
      return items ? arrayType(valueTypeOf(items, producer)) : plainType(kind)
    case 'decimal':
      return decimalType(declared, producer === 'connect' && scale !== undefined ? 'base64' : 'digits')
    case 'date':
      return DATE_TYPE
    case 'timetz':
      return timeTextType(kind)
    case 'time':
    case 'timestamp':
    case 'timestamptz':
    case 'interval':
      return unitDigits === undefined ? timeTextType(kind) : countedType(kind, unitDigits)
    case 'boolean':
      return unquotedType(kind, (text) => BOOLEANS.get(text))
    case 'int16':
    case 'int32':
    case 'int64':
      return unquotedType(kind, (text) =>
        /^-?\d+(?:e\d+)?$/.test(canonicalNumber(text) ?? '') ? bare(text) : undefined,
      )
    case 'float32':
    case 'float64':
      return unquotedType(kind, (text) => (canonicalNumber(text) ? bare(text) : JSON.stringify(notFinite(text))))
    case 'object':
      return plainType(kind)
    default:
      return textType(kind)
  }
}

/** MySQL pads some numbers with zeros, which JSON does not allow. */
function bare(number: string): string {
  return number.replace(/^(-?)0+(?=\d)/, '$1')
}

/** A type whose values some producers put in quotes. */
function unquotedType(kind: ColumnKind, spell: (text: string) => string | undefined): ValueType {
  return {
    type: { kind },
    fromJson(json, out) {
      const text = json.peek() === QUOTE ? json.readString() : json.readJson()
      const spelled = spell(text)
      if (spelled === undefined) throw badData(`${JSON.stringify(text.slice(0, 40))} is no ${kind}`)
      out.text(spelled)
    },
  }
}

/** A value that is no string becomes its JSON text. */
function textType(kind: ColumnKind): ValueType {
  return {
    type: { kind },
    fromJson: (json, out) => (json.peek() === QUOTE ? copyValue(json, out) : out.text(JSON.stringify(json.readJson()))),
  }
}
