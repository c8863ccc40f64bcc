import type { RecordedSchemas } from '../../connectors/file/recording.ts'
import type { Op } from '../changelog/change.ts'
import { stringifyValue } from '../changelog/values.ts'

/** A message to send. In a key, a value or a header, a string or bytes go as they are, and anything else as JSON. */
export interface TestMessage {
  /** Null for a tombstone. */
  readonly value: unknown
  readonly key?: unknown
  readonly headers?: Readonly<Record<string, unknown>> | readonly (readonly [name: string, value: unknown])[]
  /** Needed only if the config reads several. */
  readonly topic?: string | undefined
  /** By default the one that Kafka's producer gives the key, or 0 without a key. */
  readonly partition?: number | undefined
  /** By default, or if the partition is past it, the partition's next. */
  readonly offset?: number | undefined
  /** Why it could not be read from its file, which makes it bad data. */
  readonly fault?: string | undefined
  /** The Avro schemas that it was written with, in place of a registry. */
  readonly schemas?: RecordedSchemas | undefined
}

export function bytesOf(part: unknown): Buffer | null {
  if (part === undefined || part === null) return null
  if (part instanceof Uint8Array) return Buffer.from(part)
  return Buffer.from(typeof part === 'string' ? part : stringifyValue(part))
}

/** A message in `changelog-json`. */
export function change(op: Op, data: unknown, partition = 0): TestMessage {
  return { value: { op, data }, partition }
}

export interface DebeziumEvent extends Omit<TestMessage, 'value'> {
  readonly before?: object
  readonly after?: object
  /** The source table's name. */
  readonly table?: string
}

/** A message in `debezium-json`: a create with `after` alone, a delete with `before` alone, and an update with both. */
export function debezium({ before, after, table = 'test', ...message }: DebeziumEvent): TestMessage {
  const op = before ? (after ? 'u' : 'd') : 'c'
  return { ...message, value: { op, before: before ?? null, after: after ?? null, source: { table } } }
}
