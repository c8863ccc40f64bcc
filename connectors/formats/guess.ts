import { parseBounded } from '../../src/changelog/json-outline.ts'
import { ABSENT, type Message } from '../../src/changelog/message.ts'

type Fields = Record<string, unknown>

const CHANGELOG_OPS: unknown[] = ['+I', '+U', '-U', '-D']
const DEBEZIUM_OPS: unknown[] = ['c', 'r', 'u', 'd', 't', 'm']
const CANAL_TYPES: unknown[] = ['INSERT', 'UPDATE', 'DELETE']
const MAXWELL_TYPES: unknown[] = ['insert', 'update', 'delete']
const MAXWELL_EVENT = /^(?:bootstrap|table|database)-[a-z]+$/

/** The built-in format that a message seems to be in. Too slow for every message: it is for explaining a failure. */
export function guessFormat(message: Message): string | undefined {
  const { bytes, valueStart, valueEnd } = message
  if (valueStart === ABSENT) return undefined
  if (valueEnd - valueStart >= 5 && bytes[valueStart] === 0) return 'debezium-avro or upsert-avro'
  const value = parseFields(bytes, valueStart, valueEnd)
  if (!value) return undefined
  const payload = 'schema' in value && isObject(value.payload) ? value.payload : value
  const marked = markedFormat(payload)
  if (marked) return marked
  if (['op', 'op_type', 'before', 'after'].some((name) => name in payload)) return undefined
  return payload === value ? 'upsert-json' : 'debezium-flat-json'
}

/** The format whose own fields these are, as against the columns of a bare row. */
export function markedFormat(fields: Fields): string | undefined {
  const { op, type, data } = fields
  const hasImage = isObject(fields.before) || isObject(fields.after)
  if (CHANGELOG_OPS.includes(op) && isObject(data)) return 'changelog-json'
  if (DEBEZIUM_OPS.includes(op) && (hasImage || isObject(fields.source))) return 'debezium-json'
  if (typeof fields.op_type === 'string' && (hasImage || 'op_ts' in fields)) return 'ogg-json'
  if (typeof type === 'string' && ('isDdl' in fields || (CANAL_TYPES.includes(type) && Array.isArray(data)))) {
    return 'canal-json'
  }
  if (
    MAXWELL_TYPES.includes(type)
      ? isObject(data)
      : typeof type === 'string' && MAXWELL_EVENT.test(type) && 'database' in fields
  ) {
    return 'maxwell-json'
  }
  return '__deleted' in fields || '__op' in fields ? 'debezium-flat-json' : undefined
}

/** Undefined for anything but a JSON object of a size that advice is worth. */
export function parseFields(bytes: Buffer, start = 0, end = bytes.length): Fields | undefined {
  try {
    const value = parseBounded(bytes, start, end)
    return isObject(value) ? value : undefined
  } catch {
    return undefined
  }
}

export function isObject(value: unknown): value is Fields {
  return typeof value === 'object' && value !== null && !Array.isArray(value)
}
