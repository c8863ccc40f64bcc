import { NO_TYPES, type TableShape } from '../../src/changelog/columns.ts'
import { parseRow } from '../../src/changelog/json-reader.ts'
import { OPEN_OBJECT } from '../../src/changelog/json-scanner.ts'
import { encodeKeyPart } from '../../src/changelog/key.ts'
import { ANY_KEY, bareKeyJson } from '../../src/map/keys.ts'
import { UpsinkError } from '../../src/support/errors.ts'
import { valuesOf } from './table-reader.ts'

/** How a map's entries lie in a table. Map keys are encoded, and all else is JSON. */
export interface EntryLayout {
  readonly shape: TableShape
  /** The values of the key columns, or undefined if no row can have this key. */
  columnsOf(key: Buffer): string[] | undefined
  /** From an object of the key columns. */
  keyOf(columns: Buffer): Buffer
  /** Throws REJECTED for a value that is no row of this key. */
  rowOf(columns: readonly string[], value: Buffer): Buffer
  valueOf(row: Buffer): Buffer | undefined
}

function bareValue(object: Buffer): Buffer {
  return encodeKeyPart(parseRow(object).valueJson(0), false)
}

/** Two columns, which take any key and any value. */
export const PAIRS: EntryLayout = {
  shape: { key: ANY_KEY.key, types: new Map([['value', { kind: 'object' }]]) },
  columnsOf: (key) => [bareKeyJson(ANY_KEY, key)],
  keyOf: bareValue,
  rowOf: ([key], value) => Buffer.from(`{"key":${key},"value":${value}}`),
  valueOf(row) {
    const json = valuesOf(row).get('value') ?? 'null'
    return json === 'null' ? undefined : Buffer.from(json)
  },
}

/** Each value is a row. Its key is the one key column's value, or an object of several. */
export function rowLayout(names: readonly string[]): EntryLayout {
  return {
    shape: { key: names, types: NO_TYPES },
    columnsOf(key) {
      const json = bareKeyJson(ANY_KEY, key)
      if (names.length === 1) return [json]
      const given = json[0] === '{' ? valuesOf(Buffer.from(json)) : new Map<string, string>()
      const columns = names.map((name) => given.get(name) ?? 'null')
      return given.size === names.length && !columns.includes('null') ? columns : undefined
    },
    keyOf: (columns) => (names.length === 1 ? bareValue(columns) : encodeKeyPart(columns.toString(), false)),
    rowOf(columns, value) {
      if (value[0] !== OPEN_OBJECT) throw new UpsinkError('REJECTED', 'the value is no object, and so no row')
      const given = valuesOf(value)
      const keyFields = names.map((name, index): [string, string] => [name, given.get(name) ?? columns[index]])
      for (const [index, [name, json]] of keyFields.entries()) {
        if (encodeKeyPart(json, false).equals(encodeKeyPart(columns[index], false))) continue
        throw new UpsinkError('REJECTED', `the value's ${JSON.stringify(name)} differs from the key's`)
      }
      const fields = [...new Map([...keyFields, ...given])].map(([name, json]) => `${JSON.stringify(name)}:${json}`)
      return Buffer.from(`{${fields.join(',')}}`)
    },
    valueOf: (row) => row,
  }
}
