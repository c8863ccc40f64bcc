import { createFormat, type FormatOptions } from '../../../connectors/formats/index.ts'
import type { Change } from '../../../src/changelog/change.ts'
import type { Message } from '../../../src/changelog/message.ts'
import { restoreMessage } from '../../../src/changelog/stored-message.ts'
import { parseRowObject, stringifyValue } from '../../../src/changelog/values.ts'

/** Text and buffers go as they are, null is absent, and anything else goes as JSON. */
type Part = string | Buffer | object | null

export function message(value: Part, key: Part = null, headers: Record<string, Part> = {}): Message {
  const base64 = (part: Part) =>
    part === null
      ? null
      : Buffer.from(typeof part === 'string' || Buffer.isBuffer(part) ? part : stringifyValue(part)).toString('base64')
  return restoreMessage({
    ...{ topic: 'topic', partition: 0, offset: 0, key: base64(key), value: base64(value) },
    headers: Object.entries(headers).map(([name, part]) => [name, base64(part)]),
  })
}

/** A change as plain data, without the facts that are unset. */
export function plain(change: Change) {
  const { op, row, before, otherKey, table, position, sourceTimeMs, unavailable, isPartial, mayPrecedeAdd } = change
  const [own, old, other] = [row, before, otherKey].map((image) => image && parseRowObject(Buffer.from(String(image))))
  const facts = {
    op,
    row: own,
    before: old,
    otherKey: other,
    position,
    sourceTimeMs,
    unavailable,
    isPartial,
    mayPrecedeAdd,
  }
  return Object.fromEntries(Object.entries({ ...facts, table: table.name, key: table.key }).filter(([, fact]) => fact))
}

export async function openFormat(format: string, options: Partial<FormatOptions> = {}) {
  const warnings: unknown[][] = []
  const log: any = { warn: (...args: unknown[]) => warnings.push(args), info() {} }
  const opened = await createFormat({ format, ...options }, { log })
  const changes = (...parts: Parameters<typeof message>) => {
    const found: Change[] = []
    opened.decode(message(...parts), found)
    return found
  }
  return {
    warnings,
    changes,
    decode: (...parts: Parameters<typeof message>): any[] => changes(...parts).map(plain),
    /** For a format that needs `prepare`. */
    async fetchAndDecode(...parts: Parameters<typeof message>): Promise<any[]> {
      await opened.prepare?.([message(...parts)], new AbortController().signal)
      return changes(...parts).map(plain)
    },
  }
}

export const struct = (fields: Record<string, object>, more = {}) => ({
  type: 'struct',
  fields: Object.entries(fields).map(([field, schema]) => ({ ...schema, field })),
  ...more,
})

export const envelopeSchema = (columns: Record<string, object>) =>
  struct({ before: struct(columns), after: struct(columns), op: { type: 'string' } })

export const named = (type: string, name: string) => ({ type, name: `io.debezium.${name}` })

export const decimal = (scale: number) => ({
  type: 'bytes',
  name: 'org.apache.kafka.connect.data.Decimal',
  parameters: { scale: String(scale), 'connect.decimal.precision': '12' },
})

/** Big-endian two's complement, in as few bytes as it needs. */
export function unscaled(value: bigint): Buffer {
  let length = 1
  while (BigInt.asIntN(8 * length, value) !== value) length++
  return Buffer.from(
    BigInt.asUintN(8 * length, value)
      .toString(16)
      .padStart(2 * length, '0'),
    'hex',
  )
}

export const SOURCE = { connector: 'postgresql', db: 'farm', schema: 'public', table: 'goats', lsn: 70, ts_ms: 5000 }
export const STAMP = { table: 'farm.public.goats', position: [70], sourceTimeMs: 5000 }
